"""submission_metadata.json, as far as a course policy needs it. Unknown keys are ignored."""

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
    score: float | None = None
    autograder_error: bool | None = False
    results: dict[str, Any] | None = None


class Metadata(msgspec.Struct):
    created_at: Moment
    assignment: Dates | None = None
    users: list[User] = []
    previous_submissions: list[Earlier] = []

    def due_date(self) -> datetime | None:
        """With extensions. A group has its latest member's."""
        common = self.assignment.due_date if self.assignment else None
        own = [(user.assignment and user.assignment.due_date) or common for user in self.users]
        return max(filter(None, own), default=common)

    def history(self) -> list[Earlier]:
        """Earlier runs that gave results, oldest first. Later ones cannot change a regrade."""
        earlier = [
            run
            for run in self.previous_submissions
            if run.submission_time < self.created_at and not run.autograder_error
        ]
        return sorted(earlier, key=lambda run: run.submission_time)


def read_metadata(path: Path) -> Metadata:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Metadata, strict=False)
    except (OSError, ValueError) as error:
        raise GradepropError(f"{path} cannot be read: {error}") from None
