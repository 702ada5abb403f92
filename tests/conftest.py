"""Built courses, shared by all tests and by all of xdist's workers."""

import os
import shutil
import zipfile

import pytest
from container import Container
from filelock import FileLock
from harness import SAMPLE_COURSE, copy_of, gradeprop
from hypothesis import settings
from locations import ASSIGNMENTS, ROOT, real_data

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# psutil's Linux half needs `resource`, so it is imported first.
WITHOUT_UNIX = """
import os, sys, psutil
del os.fork, os.setsid, os.killpg, os.geteuid, os.sched_getaffinity
sys.modules.update(dict.fromkeys(["resource", "landlockpy", "pyseccomp"]))
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all of an assignment's tests, so that no other waits for its build."""
    for item in (item for item in items if "our_course" in item.fixturenames):
        given = item.callspec.params.values() if hasattr(item, "callspec") else ()
        for name in (name for name in ASSIGNMENTS if name in given):
            item.add_marker(pytest.mark.xdist_group(name))


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, make)` is a folder that `make` has filled, in whichever worker came first."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def shared(name, make):
        with FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                shutil.rmtree(base / name, ignore_errors=True)
                make(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return shared


@pytest.fixture(scope="session")
def tally(once):
    """A built course without torch. Do not change it: `course` is a copy."""
    return once("tally", lambda path: gradeprop("build", cwd=copy_of(SAMPLE_COURSE, path)))


@pytest.fixture
def course(tally, tmp_path):
    return copy_of(tally, tmp_path / "course")


@pytest.fixture
def container(tally, tmp_path):
    return Container(tmp_path / "autograder", tally / "dist/tally/autograder.zip")


@pytest.fixture
def handout(tally, tmp_path):
    zipfile.ZipFile(tally / "dist/tally/handout.zip").extractall(tmp_path / "évening work")
    return tmp_path / "évening work" / "tally"


@pytest.fixture(scope="session")
def norms(once):
    """The built course that `gradeprop new` starts, which uses torch."""

    def make(path):
        (path / "reference").mkdir(parents=True)
        (path / "reference/seed").write_text("fixed")
        gradeprop("new", "norms", cwd=path)
        gradeprop("build", "norms", cwd=path)

    return once("norms", make)


@pytest.fixture(scope="session")
def our_course(once):
    """`our_course(name)` is this repository's course, with a fixed seed and `name` built."""

    def copy(path):
        for folder in ("assignments", "reference"):
            unwanted = shutil.ignore_patterns("drawn", "seed", "__pycache__", "*.png")
            shutil.copytree(ROOT / folder, path / folder, ignore=unwanted)
        (path / "reference/seed").write_text("fixed")
        # As in a co-TA's clone. Searching for these again would more than double each build.
        if not os.environ.get("DRAW_AGAIN"):
            shutil.unpack_archive(ROOT / "tests/course/drawn.tar.xz", path / "reference")

    def with_built(name):
        if name == "pretraining":  # Its held-out cases are cut from the corpus.
            patch.setenv("GRADEPROP_DATA", str(real_data("shakespeare.txt").parent))
        root = once("course", copy)
        once(f"built-{name}", lambda _: gradeprop("build", name, cwd=root))
        return root

    with pytest.MonkeyPatch.context() as patch:
        yield with_built


@pytest.fixture
def portable(tmp_path_factory):
    """An environment in which Python lacks what Windows lacks, and has an ASCII locale."""
    folder = tmp_path_factory.mktemp("portable")
    (folder / "sitecustomize.py").write_text(WITHOUT_UNIX)
    locale = {"LC_ALL": "POSIX", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "utf-8"}
    return os.environ | locale | {"PYTHONPATH": str(folder), "PYTHONUTF8": "0"}
