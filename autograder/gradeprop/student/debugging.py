"""Getting hold of the input that a check fails on."""

from typing import Any


def failing_input(check_id: str, folder: str = ".") -> dict[str, Any]:
    """The smallest input, by parameter name, on which the handout in `folder` fails a check."""
    # `import gradeprop` must stay quick.
    import contextlib
    from pathlib import Path

    from gradeprop.errors import GradepropError
    from gradeprop.judge.grading import Judge
    from gradeprop.model.codec import decode_live
    from gradeprop.sandbox.trusted_launcher import TrustedLauncher
    from gradeprop.student.handout import find_handout

    handout = find_handout(Path(folder))
    recording = handout.recording
    check = recording.find_check(check_id)
    with (
        contextlib.closing(TrustedLauncher(recording.setup)) as launcher,
        Judge(recording, launcher, handout.submission(), "auto") as judge,
    ):
        result = judge.result(check)
        while result.blocked_by:
            result = judge.result(check := recording.find_check(result.blocked_by))
    if result.status == "passed" or (result.status == "failed" and result.failing_case is None):
        raise GradepropError(result.evidence or f"{check_id} passes")
    return decode_live(check.cases[result.failing_case or 0].inputs)
