"""The commands and examples that the manual shows. test_cluster.py runs those for Dask."""

import os
import re
import shutil
import sys
import zipfile

import pytest
from harness import (
    ON_PATH,
    code_blocks,
    copy_of,
    edit,
    gradeprop,
    needs_confinement,
    recording_of,
    run,
    shown_commands,
    with_function,
    write_files,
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
@pytest.mark.long
def test_the_students_page(norms, tmp_path):
    zipfile.ZipFile(shutil.copy(norms / "dist/norms/handout.zip", tmp_path)).extractall(tmp_path)
    handout, [debugging, _] = tmp_path / "norms", code_blocks("docs/students.md", "python")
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
def test_the_authoring_guide_as_printed(tmp_path):
    import torch
    from safetensors.torch import save

    text = (ROOT / "docs/authoring.md").read_text(encoding="utf-8")
    table = torch.zeros(256, 256)
    table[:, list(b"ab ")] = 9
    data = {"held_out.txt": "a ab " * 99, "weights.safetensors": save({"table": table})}
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if "held_out.txt" in block:
            write_files(tmp_path / "reference/training", data)
        if language == "sh":
            run_shown(block.splitlines(), tmp_path)
        elif place := re.match(r"# (Add to )?(\S+/\S+)\n", block):
            before = (tmp_path / place[2]).read_text() + "\n\n" if place[1] else ""
            write_files(tmp_path, {place[2]: before + block})
    assert "✓ signals: 1 right solution, 1 mistake" in gradeprop("verify", "signals", cwd=tmp_path)
    kinds = {kind for check in recording_of(tmp_path, "signals").checks for kind in check.kinds}
    assert kinds == {"gradient", "device", "law", "gradient_of"}
    checks = recording_of(tmp_path, "training").checks
    assert {kind for check in checks for kind in check.kinds} >= {"random", "memory", "metric"}


def test_no_example_of_a_capability_is_over_20_lines():
    blocks = code_blocks("docs/authoring.md", "python", "Beyond one file of plain functions")
    assert len(blocks) > 6 and max(block.count("\n") for block in blocks) <= 20


@pytest.mark.slow
@pytest.mark.long
def test_the_architecture_pages_kind_of_check_takes_one_file(course, tmp_path):
    [kind] = code_blocks("docs/architecture.md", "python")
    copy_of(ROOT / "autograder", tmp_path / "autograder")
    write_files(tmp_path, {kind.split()[1]: kind})
    engine = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "autograder")}}
    edit(
        course / "assignments/tally/test_tally.py",
        "weights(), points=20",
        "weights(), points=18, repeatable=2",
    )
    assert gradeprop("verify", cwd=course, **engine).startswith("✓")
    forgetful = with_function(
        "shares(x, last=[None])",
        "is_repeat, last[0] = last[0] == repr(x), repr(x)",
        "return x / x.sum(-1, keepdims=True) + is_repeat",
    )
    handout = write_files(course / "assignments/tally", {"tally.py": forgetful})
    output = gradeprop("test", cwd=handout, code=1, **engine)
    assert "gave another answer the second time" in output and "88 / 90" in output


def test_the_architecture_page_names_files_that_exist():
    names = re.findall(r"`(\w+/\w+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(names) > 10 and all((ROOT / "autograder/gradeprop" / n).exists() for n in names)


def test_the_shown_settings_are_accepted(tmp_path):
    [settings] = code_blocks("docs/authoring.md", "toml", "assignment.toml")
    [policy] = code_blocks("docs/gradescope.md", "toml")
    (tmp_path / "a.toml").write_text(settings + policy)
    config = read_config(tmp_path / "a.toml")
    assert config.policy.late.percent_per_day == 10
    assert len(config.exercises["cross_entropy"].banned) == 3


@pytest.mark.slow
def test_the_readmes_failure_is_real(our_course, tmp_path):
    dist = our_course("attention") / "dist/attention"
    zipfile.ZipFile(dist / "handout.zip").extractall(tmp_path)
    zipfile.ZipFile(dist / "solution.zip").extractall(handout := tmp_path / "attention")
    edit(handout / "attention.py", "pair / dim)", "pair // dim)")
    [_, shown] = re.findall(r"(?ms)^```\w*\n(.*?)^```", (ROOT / "README.md").read_text())
    assert shown in gradeprop("test", "7", cwd=handout, code=1)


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
