"""`gradeprop pack`: the zip to upload."""

import sys
from pathlib import Path

import msgspec

from gradeprop.errors import GradepropError
from gradeprop.feedback.terminal import print_for_student
from gradeprop.files import write_atomically, zipped
from gradeprop.grader_rules.libraries import Grader
from gradeprop.judge.grading import grade
from gradeprop.judge.intake import Submission, read_submission
from gradeprop.judge.solution_file import VERSION_FILE
from gradeprop.model.manifest import PYTHONS
from gradeprop.model.recording import Recording
from gradeprop.model.report import Report
from gradeprop.model.solution import Files
from gradeprop.sandbox.connection import Launcher
from gradeprop.student.handout import Handout

# The grader's machine may be this many times slower than the student's.
_SLOWER = 2


def pack_and_check(handout: Handout, launcher: Launcher, *, in_notebook: bool = False) -> bool:
    """Tells the student what the zip holds and earns. False if they should not upload it."""
    recording, submission = handout.recording, handout.submission()
    path, packed = pack(handout, submission)
    report = grade(recording, launcher, read_submission(path, recording))
    notes = list(dict.fromkeys([*submission.notes, *report.notes]))
    print_for_student(msgspec.structs.replace(report, notes=notes), in_notebook=in_notebook)
    print(f"\n{path.name} holds:")
    for name, content in packed.items():
        print(f"  {name} ({len(content):,} bytes)")
    for name in (name for name in recording.config.uploads if name not in packed):
        print(submission.refused.get(name, f"It lacks {name}, which an exercise asks for."))
    if report.problem:
        print("It would score 0. Fix the problem above, and pack again.")
        return False
    if found := doubts(report, recording):
        print("The grader may fail checks that pass here:", *found, sep="\n  ")
        return False
    if report.has_lost_points:
        print("Some checks do not pass yet, so it will not get full marks.")
    print(f"Upload {path} to Gradescope.")
    return True


def pack(handout: Handout, submission: Submission) -> tuple[Path, Files]:
    """The zip, and what went into it."""
    recording = handout.recording
    if submission.problem:
        raise GradepropError(submission.problem)
    files = recording.own_files(submission.solution)
    files[VERSION_FILE] = f"{recording.handout_version}\n{recording.name}\n".encode()
    path = handout.folder / f"{recording.name}-submission.zip"
    write_atomically(path, zipped(files))
    return path, files


def doubts(report: Report, recording: Recording) -> list[str]:
    """Why checks that pass here might not on the grader."""
    found = [
        f"{check.number} takes {check.time_used:.0%} of its time limit here, and the grader may be "
        "slower. Make it, or your file's top level, at least twice as fast."
        for check in report.checks
        if check.time_used * _SLOWER > 1 and not check.on_gpu
    ]
    if described := recording.setup.grader:
        python = msgspec.msgpack.decode(described, type=Grader).python
        if sys.version_info[:2] not in (python, *PYTHONS):
            own, graders = ("{}.{}".format(*version) for version in (sys.version_info, python))
            found.append(
                f"Python {own} may accept what the grader's does not. Pack with {graders}."
            )
    return found
