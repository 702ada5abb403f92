"""`metric=score`: one figure for all the cases, from labels that only the judge holds."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from gradeprop.errors import MisuseError
from gradeprop.kinds.judges_code import as_arrays, as_settings, load_function
from gradeprop.kinds.match import Declaring, Function, Match
from gradeprop.model import codec
from gradeprop.model.messages import Answer, Fault
from gradeprop.model.recording import Case
from gradeprop.model.report import Goal
from gradeprop.model.show import clipped

# The figure of a hidden check is shown, so it must be too short to carry that check's inputs.
_DIGITS = 4


class Metric(Match):
    """A case's `expected` has its labels, and the form and size of the reference's answer."""

    name = "metric"
    other_options = ("at_most", "at_least", "seconds")
    runs_in_worker = compares_values = False
    has_large_cases = has_labels = True

    @classmethod
    def declare(cls, declaring: Declaring) -> Any:
        options = declaring.options
        if "metric" not in options:
            raise MisuseError("`at_most`, `at_least` and `seconds` need `metric`")
        if others := options.keys() - {cls.name, *cls.other_options, "leaderboard"}:
            raise MisuseError(f"`metric` does not go with `{min(others)}`")
        if {"at_most", "at_least"} <= options.keys():
            raise MisuseError("give the tiers in `at_most` or in `at_least`, not in both")
        is_rising = "at_least" in options
        code = declaring.for_the_judge(options["metric"])
        tiers = _tiers(options.get("at_most", options.get("at_least", {})), is_rising)
        name = options.get("leaderboard") or code.name.replace("_", " ").strip().capitalize()
        return {
            "code": as_settings(code),
            "goal": msgspec.to_builtins(Goal(name, tiers, is_rising)),
            "column": options.get("leaderboard"),
            "seconds": float(options.get("seconds", 0)),
        }

    def labelled(self, labels: Any, answer: Answer) -> bytes:
        """The reference's own predictions are not kept."""
        form = _form_of(codec.decode(answer.value))
        return codec.encode_exactly({"labels": labels, "form": form, "size": len(answer.value)})

    def answer_size(self, case: Case) -> int:
        return codec.decode(case.expected)["size"]

    def seconds(self) -> float:
        return self.settings["metric"]["seconds"]

    def leaderboard(self) -> str | None:
        return self.settings["metric"]["column"]

    def goal(self) -> Goal | None:
        return msgspec.convert(self.settings["metric"]["goal"], Goal)

    def figure(self, cases: Sequence[Case], answers: Sequence[Answer]) -> float | Fault:
        """The mean of all the scores that the metric gives."""
        scores = []
        for case, answer in zip(cases, answers, strict=True):
            if answer.fault:
                return answer.fault
            expected = codec.decode(case.expected)
            try:
                actual = codec.decode_untrusted(answer.value)
                if (form := _form_of(actual)) != expected["form"]:
                    problem = f"should be {expected['form']}, but it is {clipped(form, 200)}"
                    return Fault("unscorable", f"The result {problem}.")
                with np.errstate(all="ignore"):
                    own = self._metric(as_arrays(actual), as_arrays(expected["labels"]))
                scores.append(np.asarray(own, float).ravel())
            except Exception as error:  # The build has scored the reference's answers with it.
                return Fault("unscorable", f"The result cannot be scored: {error!r}")
        with np.errstate(all="ignore"):
            figure = float(np.concatenate(scores).mean())
        if not math.isfinite(figure):
            return Fault("not_finite", "The figure is NaN or infinite.")
        return float(f"{figure:.{_DIGITS}g}")

    @cached_property
    def _metric(self) -> Function:
        return load_function(self.settings["metric"]["code"])


def _tiers(given: Any, is_rising: bool) -> list[tuple[float, float]]:
    """The easiest first, each with its share of the points."""
    pairs = sorted(given.items(), reverse=not is_rising) if isinstance(given, dict) else [(0, 0)]
    points = [0, *(earned for _, earned in pairs)]
    if not all(type(b) in (int, float) and a < b for a, b in zip(points, points[1:])):  # noqa: RUF007
        raise MisuseError("tiers map figures to points, and a better figure earns more")
    return [(float(figure), earned / points[-1]) for figure, earned in pairs]


def _form_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    if isinstance(value, dict):
        entries = sorted(f"{key!r}: {_form_of(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    return "a number" if isinstance(value, int | float) else f"a {type(value).__name__}"
