"""The GitHub Actions workflow that a handout can carry."""

import shutil
import zipfile

import pytest
import yaml
from harness import ON_PATH, RIGHT, code_blocks, edit, gradeprop, run, write_files

from gradeprop.staff.publish import WORKFLOW


def test_a_handout_has_none_unless_it_is_asked_for(handout):
    assert (handout / "README.md").exists() and not (handout / ".github").exists()


@pytest.mark.slow
def test_it_shows_the_scoreboard_and_passes_actionlint(course, tmp_path):
    [setting] = code_blocks("docs/lms.md", "toml", "Checks on each push")
    needs_torch = 'experiment_packages = ["torch"]\n'
    edit(course / "assignments/tally/assignment.toml", "total", f"{setting}{needs_torch}total")
    gradeprop("build", cwd=course)
    zipfile.ZipFile(course / "dist/tally/handout.zip").extractall(tmp_path)
    clone, summary = tmp_path / "tally", tmp_path / "summary.md"
    *_, install, scoreboard = yaml.safe_load((clone / WORKFLOW).read_text())["jobs"]["checks"][
        "steps"
    ]
    assert "whl/cpu\npip install -r requirements.txt" in install["run"]

    # GitHub's own command for `shell: bash`.
    step = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", scoreboard["run"]]
    environment = ON_PATH | {"GITHUB_STEP_SUMMARY": str(summary)}
    for source, code, score in [((clone / "tally.py").read_text(), 1, 0), (RIGHT, 0, 90)]:
        run(*step, cwd=write_files(clone, {"tally.py": source}), code=code, env=environment)
        assert f"\n    tally: {score} / 90" in summary.read_text()

    if not shutil.which("actionlint"):
        pytest.skip("not run: actionlint is not installed")
    run("actionlint", WORKFLOW, cwd=clone)
    edit(clone / WORKFLOW, "github.ref", "github.rev")
    assert "rev" in run("actionlint", WORKFLOW, cwd=clone, code=1)
