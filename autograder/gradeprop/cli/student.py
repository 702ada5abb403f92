"""The students' commands."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def test(
    exercise: Annotated[str | None, Argument(help="An exercise's name or number.")] = None,
    watch: Annotated[bool, Option("--watch", help="Check again on every save.")] = False,
    fresh: Annotated[
        bool, Option("--fresh", help="Also try laws and hand-written gradients on new inputs.")
    ] = False,
) -> None:
    """Student: run the public checks, and show the first thing to fix."""
    from gradeprop.feedback.terminal import print_findings, print_for_student
    from gradeprop.sandbox.trusted_launcher import TrustedLauncher
    from gradeprop.student.handout import find_handout
    from gradeprop.student.testing import run_checks

    handout = find_handout(Path())
    exercise = handout.recording.config.find_exercise(exercise) if exercise else None
    with contextlib.closing(TrustedLauncher(handout.recording.setup)) as launcher:
        if watch:
            from gradeprop.student.testing import watch as keep_checking

            keep_checking(handout, launcher, exercise)
            return
        report = run_checks(handout, launcher, exercise)
    print_for_student(report)
    # An untried bonus is no failure.
    tried = (c for c in report.checks if not (c.is_bonus and c.status == "not started"))
    failures = sum(check.status != "passed" and not check.on_gpu for check in tried)
    if fresh:
        from gradeprop.student.fresh import try_fresh_inputs

        failures += print_findings("On fresh inputs (unscored)", try_fresh_inputs(handout, report))
    raise Exit(1 if failures else 0)


def explain(exercise: Annotated[str, Argument(help="An exercise's name or number.")]) -> None:
    """Student: step through your code on the input that shows its bug."""
    from gradeprop.feedback.terminal import print_steps
    from gradeprop.sandbox.trusted_launcher import TrustedLauncher
    from gradeprop.student.handout import find_handout
    from gradeprop.student.testing import run_checks

    handout = find_handout(Path())
    exercise = handout.recording.config.find_exercise(exercise)
    with contextlib.closing(TrustedLauncher(handout.recording.setup)) as launcher:
        report = run_checks(handout, launcher, exercise, with_steps=True)
    print_steps(report)
    raise Exit(1 if any(check.points < check.max_points for check in report.checks) else 0)


def pack() -> None:
    """Student: make the zip to upload, and check it in a clean folder."""
    from gradeprop.sandbox.trusted_launcher import TrustedLauncher
    from gradeprop.student.handout import find_handout
    from gradeprop.student.packing import pack_and_check

    handout = find_handout(Path())
    with contextlib.closing(TrustedLauncher(handout.recording.setup)) as launcher:
        is_sound = pack_and_check(handout, launcher)
    raise Exit(0 if is_sound else 1)


def update(handout: Annotated[Path, Argument(help="The new handout.zip.")]) -> None:
    """Student: take a corrected handout, and keep your work."""
    from gradeprop.student import updating
    from gradeprop.student.location import find_folder

    print(*updating.update(find_folder(Path()), handout), sep="\n")
