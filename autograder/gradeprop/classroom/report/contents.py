"""The data that the page's scripts show: an index of the class, and each submission's details."""

import base64
import gzip
import itertools
from collections.abc import Iterator
from typing import Any

import msgspec

from gradeprop.classroom.hint_command import hint_command
from gradeprop.classroom.kept import Entry
from gradeprop.classroom.listings import Listings
from gradeprop.classroom.marks import marks_of
from gradeprop.classroom.regrading import Graded
from gradeprop.classroom.report.losses import changes_since_export, losses_of, outcome_of
from gradeprop.classroom.report.summary import Group, Summary
from gradeprop.classroom.similarity import FEWEST_STATEMENTS, find_matches
from gradeprop.feedback.text import advice, describe_failure, evidence
from gradeprop.files import key_of
from gradeprop.model.recording import Recording
from gradeprop.model.report import CheckResult, Report, total
from gradeprop.model.show import clipped

Json = dict[str, Any]

# The page unpacks one block to show one student, so a larger class opens no slower.
_BLOCK_SIZE = 40
# The index has a letter for each check and for each exercise.
_LETTERS = {
    "passed": "p",
    "partly right": "s",
    "failed": "f",
    "blocked": "b",
    "not started": "n",
    "not graded": "u",
}


class Contents:
    """`blocks` reads one report at a time, and gathers what `index` then needs."""

    def __init__(self, recording: Recording, graded: Graded, summary: Summary) -> None:
        self._recording, self._graded, self._summary = recording, graded, summary
        self._listings = Listings(recording, graded.store)
        self._exercises = dict.fromkeys(check.exercise for check in recording.checks)
        self._rows: list[Json] = []
        # By submission, the lines of each of its forms; and a name that each form goes by.
        self._forms: dict[str, dict[str, int]] = {}
        self._names: dict[str, str] = {}

    def blocks(self) -> Iterator[str]:
        reports = self._graded.reports()
        for block in itertools.count():
            lines: dict[str, int] = {}  # Most are the handout's, so each is stored once.
            details = {}
            for entry, report in itertools.islice(reports, _BLOCK_SIZE):
                self._rows.append(self._row(entry, report) | {"block": block})
                details[entry.id] = self._details(entry, report, lines)
            if not details:
                return
            yield packed(msgspec.json.encode({"lines": [*lines], "details": [*details.items()]}))

    def index(self) -> Json:
        recording, summary = self._recording, self._summary
        config = recording.config
        return {
            "title": config.title,
            "build": recording.build,
            "outOf": config.autograded_total,
            "total": config.total,
            "mean": summary.mean,
            "median": summary.median,
            "letters": _LETTERS,
            "written": [
                {"title": config.exercises[name].title, "points": points}
                for name, points in config.written.items()
            ],
            "exercises": list(map(self._exercise, self._exercises)),
            "checks": [
                {
                    "id": check.id,
                    "title": f"{check.number} {check.title}",
                    "exercise": check.exercise,
                    "points": check.points,
                    "isHidden": check.hidden,
                    "functions": check.uses,
                    "unsimulated": summary.unsimulated[check.id],
                }
                for check in recording.checks
            ],
            "mistakes": [self._mistake(key, group) for key, group in summary.groups.items()],
            "matches": [
                {
                    "id": key_of(match.ids)[:10],
                    "members": match.ids,
                    "forms": sorted(match.forms),
                    "functions": sorted(self._names[form] for form in match.forms),
                    "lines": sum(self._forms[match.ids[0]][form] for form in match.forms),
                    "outOf": max(len(self._forms[id]) for id in match.ids),
                }
                for match in find_matches(self._forms)
            ],
            "fewestStatements": FEWEST_STATEMENTS,
            "submissions": self._rows,
            "absent": self._graded.absent,
        }

    def _exercise(self, name: str) -> Json:
        checks = [check for check in self._recording.checks if check.exercise == name]
        exercise = self._recording.config.exercises[name]
        return {
            "id": name,
            "title": f"{checks[0].number.partition('.')[0]} {exercise.title}",
            "points": total(check.points for check in checks),
            "isBonus": exercise.bonus,
        }

    def _mistake(self, key: str, group: Group) -> Json:
        check, explanation = group.example, group.example.explanation
        example = evidence(check)
        if explanation:
            call = clipped(explanation.finding.call, 2000)
            example = describe_failure(explanation.failure, check.kinds, "The input", call)
        edges = " and ".join(edge.name for edge in check.edges)
        said = [edges and f"Misses an edge: {edges}.", *advice(check)]
        said += [] if check.hidden else example.split("\n")[:1]
        is_stopped = check.failure and check.failure.stop
        can_learn = not (group.is_named or is_stopped or check.words)
        out = self._graded.store.folder.parent
        return {
            "id": key,
            "title": group.hint or next(filter(None, said), f"Wrong answers in {check.number}"),
            "isNamed": group.is_named,
            "check": check.id,
            "example": example,
            "code": group.code_at_fault,
            "shownBy": group.shown_by.id,
            "members": [*group.members.items()],
            "command": hint_command(self._recording.name, out, group.shown_by, check.exercise)
            if can_learn
            else "",
        }

    def _row(self, entry: Entry, report: Report) -> Json:
        marks = marks_of(entry, report, self._recording.config)
        letters = {check.id: _LETTERS[outcome_of(check, report)] for check in report.checks}
        exercises = [report.of_exercise(name) for name in self._exercises]
        outcomes = [_outcome_of_all(checks, report) for checks in exercises]
        row: Json = {
            "id": entry.id,
            "students": entry.students,
            "raw": _shown(marks.raw),
            "penalised": _shown(marks.penalised),
            "byHand": list(map(_shown, marks.by_hand.values())),
            "final": _shown(marks.final),
            "checks": "".join(letters.get(c.id, "u") for c in self._recording.checks),
            "exercises": "".join(map(_LETTERS.__getitem__, outcomes)),
            "points": [
                None if outcome == "not graded" else _shown(total(c.points for c in checks))
                for checks, outcome in zip(exercises, outcomes)
            ],
        }
        rare = {
            "daysLate": entry.days_late,
            "penalty": entry.penalty_percent,
            "hasNoTime": entry.has_no_time,
            "mismatch": entry.mismatch,
            "graderError": self._summary.grader_errors.get(entry.id),
            "problem": not report.ungraded and report.problem.partition("\n")[0],
            "earlierBuild": report.build != self._recording.build and report.build,
            "fall": entry.id in self._summary.falls
            and {
                "from": _shown(entry.earlier_score),
                "changes": list(changes_since_export(entry, report)),
            },
        }
        return row | {name: value for name, value in rare.items() if value}

    def _details(self, entry: Entry, report: Report, lines: dict[str, int]) -> Json:
        listings = self._listings.of(entry.report)
        functions = [f for listing in listings for f in listing.functions if f.form]
        self._forms[entry.id] = {f.form: f.size for f in functions}
        self._names |= {f.form: f.name for f in functions if f.form not in self._names}
        return {
            "outOf": _shown(report.max_score),
            "losses": losses_of(report),
            "notes": report.notes,
            "files": [
                {
                    "name": listing.name,
                    "lines": [lines.setdefault(line, len(lines)) for line in listing.lines],
                    "functions": listing.functions,
                    "isCut": listing.is_cut,
                }
                for listing in listings
            ],
        }


def packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()


def _outcome_of_all(checks: list[CheckResult], report: Report) -> str:
    outcomes = {outcome_of(check, report) for check in checks}
    if not outcomes or "not graded" in outcomes:
        return "not graded"
    if len(outcomes) == 1:
        return outcomes.pop()
    return "partly right" if any(check.points for check in checks) else "failed"


def _shown(points: float | None) -> float | None:
    """Rounded here, as the losses are: a browser rounds a half in another way."""
    return None if points is None else round(points, 2)
