"""Faults of a check or a mistake that show only once it has been run."""

from collections.abc import Iterable

from gradeprop.authoring.checks import Check
from gradeprop.authoring.mistakes import Mistake
from gradeprop.course.case_book import CaseBook
from gradeprop.errors import AuthoringError
from gradeprop.records.recording import RecordedCheck
from gradeprop.values import codec


def require_usable(book: CaseBook, chosen: list[bytes]) -> None:
    dropped = [drawn for drawn in chosen if not (book.case(drawn) or book.needs_float64(drawn))]
    advice = "ill-conditioned, at a kink or tie, or not answered in float64"
    if 2 * len(dropped) > len(chosen) or not chosen:
        problem = f"{len(dropped)} of {book.row.id}'s {len(chosen)} inputs are {advice}"
        raise AuthoringError(book.check.where, f"{problem}; change the strategy")
    for position, drawn in enumerate(book.listed):
        if drawn in dropped and not book.row.base:
            raise AuthoringError(book.check.where, f"cases[{position}] is {advice}")


def require_telling(check: Check, row: RecordedCheck, *, stubs_fail: bool) -> None:
    if not stubs_fail:
        raise AuthoringError(check.where, f"the stubs pass {row.id}, so it tests nothing")
    if all(case.expected == codec.encode(None) for case in row.cases):
        problem = f"{row.id} always returns None; return what it observes, and do not assert"
        raise AuthoringError(check.where, problem)


def require_no_typos(row: RecordedCheck, declared: Iterable[Mistake]) -> None:
    places = {mistake.name: mistake.where for mistake in declared}
    for mistake in row.mistakes:
        errors = [a.fault.message if a and a.fault else "" for a in mistake.answers.values()]
        is_typo = all(error.startswith(("NameError", "AttributeError")) for error in errors)
        if is_typo and len(errors) == len(row.cases):
            raise AuthoringError(places[mistake.name], f"this mistake never runs: {errors[0]}")
