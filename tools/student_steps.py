"""What a student does with a handout, and what each step must print."""

import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

from full_marks import full_marks
from student_python import StepError, StudentPython, finish, lines_of

from gradeprop.feedback.text import CONTACT_STAFF
from gradeprop.model.solution import files_of, write_files
from gradeprop.recorder.course import Assignment
from gradeprop.staff.requirements import distributions_of

TEMPLATE_NAME = "norms"
CORRECTION = "This rule was corrected."
SCORED_LINE = re.compile(r"(?m)^ *(\S+) +\d[\d.]* .* ([\d.]+) / ([\d.]+)$")


class Walk:
    """The staff's side runs on this Python, and the student's side on the other."""

    def __init__(self, python: StudentPython, name: str, origin: Path, scratch: Path) -> None:
        self.python, self.name, self.origin = python, name, origin
        self.assignment = Assignment(scratch / "course", name)
        self.handout_zip = self.assignment.root / "dist" / name / "handout.zip"
        # Students' folders have spaces and accents.
        self.folder = scratch / "évening work" / name

    def prepare(self) -> None:
        # In a course of its own, since `update` needs the assignment changed.
        self.assignment.root.mkdir()
        copying = [] if self.name == TEMPLATE_NAME else ["--from", str(self.origin)]
        self.staff("new", self.name, *copying)
        self.staff("build")
        with zipfile.ZipFile(self.handout_zip) as archive:
            archive.extractall(self.folder.parent)
        (wheel,) = self.folder.glob(".gradeprop/*.whl")
        self.python.install("--force-reinstall", "--no-deps", wheel)
        # Only what is absent: requirements.txt, or a constraint in pip's settings, would replace
        # the torch that is being tried.
        needs = distributions_of(self.assignment.config().packages)
        self.python.install(wheel, *self.python.absent(needs))

    def steps(self) -> dict[str, Callable[[], None]]:
        return {
            "test on the stubs": self.test_stubs,
            "test on the solution": self.test_solution,
            "pytest": self.pytest,
            "test --watch": self.watch,
            "pack, then grade": self.pack,
            "update": self.update,
            "an endless loop": self.endless_loop,
            "marks in a pipe": self.marks,
        }

    def test_stubs(self) -> None:
        write_files(files_of(self.assignment.reference().stubs(), self.name), self.folder)
        output = self.student("gradeprop", "test", code=1)
        require_text(output, "(not started)", "Next: ", f"{self.name}: 0 / ")

    def test_solution(self) -> None:
        self.solve()
        self.require_full_marks(self.student("gradeprop", "test"))

    def pytest(self) -> None:
        self.solve()
        require_text(self.student("pytest"), " passed")
        self.solve("raise ValueError('mine')")
        require_text(self.student("pytest", "-x", code=1), "1 failed", "ValueError: mine")

    def watch(self) -> None:
        self.solve()
        with self.python.start_script("gradeprop", "test", "--watch", cwd=self.folder) as watcher:
            self.require_full_marks(next_verdict(watcher))
            self.solve("raise ValueError('mine')")
            require_text(next_verdict(watcher), "First thing to fix", "ValueError: mine")
            self.solve()
            self.require_full_marks(next_verdict(watcher))

    def pack(self) -> None:
        self.solve()
        self.require_full_marks(self.student("gradeprop", "pack"))
        packed, results = self.folder / f"{self.name}-submission.zip", self.assignment.root / "out"
        output = self.staff("grade", self.name, packed, "--results", results)
        score, total = json.loads(results.read_bytes())["score"], full_marks(self.assignment)
        require(score == total, f"the packed zip should score {total:g}", output)

    def update(self) -> None:
        self.solve()
        part = self.assignment.parts()[-1]
        work, reference = (self.folder / part).read_bytes(), self.assignment.staff_folder / part
        reference.write_bytes(
            reference.read_bytes().replace(b'"""', f'"""{CORRECTION}\n\n'.encode(), 1)
        )
        with (self.assignment.public_folder / "README.md").open("a", encoding="utf-8") as readme:
            readme.write(f"\n{CORRECTION}\n")
        self.staff("build")
        self.handout_zip.rename(self.folder.parent / "handout.zip")
        output = self.student("gradeprop", "update", "../handout.zip")
        require_text(output, f"+ {CORRECTION}", "Updated README.md", "is now at version")
        require_text((self.folder / "README.md").read_text(encoding="utf-8"), CORRECTION)
        is_kept = (self.folder / part).read_bytes() == work
        require(is_kept, "the student's file should be untouched", output)
        self.require_full_marks(self.student("gradeprop", "test"))

    def endless_loop(self) -> None:
        self.solve("while True: pass")
        output = self.student("gradeprop", "test", code=1)
        require_text(output, "too slow, or endless")
        outcomes = [has_passed for _, has_passed in scored_lines(output)]
        require(False in outcomes, "a check should fail", output)
        require(any(outcomes[outcomes.index(False) :]), "a later check should pass", output)

    def marks(self) -> None:
        self.solve("raise ValueError('mine')")
        output = self.student("gradeprop", "test", code=1)
        passed = {mark for mark, has_passed in scored_lines(output) if has_passed}
        failed = {mark for mark, has_passed in scored_lines(output) if not has_passed}
        require(bool(passed and failed), "some lines should pass and some fail", output)
        require(passed.isdisjoint(failed), "passed and failed lines have the same mark", output)

    def solve(self, fault: str = "") -> None:
        """Saves the solution, with `fault` at the start of the first function to fill in."""
        source = self.assignment.reference().source
        source = source.replace("    # BEGIN SOLUTION", f"    {fault}", 1)
        staff = self.assignment.staff_files()
        uploads = {name: staff[name] for name in self.assignment.config().uploads if name in staff}
        # Only what changes, so that a watcher sees one save.
        for name, content in (files_of(source, self.name) | uploads).items():
            if not (path := self.folder / name).exists() or path.read_bytes() != content:
                path.write_bytes(content)

    def student(self, *command: str, code: int = 0) -> str:
        with self.python.start_script(*command, cwd=self.folder) as process:
            actual, output = finish(process)
        require(actual == code, f"`{' '.join(command)}` exited with {actual}, not {code}", output)
        require_no_grader_error(output)
        return output

    def staff(self, *arguments: str | Path) -> str:
        done = subprocess.run(
            [Path(sys.executable).with_name("gradeprop"), *arguments],
            cwd=self.assignment.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        require(done.returncode == 0, f"the staff's `gradeprop {arguments[0]}` failed", done.stdout)
        return done.stdout

    def require_full_marks(self, output: str) -> None:
        scores = re.search(rf"(?m)^{self.name}: ([\d.]+) / ([\d.]+)( |$)", output)
        # A bonus takes the score past the total.
        is_full = scores and float(scores[1]) >= float(scores[2]) and "First thing" not in output
        require(bool(is_full), "the solution should get full marks", output)


def next_verdict(watcher: subprocess.Popen[bytes]) -> str:
    assert watcher.stdout
    output = ""
    for line in lines_of(watcher.stdout):
        output += line
        if line.startswith("Watching for changes"):
            require_no_grader_error(output)
            return output
    raise StepError(f"the watcher gave no verdict\n{output}")


def scored_lines(output: str) -> list[tuple[str, bool]]:
    """Each line's mark, and whether it has all its points."""
    found = SCORED_LINE.findall(output)
    return [(mark, earned == possible) for mark, earned, possible in found if float(possible)]


def require_no_grader_error(output: str) -> None:
    # Only the first failure is explained, but every grader error prints its trace.
    has_error = CONTACT_STAFF in output or re.search(r'File ".*gradeprop[\\/]\w+[\\/]', output)
    require(not has_error, "there was a grader error", output)


def require_text(output: str, *texts: str) -> None:
    for text in texts:
        require(text in output, f"{text!r} is missing", output)


def require(holds: bool, problem: str, output: str) -> None:
    if not holds:
        raise StepError(f"{problem}\n{output}")
