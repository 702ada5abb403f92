"""Getting hold of the input that a check fails on."""

import sys
from typing import Any


def failing_input(check_id: str, folder: str = ".") -> dict[str, Any]:
    """By parameter name, the input that is shown for a check that the handout in `folder` fails."""
    # `import gradeprop` must stay quick.
    import contextlib
    from pathlib import Path

    from gradeprop.errors import GradepropError
    from gradeprop.feedback.text import evidence
    from gradeprop.judge.grading import Judge
    from gradeprop.model.codec import decode_live
    from gradeprop.model.recording import find_check
    from gradeprop.sandbox.trusted_launcher import TrustedLauncher
    from gradeprop.student.handout import find_handout

    kernel = sys.modules.get("gradeprop.student.kernel")
    commands = kernel.commands_in_use() if kernel and folder == "." else None
    handout = commands.handout if commands else find_handout(Path(folder))
    recording = handout.recording
    with (
        contextlib.closing(TrustedLauncher(recording.setup)) as launcher,
        Judge(recording, launcher, handout.submission(), "auto") as judge,
    ):
        *_, (check, result) = judge.causes(find_check(judge.checks, check_id))
        report = judge.explain(judge.grade(c for c in judge.checks if c.exercise == check.exercise))
        result = next((found for found in report.checks if found.id == check.id), result)
    if result.status == "passed" or (result.status == "failed" and result.failing_case is None):
        raise GradepropError(
            handout.submission().problem or evidence(result) or f"{check_id} passes"
        )
    return decode_live(check.cases[result.failing_case or 0].inputs)
