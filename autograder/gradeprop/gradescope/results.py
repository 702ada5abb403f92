"""A report as results.json. gradescope-utils formats verdicts that are already final."""

import io
import json
import textwrap
import unittest
from collections.abc import Callable, Iterator
from typing import Any

from gradescope_utils.autograder_utils import decorators
from gradescope_utils.autograder_utils.json_test_runner import JSONTestRunner

from gradeprop.feedback.text import (
    CONTACT_STAFF,
    describe_written,
    evidence,
    explanation_text,
    feedback,
)
from gradeprop.gradescope.policy import PolicyOutcome, after_penalty, visibility_of
from gradeprop.model.config import Policy
from gradeprop.model.report import CheckResult, Report

_OUTPUT_BYTES = 700_000
_EXPLANATION_BYTES = 100_000
_NO_POLICY = PolicyOutcome()


class _Verdict(unittest.TestCase):
    def __init__(self, method: Callable[..., None], name: str = "") -> None:
        self.method, self._name = method, name
        super().__init__("method")

    def shortDescription(self) -> str:
        return self._name


def results_json(report: Report, policy: Policy, outcome: PolicyOutcome = _NO_POLICY) -> bytes:
    finished: dict[str, Any] = {}

    def finish(results: dict[str, Any]) -> None:
        for test, check in zip(results["tests"], report.checks, strict=True):
            text = "" if report.problem else feedback(check, reveal_hidden=False)
            test["output"] = _within(text, _OUTPUT_BYTES // len(report.checks))
            test["extra_data"] = {"id": check.id, "outcome": check.status}
            if check.is_bonus:  # So that the tests' maximums still add up to the total.
                test |= {
                    "max_score": 0,
                    "name": f"{test['name']} (a bonus of {check.max_points:g})",
                }
            if check.unsimulated:
                test["extra_data"]["unsimulated_cases"] = check.unsimulated
        if traces := dict.fromkeys(filter(None, (check.staff_trace for check in report.checks))):
            results["tests"].append(_for_staff("\n".join(traces)))
        finished.update(results | _summary(report, policy, outcome))
        results.clear()  # The runner's own encoder would take longer than all the rest.

    verdicts = [_verdict(check, report, policy) for check in report.checks]
    if policy.leaderboard:
        timed = (check for check in report.checks if check.figure is not None)
        verdicts += [_leaderboard_entry(check) for check in timed if check.leaderboard]
    runner = JSONTestRunner(
        io.StringIO(), buffer=False, visibility=policy.visibility, post_processor=finish
    )
    runner.run(unittest.TestSuite(verdicts))
    return json.dumps(finished).encode()


def hidden_details(report: Report) -> str:
    """For standard output, which students see after publication. A concealed test would do too,
    but Gradescope would then conceal the total."""
    return "".join(
        f"{check.number} {check.title}\n{feedback(check, reveal_hidden=True)}\n\n"
        for check in report.checks
        if check.hidden and check.status == "failed" and evidence(check)
    )


def _verdict(check: CheckResult, report: Report, policy: Policy) -> _Verdict:
    def method(set_score: Callable[[float], None]) -> None:
        set_score(round(check.points, 6))
        if check.status != "passed":
            raise AssertionError

    visibility = visibility_of(policy, is_hidden=check.hidden)
    described = decorators.visibility(visibility)(decorators.number(check.number)(method))
    tagged = decorators.tags(report.exercises[check.exercise])(described)
    # Any decorator above `partial_credit` would hide the score, and so give full marks.
    return _Verdict(decorators.partial_credit(round(check.max_points, 6))(tagged), check.title)


def _leaderboard_entry(check: CheckResult) -> _Verdict:
    def method(set_leaderboard_value: Callable[[float | None], None]) -> None:
        set_leaderboard_value(check.figure)

    order = "desc" if check.goal and check.goal.is_rising else "asc"
    return _Verdict(decorators.leaderboard(check.leaderboard, order)(method))


def _for_staff(trace: str) -> dict[str, Any]:
    return {
        "name": "Grader error (staff only)",
        "status": "failed",
        "visibility": "hidden",
        "output": _within(trace, 50_000),
    }


def _summary(report: Report, policy: Policy, outcome: PolicyOutcome) -> dict[str, Any]:
    is_free = report.has_grader_error or report.is_for_another
    not_run = sum(check.status == "not run" for check in report.ungraded)
    paragraphs = [
        CONTACT_STAFF if report.has_grader_error else "",
        f"The time ran out, so {not_run} of the checks were not run." if not_run else "",
        report.problem,
        *report.notes,
        *(_explanations(report) if policy.visibility == "visible" else ()),
        describe_written(report),
        *outcome.notes(is_free=is_free),
        f"Graded by build {report.build} of {report.assignment}.",
    ]
    never_shown = visibility_of(policy, is_hidden=True) == "hidden"
    return {
        "score": after_penalty(report.score, outcome.penalty_percent),
        "execution_time": report.seconds,
        "output": "\n\n".join(dict.fromkeys(filter(None, paragraphs))),
        # Gradescope's default is HTML, in which `<unk>` would vanish.
        "output_format": "text",
        "test_output_format": "text",
        "test_name_format": "text",
        "stdout_visibility": "hidden" if never_shown else "after_published",
        "extra_data": {
            "build": report.build,
            "grader_error": report.has_grader_error,
            **({"for_another_assignment": True} if report.is_for_another else {}),
            **outcome.handed_on(is_free=is_free),
            "penalty_percent": outcome.penalty_percent,
        },
    }


def _explanations(report: Report) -> Iterator[str]:
    """They are of public checks, and say nothing of what the exercise has scored in others."""
    for check in (check for check in report.checks if check.explanation):
        title = f"{check.number.partition('.')[0]} {report.exercises[check.exercise]}"
        text = _within(explanation_text(check), _EXPLANATION_BYTES // len(report.exercises))
        yield f"{title}\n{textwrap.indent(text, '  ')}"


def _within(text: str, max_bytes: int) -> str:
    """JSON spends up to twelve bytes on a character."""
    kept = text
    while 12 * len(kept) + 2 > max_bytes and len(json.dumps(kept)) > max_bytes:
        kept = kept[: len(kept) * 3 // 4]
    return text if kept == text else f"{kept}... (cut)"
