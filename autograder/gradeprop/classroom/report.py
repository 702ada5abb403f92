"""What a class got wrong, counted, and report.html: one file that runs and fetches nothing."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import jinja2

from gradeprop.classroom.kept import Entry
from gradeprop.classroom.regrading import Graded
from gradeprop.feedback.text import feedback, points_text
from gradeprop.model.recording import Recording
from gradeprop.model.report import CheckResult, Report

_BINS = 10
# Gradescope rounds the scores that it stores.
_SCORE_ROUNDING = 0.006


class Fall(NamedTuple):
    entry: Entry
    before: float
    after: float


@dataclass
class Group:
    """Submissions that went wrong in the same way, and one of them as the example."""

    example: CheckResult
    entries: list[Entry] = field(default_factory=list)


class Summary:
    def __init__(self, recording: Recording, graded: Graded) -> None:
        self.total = recording.config.total
        self._exercises = recording.config.exercises
        self.scores: list[float] = []
        self.passes: Counter[str] = Counter()
        # For each check, in how many submissions the simulated device gave up.
        self.unsimulated: Counter[str] = Counter()
        self.grader_errors: list[tuple[Entry, str]] = []
        self.falls: list[Fall] = []
        self.ungradable: list[tuple[Entry, str]] = []
        self._named: dict[tuple[str, ...], Group] = {}
        self._unnamed: dict[tuple[str, ...], Group] = {}
        for entry, report in graded.reports():
            self._count(entry, report)
        self.falls.sort(key=lambda fall: fall.after - fall.before)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores or [0])

    @property
    def median(self) -> float:
        return statistics.median(self.scores or [0])

    def histogram(self) -> list[tuple[str, int]]:
        """Full marks have a bar of their own."""
        step = (self.total or 1) / _BINS
        counts = Counter(int(round(score / step, 9)) for score in self.scores)
        labels = [f"{n * step:g}–<{(n + 1) * step:g}" for n in range(_BINS)] + [f"{self.total:g}"]
        return [(label, counts[position]) for position, label in enumerate(labels)]

    def named(self) -> list[Group]:
        return sorted(self._named.values(), key=lambda group: -len(group.entries))

    def unnamed(self) -> list[Group]:
        return sorted(self._unnamed.values(), key=lambda group: -len(group.entries))

    def _count(self, entry: Entry, report: Report) -> None:
        self.scores += [] if report.ungraded else [report.score]
        self.unsimulated.update(check.id for check in report.checks if check.unsimulated)
        self.passes.update(check.id for check in report.checks if check.status == "passed")
        before = entry.earlier_score
        if report.ungraded:
            traces = (check.staff_trace.strip() for check in report.checks if check.staff_trace)
            self.grader_errors.append(
                (entry, next(traces, "The time ran out.").rpartition("\n")[2])
            )
        elif report.problem:
            self.ungradable.append((entry, report.problem))
        if before is not None and not report.ungraded and report.score < before - _SCORE_ROUNDING:
            self.falls.append(Fall(entry, before, report.score))
        failures = defaultdict(list)
        for check in report.checks:
            if check.signature and check.exercise in self._exercises:
                failures[check.exercise].append(check)
        for exercise, checks in failures.items():
            named = {
                (exercise, *check.hints): check for check in reversed(checks) if check.mistakes
            }
            for key, check in named.items():
                self._named.setdefault(key, Group(check)).entries.append(entry)
            if not named and not checks[0].follows_from:
                key = (checks[0].id, checks[0].signature)
                self._unnamed.setdefault(key, Group(checks[0])).entries.append(entry)


def report_html(recording: Recording, graded: Graded, summary: Summary) -> Iterator[bytes]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(points=points_text, feedback=feedback)
    template = environment.get_template("report.html.jinja")
    pieces = template.generate(recording=recording, graded=graded, summary=summary)
    return (piece.encode(errors="replace") for piece in pieces)
