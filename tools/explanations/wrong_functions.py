"""Wrong functions whose faulty lines are known, each added to its assignment's reference."""

import ast
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gradeprop.judge.grading import Judge
from gradeprop.model.report import Report

_MARK = re.compile(r"\s*# BUG.*")


class Sample(NamedTuple):
    function: str
    defect: str
    # A whole solution, without the marks.
    source: str
    # The marked lines, and the other lines of their statements.
    faulty: set[int]


def samples_of(group: str, assignment: str, reference: str) -> Iterator[Sample]:
    path = Path(__file__).with_name("samples") / group / f"{assignment}.toml"
    for sample in tomllib.loads(path.read_text(encoding="utf-8"))["samples"]:
        source = f"{reference}\n{sample['code']}"
        marked = {n for n, line in enumerate(source.split("\n"), 1) if _MARK.search(line)}
        statements = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt))
        simple = (node for node in statements if not hasattr(node, "body"))
        spans = (set(range(node.lineno, (node.end_lineno or 0) + 1)) for node in simple)
        faulty = marked.union(*(span for span in spans if span & marked))
        yield Sample(sample["function"], sample["defect"], _MARK.sub("", source), faulty)


def first_failed_exercise(judge: Judge, function: str) -> Report | None:
    """Among those that run the function."""
    checks = (check for check in judge.checks if function in check.traces.reaches)
    for exercise in dict.fromkeys(check.exercise for check in checks):
        report = judge.grade(check for check in judge.checks if check.exercise == exercise)
        if report.score < report.max_score:
            return report
    return None
