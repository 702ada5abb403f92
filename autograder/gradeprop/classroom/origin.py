"""What a download says of an upload, apart from its files."""

from datetime import datetime
from typing import Literal

import msgspec

Layout = Literal["gradescope", "canvas", "moodle", "blackboard", "git", "folders"]


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    # Earlier releases kept no origin. Their entries name their own students, as Gradescope's do.
    layout: Layout = "gradescope"
    # The same in every download: the LMS's ID or username, or else the file's or folder's name.
    account: str = ""
    # The student's, as the download spells it. For a clone, the GitHub username.
    name: str = ""
    # Without a time zone if the download gives none.
    submitted: datetime | None = None
    # All that Canvas says of the time.
    is_marked_late: bool = False
    # The name under which the LMS takes a feedback file back.
    feedback_file: str = ""
    remark: str = ""

    def encodable(self) -> "Origin":
        """A file's name can hold bytes that are no text."""
        texts = {k: v for k, v in msgspec.structs.asdict(self).items() if isinstance(v, str)}
        replaced = {key: text.encode(errors="replace").decode() for key, text in texts.items()}
        return msgspec.structs.replace(self, **replaced)
