"""submission_metadata.json, as far as a course policy needs it. Unknown keys are ignored."""

import contextlib
import math
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from gradeprop.errors import GradepropError

Moment = Annotated[datetime, msgspec.Meta(tz=True)]


class Dates(msgspec.Struct):
    due_date: Moment | None = None


class User(msgspec.Struct):
    assignment: Dates | None = None


class Earlier(msgspec.Struct):
    submission_time: Moment
    score: Any = None
    autograder_error: bool | None = False
    results: Any = None

    def last_results(self) -> dict[str, Any]:
        return self.results if isinstance(self.results, dict) else {}

    def extra_data(self) -> dict[str, Any]:
        extra = self.last_results().get("extra_data")
        return extra if isinstance(extra, dict) else {}

    def points(self) -> float:
        """Either score can be a number, a string, null or missing."""
        for score in (self.last_results().get("score"), self.score):
            with contextlib.suppress(TypeError, ValueError):
                if math.isfinite(number := float(score)):  # type: ignore[arg-type]
                    return number
        return 0.0


class Metadata(msgspec.Struct):
    created_at: Moment
    assignment: Dates | None = None
    users: list[User | None] | None = None
    previous_submissions: list[Earlier | None] | None = None

    def due_date(self) -> datetime | None:
        """With extensions. A group has its latest member's."""
        common = self.assignment.due_date if self.assignment else None
        users = filter(None, self.users or ())
        own = [(user.assignment and user.assignment.due_date) or common for user in users]
        return max(filter(None, own), default=common)

    def history(self) -> list[Earlier]:
        """Earlier runs that gave results, oldest first. Later ones cannot change a regrade."""
        earlier = [
            run
            for run in filter(None, self.previous_submissions or ())
            if run.submission_time < self.created_at and not run.autograder_error
        ]
        return sorted(earlier, key=lambda run: run.submission_time)


def read_metadata(path: Path) -> Metadata:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Metadata, strict=False)
    except (OSError, ValueError) as error:
        raise GradepropError(f"{path} cannot be read: {error}") from None
