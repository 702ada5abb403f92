"""Helper modules and data files: for the reference, the checks, the strategies and the student."""

import re
import sys
import zipfile

import pytest
from container import Container
from harness import (
    RIGHT,
    copy_of,
    edit,
    gradeprop,
    lost,
    needs_confinement,
    recording_of,
    run,
    warm_grader,
    with_function,
    write_files,
)

from gradeprop.files import unzipped

CONFIG = "assignments/tally/assignment.toml"
CHECKS = "assignments/tally/test_tally.py"
REFERENCE = "reference/tally/tally.py"
HIDDEN = "reference/tally/hidden_checks.py"
SECRET = "words that only the staff may ever read, one after another"

FILES = {
    "assignments/tally/stopwords.txt": "b\n",
    "assignments/tally/data/power.txt": "2",
    "assignments/tally/utils.py": "def rows(x): return x.sum(-1, keepdims=True)",
    "assignments/tally/text/__init__.py": "from .stop import STOPWORDS",
    "assignments/tally/text/stop.py": "from pathlib import Path\n"
    "STOPWORDS = (Path(__file__).parents[1] / 'stopwords.txt').read_text().split()",
    "assignments/tally/for_checks.py": "from hypothesis import strategies as st\n"
    "KS = st.integers(0, 3)\ndef listed(words): return list(words)",
    "assignments/tally/for_laws.py": "def one(): return float(open('data/power.txt').read()) / 2",
    "assignments/tally/strategies.py": "from hypothesis import strategies as st\n"
    "from pathlib import Path\n@st.composite\ndef stopword(draw):\n"
    "    return draw(st.just(Path(__file__).with_name('stopwords.txt').read_text()[0]))",
    "reference/tally/secret.txt": SECRET,
    "reference/tally/unused.txt": SECRET.upper(),
    "reference/tally/cubes.py": "def derivative_of_a_cube(x, power): return 3 * x**power",
    "reference/tally/for_hidden.py": "def more(): return open('secret.txt').read().split()",
}
SOLVED = with_function("shares(x)", "import utils", "return x / utils.rows(x)") + with_function(
    "count(words)",
    "skipped = open('stopwords.txt').read().split()",
    "return {word: words.count(word) for word in words if word not in skipped}",
    base="",
)


@pytest.fixture(scope="module")
def built(once, tally):
    def make(course):
        write_files(copy_of(tally, course), FILES)
        edit(course / CONFIG, "total", 'handout = ["*.py", "*.txt"]\ntotal')
        edit(
            course / REFERENCE,
            "import numpy",
            "from pathlib import Path\nimport text\nimport numpy",
        )
        edit(
            course / REFERENCE,
            "word in words:",
            "word in (w for w in words if w not in text.STOPWORDS):",
        )
        power = "int((Path(__file__).parent / 'data' / 'power.txt').read_text())"
        slope = f"import cubes\n    return cubes.derivative_of_a_cube(x, {power})"
        edit(course / REFERENCE, "return 3 * x**2", slope)
        imports = "import for_checks, for_laws, text\nfrom strategies import stopword\nimport numpy"
        edit(course / CHECKS, "import numpy", imports)
        edit(course / CHECKS, "| st.text(", "| stopword() | st.text(")
        edit(course / CHECKS, "st.integers(0, 3)", "for_checks.KS")
        edit(course / CHECKS, "commonest(words, k)", "commonest(for_checks.listed(words), k)")
        edit(
            course / CHECKS,
            "Counter(words)",
            "Counter(w for w in words if w not in text.STOPWORDS)",
        )
        edit(course / CHECKS, "sum(-1), 1.0", "sum(-1), for_laws.one()")
        edit(course / HIDDEN, "from hypothesis", "import for_hidden\nfrom hypothesis")
        edit(course / HIDDEN, "count(words)", "count(words + for_hidden.more())")
        (course / "reference/tally/solutions/by_hand.py").write_text(SOLVED)
        gradeprop("build", cwd=course)

    return once("with-helpers", make)


@pytest.mark.slow
def test_the_course_proves_itself(built, tmp_path):
    output = gradeprop("verify", "--mutate", cwd=copy_of(built, tmp_path / "course"))
    assert output.startswith("✓") and "(100.0%)" in output


@needs_confinement
@pytest.mark.slow
def test_a_student_uses_them_locally_and_on_the_grader(built, tmp_path):
    zipfile.ZipFile(built / "dist/tally/handout.zip").extractall(tmp_path)
    handout = write_files(tmp_path / "tally", {"tally.py": SOLVED})
    assert "90 / 90" in gradeprop("test", "--fresh", cwd=handout / "data")
    assert "5 passed" in run(sys.executable, "-m", "pytest", "-s", "tally", cwd=tmp_path)
    gradeprop("pack", cwd=handout)
    packed = unzipped((handout / "tally-submission.zip").read_bytes())
    assert packed.keys() == {"tally.py", "handout_version.txt"}
    container = Container(tmp_path / "autograder", built / "dist/tally/autograder.zip")
    for upload in (packed, unzipped((built / "dist/tally/solution.zip").read_bytes())):
        container.upload(upload)
        assert container.run()["score"] == 100


def test_the_staffs_files_go_only_where_they_are_needed(built):
    handout, autograder, solution = (
        b"".join(unzipped((built / f"dist/tally/{name}.zip").read_bytes()).values())
        for name in ("handout", "autograder", "solution")
    )
    places = {
        text: [text.encode() in content for content in (handout, autograder, solution)]
        for text in (SECRET, SECRET.upper(), "3 * x**power")
    }
    assert list(places.values()) == [[False, True, False], [False] * 3, [False, False, True]]


def test_a_hidden_checks_file_is_absent_while_anything_can_be_shown(built):
    with warm_grader(recording_of(built, "tally")) as report:
        told = lost(report(with_function("slope(x)", "open('secret.txt')", base=SOLVED)))
    assert list(told) == ["test_slope"] and "FileNotFoundError" in told["test_slope"]


def test_a_students_own_version_counts_unless_the_course_relies_on_the_file(built):
    source = with_function("shares(x)", "import utils", "return utils.mine(x)", base=SOLVED)
    own = {"utils.py": "def mine(x): return x / x.sum(-1)[..., None]", "for_checks.py": "1 / 0"}
    with warm_grader(recording_of(built, "tally")) as report:
        found = report({"tally.py": source, **own})
    assert found.score == 100 and "for_checks.py was replaced" in "".join(found.notes)


FAULTS = {
    "a public strategy that reads the staff's data": (
        "assignments/tally/strategies.py",
        "stopwords.txt",
        "secret.txt",
        r"strategies.py:\d+: .*FileNotFoundError.*only for the reference and the hidden checks",
    ),
    "stubs that import the staff's module": (
        REFERENCE,
        "import text",
        "import cubes, text",
        "the stubs use cubes.py, which students would not get",
    ),
    "a hidden check that would ship a part of the solution": (
        "reference/tally/for_hidden.py",
        "def more",
        "import cubes\ndef more",
        "cubes.py is part of the reference",
    ),
    "a fault inside a helper": (
        "assignments/tally/text/stop.py",
        "split()",
        "splat()",
        r"assignments/tally/text/stop.py:2: .*AttributeError",
    ),
    "a copy of the staff's data": (
        "assignments/tally/README.md",
        None,
        SECRET,
        "secret.txt: a copy",
    ),
    "a copy of the staff's module": (
        "assignments/tally/utils.py",
        None,
        FILES["reference/tally/cubes.py"],
        "cubes.py: a copy",
    ),
}


@pytest.mark.parametrize(("file", "old", "new", "message"), FAULTS.values(), ids=FAULTS)
@pytest.mark.slow
def test_faults_name_their_place(built, tmp_path, file, old, new, message):
    course = copy_of(built, tmp_path / "course")
    if old:
        edit(course / file, old, new)
    else:
        write_files(course, {file.replace("README.md", "notes.txt"): new})
    assert re.search(message, output := gradeprop("build", cwd=course, code=2)), output


def test_data_past_the_limit_stays_out_of_the_grader(course):
    write_files(course / "assignments/tally", {"big.txt": "x" * 2**20, "small.txt": "x"})
    edit(course / CONFIG, "total", 'handout = ["*.txt"]\ntotal')
    edit(course / CONFIG, "[limits]", "[limits]\nupload_mb = 0.5")
    recording = recording_of(course, "tally")
    assert list(recording.offered) == ["small.txt"]
    assert list(recording.solution_of({"tally.py": RIGHT.encode()}).files) == ["tally.py"]


def test_a_strategies_file_that_the_reference_imports_is_a_helper(course):
    write_files(course, {"assignments/tally/strategies.py": "THREE = 3"})
    edit(course / REFERENCE, "import numpy", "from strategies import THREE\nimport numpy")
    edit(course / CHECKS, "import numpy", "from strategies import THREE\nimport numpy")
    assert list(recording_of(course, "tally").given) == ["strategies.py"]
