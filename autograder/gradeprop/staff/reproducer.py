"""A script that replays one failing case with gradeprop alone: no course, and no sandbox."""

import base64
import tempfile
from pathlib import Path

import msgspec

from gradeprop.feedback.terminal import print_check
from gradeprop.feedback.text import describe_input
from gradeprop.files import write_atomically
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import read_submission
from gradeprop.kinds.registry import all_kinds
from gradeprop.model.recording import RecordedCheck, Recording, decode_recording
from gradeprop.model.solution import write_files
from gradeprop.sandbox.trusted_launcher import InProcessLauncher

_SCRIPT = '''\
"""Replays one case, and exits with 1 while it fails: python {filename} [SUBMISSION]

It runs the submission in this process, so breakpoints work and nothing is confined: read the code
first. It may hold a hidden check and its answer, so keep it from students.
"""

{description}

import sys

from gradeprop.staff.reproducer import reproduce

SUBMISSION = {submission!a}
CASE = """
{case}
"""

sys.exit(reproduce(CASE, sys.argv[1] if len(sys.argv) > 1 else SUBMISSION))
'''


def write_reproducer(
    recording: Recording, check: RecordedCheck, index: int, submission: Path
) -> Path:
    path, case = Path(f"reproduce_{check.id}.py"), check.cases[index]
    shown = describe_input(case.inputs, "The input")
    description = f"{check.number} {check.title}\n\n{check.code.source}\n{shown}"
    untimed = {name: v for name, v in check.kinds.items() if not all_kinds()[name].is_timed}
    one_case = msgspec.structs.replace(
        check,
        cases=[case],
        mistakes=[],
        edges=[],
        earlier_calls=[],
        base=None,
        kinds=untimed,
        alternatives=[],
    )
    encoded = msgspec.msgpack.encode(msgspec.structs.replace(recording, checks=[one_case]))
    script = _SCRIPT.format(
        filename=path,
        description="\n".join(f"# {line}".rstrip() for line in description.splitlines()),
        submission=str(submission.resolve()),
        case=base64.encodebytes(encoded).decode().strip(),
    )
    write_atomically(path, script.encode(), private=True)
    return path


def reproduce(case: str, submission_path: str) -> int:
    recording = decode_recording(base64.b64decode(case), "this script")
    submission = read_submission(Path(submission_path), recording)
    with tempfile.TemporaryDirectory() as folder:
        write_files(submission.solution.files, Path(folder))
        launcher = InProcessLauncher(recording.setup, Path(folder))
        with Judge(recording, launcher, submission) as judge:
            result = judge.result(recording.checks[0])
    print_check(result)
    return int(result.status != "passed")
