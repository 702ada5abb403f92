"""The handout and the package, installed outside the checkout into new virtual environments."""

import json
import shutil
import zipfile

import pytest
from harness import needs_confinement, new_environment, pip, run, write_files
from locations import ROOT

from gradeprop.files import unzipped
from gradeprop.staff.leaks import require_no_solutions

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["tally", "bpe", "cross_entropy"])
def test_a_handout_fails_with_the_stubs_and_passes_with_the_solution(
    name, tally, our_course, tmp_path
):
    dist = (tally if name == "tally" else our_course(name)) / "dist" / name
    zipfile.ZipFile(dist / "handout.zip").extractall(tmp_path)
    handout, bin = tmp_path / name, new_environment(tmp_path / "env", borrowed=name != "tally")
    pip(bin, "install", "-r", "requirements.txt", cwd=handout)
    if name == "tally":
        installed = pip(bin, "list", cwd=handout).lower()
        assert "torch" not in installed and "gradescope" not in installed
        assert "staff install" in run(bin / "gradeprop", "build", cwd=tally, code=2)
    python_m_pytest = [bin / "python", "-m", "pytest"]
    assert " passed" not in run(*python_m_pytest, cwd=handout, code=1).splitlines()[-1]
    assert f"{name}: 0 /" in run(bin / "gradeprop", "test", cwd=handout, code=1)
    zipfile.ZipFile(dist / "solution.zip").extractall(handout)
    assert " passed" in run(*python_m_pytest, cwd=handout).splitlines()[-1]
    assert "✗" not in run(bin / "gradeprop", "test", cwd=handout)


@needs_confinement
@pytest.mark.parametrize("route", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_the_staffs_commands_work_in_an_empty_folder(route, tmp_path):
    source, course = tmp_path / "source", tmp_path / "course"
    for folder in ("autograder", "assignments", "reference"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("drawn"))
    for file in ("pyproject.toml", ".gitignore"):
        shutil.copy(ROOT / file, source)
    bin = new_environment(tmp_path / "env", borrowed=True)
    if route == "wheel":
        pip(bin, "wheel", "--no-deps", ".", cwd=source)
        [target] = source.glob("*.whl")
        files = unzipped(target.read_bytes())
        assert all(name.startswith("gradeprop") for name in files)
        # The template of `new` has a solution of its own, which is none of the course's.
        engine = {name: files[name] for name in files if "staff/template/" not in name}
        require_no_solutions(ROOT, "the wheel", engine)
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "."]):
            run("git", *command, cwd=source)
        target = f"git+{source.as_uri()}"
    pip(bin, "install", target, cwd=tmp_path)
    shutil.rmtree(source)

    course.mkdir()
    for command in (["new", "norms"], ["verify", "norms"], ["build", "norms"]):
        run(bin / "gradeprop", *command, cwd=course)
    folder = write_files(
        tmp_path / "class", {"a.zip": (course / "dist/norms/solution.zip").read_bytes()}
    )
    assert "100 / 100" in run(bin / "gradeprop", "grade", "norms", folder / "a.zip", cwd=course)
    run(bin / "gradeprop", "regrade", "norms", folder, "--out", "out", cwd=course)
    assert json.loads((course / "out/results/a.json").read_text())["score"] == 100
