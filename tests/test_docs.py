"""The commands and examples that the manual shows. test_cluster.py runs those for Dask."""

import re
import shutil
import sys
import zipfile

import pytest
from harness import (
    ON_PATH,
    code_blocks,
    edit,
    gradeprop,
    needs_confinement,
    run,
    shown_commands,
)
from locations import ROOT

from gradeprop.files import zipped
from gradeprop.model.config import read_config

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
# Other tests do what these do, in folders of their own. Docker is not available to the tests.
ELSEWHERE = ("pip ", "python3 -m venv", "source ", "gradeprop test --watch", "docker ")


def run_shown(commands, folder):
    for command in commands:
        if not command.startswith(ELSEWHERE):
            run(
                "sh", "-c", command.replace("make ", f"make -n -C {ROOT} "), cwd=folder, env=ON_PATH
            )


@pytest.mark.slow
def test_the_students_page(norms, tmp_path):
    zipfile.ZipFile(shutil.copy(norms / "dist/norms/handout.zip", tmp_path)).extractall(tmp_path)
    handout, [debugging] = tmp_path / "norms", code_blocks("docs/students.md", "python")
    assert "'x': tensor" in run(sys.executable, "-c", f"{debugging}print(inputs)", cwd=handout)
    zipfile.ZipFile(norms / "dist/norms/solution.zip").extractall(handout)
    run_shown(shown_commands("docs/students.md"), handout)
    assert (handout / "norms-submission.zip").exists()


@needs_confinement
@pytest.mark.slow
def test_the_gradescope_page(norms, tmp_path):
    wrong = (norms / "reference/norms/norms.py").read_bytes().replace(b".sqrt()", b"")
    (tmp_path / "submission.zip").write_bytes(zipped({"norms.py": wrong}))
    (tmp_path / "export.zip").write_bytes(zipped({"export/submission_1/norms.py": wrong}))
    page = "docs/gradescope.md"
    cluster = shown_commands(page, "A cluster")
    run_shown([command for command in shown_commands(page) if command not in cluster], tmp_path)
    for made in ("class/report.html", "results.json", "reproduce_test_length.py"):
        assert (tmp_path / made).exists()


@pytest.mark.slow
def test_the_authoring_guide_and_its_convolution(tmp_path):
    page = "docs/authoring.md"
    run_shown(shown_commands(page), tmp_path)
    solution, check, mistake = code_blocks(page, "python", "One exercise, whole")
    [exercise] = code_blocks(page, "toml", "One exercise, whole")
    assert len([line for line in (exercise + check + mistake).splitlines() if line]) <= 20

    public, staff = tmp_path / "assignments/norms", tmp_path / "reference/norms"
    imports = "from hypothesis import strategies as st\nfrom gradeprop.strategies import sizes\n"
    for path, addition in [
        (staff / "norms.py", solution),
        (staff / "solutions/einsum.py", solution),
        (public / "test_norms.py", imports + check),
        (public / "assignment.toml", exercise),
        (staff / "mistakes.py", f"MISTAKES += [{mistake}]"),
    ]:
        path.write_text(f"{path.read_text()}\n\n{addition}")
    edit(public / "assignment.toml", "total = 100", "total = 110")
    assert "✓ norms: 2 right solutions, 4 mistakes" in gradeprop("verify", cwd=tmp_path)


def test_the_shown_settings_are_accepted(tmp_path):
    [settings] = code_blocks("docs/authoring.md", "toml", "assignment.toml")
    [policy] = code_blocks("docs/gradescope.md", "toml")
    earlier = "[exercises.log_softmax]\ntitle = ''\n[exercises.cross"
    (tmp_path / "a.toml").write_text(settings.replace("[exercises.cross", earlier) + policy)
    assert read_config(tmp_path / "a.toml").policy.late.percent_per_day == 10


@pytest.mark.slow
def test_the_readmes_failure_is_real(our_course, tmp_path):
    dist = our_course("attention") / "dist/attention"
    zipfile.ZipFile(dist / "handout.zip").extractall(tmp_path)
    zipfile.ZipFile(dist / "solution.zip").extractall(handout := tmp_path / "attention")
    edit(handout / "attention.py", " / math.sqrt(q.shape[-1])", "")
    [_, shown] = re.findall(r"(?ms)^```\w*\n(.*?)^```", (ROOT / "README.md").read_text())
    assert shown in gradeprop("test", "1", cwd=handout, code=1)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_make_targets_exist(page):
    text = (ROOT / page).read_text()
    for target in re.findall(r"(?m)(?:^|`)make ([\w-]+)", text):
        run("make", "-n", target, cwd=ROOT)
    for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", text):
        linked = ((ROOT / page).parent / file if file else ROOT / page).read_text()
        headings = [
            re.sub(r"[^\w -]", "", h).replace(" ", "-").lower()
            for h in re.findall(r"(?m)^#+ (.*)", linked)
        ]
        assert not anchor or anchor in headings, (file, anchor)


def test_the_docker_commands_suit_powershell():
    [block] = code_blocks("docs/gradescope.md", "sh", "On a Mac or Windows")
    assert "\\" not in block and not re.search(r"\$\w+:", block) and "BASE=" in block
