"""`speed=LIMIT`: a case's mean CPU time, in units of a workload timed on this machine, now."""

import statistics
import time
from typing import Any

from gradeprop.errors import MisuseError
from gradeprop.kinds.match import Declaring, Match

_REPEATS = 3


class Speed(Match):
    """Its settings are the limit, and the leaderboard's column."""

    name = "speed"
    other_options = ("leaderboard",)
    runs_in_worker = False
    is_timed = has_large_cases = True

    @classmethod
    def declare(cls, declaring: Declaring) -> Any:
        limit, column = declaring.options.get("speed"), declaring.options.get("leaderboard")
        if column and not (limit or "metric" in declaring.options):
            raise MisuseError("a leaderboard needs `speed` or `metric`")
        return [float(limit), column] if limit else None

    def unit_seconds(self) -> float:
        return statistics.median(_time_workload() for _ in range(_REPEATS))

    def figure_limit(self) -> float:
        return self.settings["speed"][0]

    def leaderboard(self) -> str | None:
        return self.settings["speed"][1]

    def describe_figure(self, figure: float) -> str:
        return f"Time: {figure:g} calibration units."


def _time_workload() -> float:
    started = time.thread_time()
    counts: dict[tuple[int, int], int] = {}
    state = 1
    for _ in range(100_000):
        previous, state = state, (state * 75 + 74) % 65537
        pair = previous % 61, state % 67
        counts[pair] = counts.get(pair, 0) + 1
    # Some systems count CPU time in steps as long as the whole workload.
    return max(time.thread_time() - started, 0.005)
