"""`gradeprop test`: the public checks as a scoreboard."""

import difflib

from gradeprop.errors import GradepropError
from gradeprop.grading.connection import Launcher
from gradeprop.grading.judge import Judge
from gradeprop.records.config import Config
from gradeprop.records.recording import RecordedCheck
from gradeprop.records.report import Report
from gradeprop.student.handout import Handout


def run_checks(handout: Handout, launcher: Launcher, exercise: str | None) -> Report:
    with Judge(handout.recording, launcher, handout.submission(), gpu="auto") as judge:
        return judge.grade(checks_of(judge, exercise))


def checks_of(judge: Judge, exercise: str | None) -> list[RecordedCheck]:
    return [check for check in judge.checks if exercise in (None, check.exercise)]


def find_exercise(config: Config, typed: str) -> str:
    """By its name or its number."""
    numbered = enumerate(config.exercises.items(), 1)
    graded = {str(number): name for number, (name, exercise) in numbered if not exercise.drop}
    known = graded | {name.lower(): name for name in graded.values()}
    if found := known.get(typed.lower().replace("-", "_")):
        return found
    guesses = difflib.get_close_matches(typed, graded.values(), n=1)
    advice = (
        f"did you mean {guesses[0]}?" if guesses else f"there are: {', '.join(graded.values())}"
    )
    raise GradepropError(f"no graded exercise is named {typed!r}; {advice}")
