"""`grade --explore`: live hypothesis against the reference. The submission stays confined."""

import secrets
from collections.abc import Iterable, Iterator

import msgspec

from gradeprop.course.drawing import PUBLIC_SEED, as_inputs, draw, search
from gradeprop.course.layout import Assignment
from gradeprop.course.staff_code import blaming
from gradeprop.course.workbench import Workbench
from gradeprop.grading.judge import Judge
from gradeprop.records.recording import RecordedCheck

_SHRINK_STEPS = 300


def explore(
    assignment: Assignment, judge: Judge, rows: Iterable[RecordedCheck], examples: int
) -> Iterator[tuple[RecordedCheck, str]]:
    """For each check, the smallest failure among fresh inputs, or else an empty text."""
    bench, seed = Workbench(assignment), secrets.token_hex(8)
    for row in rows:
        result = judge.result(row)
        # Shrinking an input that runs out of time would take that time at every step.
        is_quick = not row.speed and result.signature != "time"
        if is_quick and result.status in ("passed", "failed") and not result.blocked_by:
            with blaming(assignment.root, assignment.staff_folder, f"exploring {row.id}"):
                finding = _search(bench, judge, row, seed, examples)
            yield row, finding


def _search(bench: Workbench, judge: Judge, row: RecordedCheck, seed: str, examples: int) -> str:
    check, findings = bench.declared.checks[row.function], dict[bytes, str]()
    public = [*(as_inputs(check, dict(case)) for case in check.cases)]
    public += draw(check, PUBLIC_SEED, check.examples)
    [book] = [book for book in bench.case_books(row.function, public) if book.row.id == row.id]

    def fails(drawn: bytes) -> bool:
        if case := book.case(drawn):
            result = judge.try_cases(msgspec.structs.replace(row, cases=[case], mistakes=[]))
            if result.status == "failed":
                findings[drawn] = "\n".join([*result.advice, result.evidence])
        return drawn in findings

    smallest = search(book.check, seed, examples, fails, shrink_steps=_SHRINK_STEPS)
    return findings[smallest] if smallest else ""
