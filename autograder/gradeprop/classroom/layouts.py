"""How Canvas, Moodle, Blackboard and GitHub Classroom name what they hand to a TA."""

import os
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple, NoReturn

from gradeprop.classroom.origin import Layout, Origin
from gradeprop.errors import GradepropError, some_of
from gradeprop.judge.uploads import Listing


class Item(NamedTuple):
    """A file or folder at the top of a download."""

    list_files: Callable[[], Listing]
    is_folder: bool
    is_clone: bool = False
    # None inside a zip.
    path: Path | None = None


class Found(NamedTuple):
    """One student's upload."""

    label: str
    origin: Origin
    list_files: Callable[[], Listing]


Items = dict[str, Item]
_Parsed = list[re.Match[str]]

MOODLE = re.compile(
    r"(?P<label>(?P<name>.*?)(?:_(?P<id>\d+))?)_assignsubmission_(?P<plugin>[a-z]+)_?(?P<file>.*)"
)
_BLACKBOARD = re.compile(
    r"(?P<head>.+?_.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:\.txt|_(?P<file>.+))"
)
# With anonymous grading there is no name. A text or a link has no file's ID.
_CANVAS = re.compile(
    r"(?P<start>(?:(?=(?:LATE_)?anon_)|(?P<name>.*?)_)(?P<late>LATE_|late_)?"
    r"(?P<id>anon_[^\W_]{5}|\d+)_(?:(?P<file_id>\d+)_|(?=(?:text|link)\.html$)))(?P<file>.+)"
)
_PATTERNS: dict[Layout, re.Pattern[str]] = {
    "moodle": MOODLE,
    "blackboard": _BLACKBOARD,
    "canvas": _CANVAS,
}
_CODE = (".py", ".ipynb", ".py.txt", ".ipynb.json", ".ipynb.txt")
_MAX_TEXT_BYTES = 2**20


def refuse(reason: str) -> NoReturn:
    raise GradepropError(
        f"the download's layout is unclear: {reason}. "
        "If each file or folder in it is one student's, pass --layout folders"
    )


def lms_that_named(names: Iterable[str]) -> Layout | None:
    """The one whose pattern most of them have, if any has one."""
    first = (next((lms for lms, p in _PATTERNS.items() if p.fullmatch(n)), None) for n in names)
    return next((lms for lms, _ in Counter(filter(None, first)).most_common(1)), None)


def read_lms(layout: Layout, items: Items, *, is_certain: bool) -> list[Found]:
    parsed = {name: _PATTERNS[layout].fullmatch(name) for name in sorted(items)}
    may_be_folders = layout == "moodle"
    if strays := [n for n in parsed if not parsed[n] or items[n].is_folder > may_be_folders]:
        refuse(f"{layout.title()} did not put {some_of(strays)} there; move that out")
    matches = [match for match in parsed.values() if match]
    if layout == "canvas":
        return [*_canvas(matches, items, is_certain=is_certain)]
    return [*(_moodle if layout == "moodle" else _blackboard)(matches, items)]


def _grouped(matches: _Parsed, key: str) -> dict[str, _Parsed]:
    groups = defaultdict(list)
    for match in matches:
        groups[match[key]].append(match)
    return groups


def _renamed(items: Items, names: dict[str, str]) -> Listing:
    """Files of the download, by the names that the student gave them."""
    return {
        PurePosixPath(original): entry
        for name, original in names.items()
        for entry in items[name].list_files().values()
        if original.strip(".")
    }


def _text_of(listing: Listing) -> str:
    small = (entry for entry in listing.values() if entry.size <= _MAX_TEXT_BYTES)
    return "\n".join(entry.read().decode(errors="replace") for entry in small)


# What Canvas adds to a name that the student has used before, in any assignment.
_RENAMING = r"-(?:\d\d?|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_ENDING = r"(?=(?:\.[A-Za-z]\w*)*$)"


def _canvas(matches: _Parsed, items: Items, *, is_certain: bool) -> Iterator[Found]:
    for id, own in _grouped(matches, "id").items():
        # Other names, such as hw_1_12345_tally.py, fit the pattern by chance.
        if len(_grouped(own, "name")) > 1:
            refuse(f"as Canvas's, {some_of(m[0] for m in own)} would all be user {id}'s")
        if len(_grouped(own, "file")) < len(own) and not is_certain:
            refuse(
                f"as Canvas's, {some_of(m[0] for m in own)} would all be user {id}'s, and have "
                "the same name. If they are, pass --layout canvas, and the latest counts"
            )
        files = sorted((m for m in own if m["file_id"]), key=lambda m: int(m["file_id"]))
        code = {
            m[0]: re.sub(f"(?:{_RENAMING})+{_ENDING}", "", m["file"])
            for m in files
            if m["file"].lower().endswith(_CODE)
        }
        data = {m[0]: m["file"] for m in files if m[0] not in code}
        twice = [name for name, count in Counter(code.values()).items() if count > 1]
        carrier = min(files, key=lambda m: m[0] not in code, default=None)
        origin = Origin(
            "canvas",
            id,
            own[0]["name"] or id,
            is_marked_late=any(match["late"] for match in own),
            feedback_file=f"{carrier['start']}feedback.txt" if carrier else "",
            remark=f"the latest copy of {some_of(twice)} was graded" if twice else "",
        )
        label = "_".join(filter(None, [own[0]["name"], id]))
        yield Found(label, origin, partial(_list_canvas, items, code, data))


def _list_canvas(items: Items, code: dict[str, str], data: dict[str, str]) -> Listing:
    """A module cannot be named helper-1.py, but data can be named fold-1.csv."""
    listing = _renamed(items, code)
    plain = {name: re.sub(_RENAMING + _ENDING, "", file, count=1) for name, file in data.items()}
    counts, text = Counter(plain.values()), _text_of(listing) if plain != data else ""
    restored = {n: plain[n] for n in data if counts[plain[n]] == 1 and data[n] not in text}
    return listing | _renamed(items, data | restored)


def _moodle(matches: _Parsed, items: Items) -> Iterator[Found]:
    for label, own in _grouped(matches, "label").items():
        origin = Origin(
            "moodle",
            own[0]["id"] or label,
            own[0]["name"],
            feedback_file=f"{label}_assignsubmission_file_/feedback.txt",
        )
        yield Found(label, origin, partial(_list_moodle, items, own))


def _list_moodle(items: Items, own: _Parsed) -> Listing:
    listing: Listing = {}
    for match in (match for match in own if match["plugin"] == "file"):
        item = items[match[0]]
        # Unless "Download submissions in folders" is on, the file's name follows the folder's.
        is_whole = item.is_folder or not match["file"]
        listing |= item.list_files() if is_whole else _renamed(items, {match[0]: match["file"]})
    return listing


# A receipt is in the course's language, so these go by its form and not by its words.
_RECEIPT_STUDENT = re.compile(r".*?[:：] *(?P<name>.*?) *\((?P<username>[^()\n]+)\)[ \r]*\n")
_RECEIPT_FILE = re.compile(r"(?m)^\t[^:：\n]+[:：] *+([^/\\\n]+?)\r?\n\t[^:：\n]+[:：] *+(.+?)\r?$")


def _blackboard(matches: _Parsed, items: Items) -> Iterator[Found]:
    receipts = {
        (m["head"], m["time"]): _text_of(items[m[0]].list_files()) for m in matches if not m["file"]
    }
    named = {head: _RECEIPT_STUDENT.match(text[:300]) for (head, _), text in receipts.items()}
    by_student = _grouped(matches, "head")
    title = _blackboard_title([*by_student], named)
    for head, own in by_student.items():
        attempts, username = _grouped(own, "time"), head.removeprefix(f"{title}_")
        # A later attempt that brings only the write-up does not withdraw the code.
        with_code = [m["time"] for m in own if (m["file"] or "").lower().endswith((*_CODE, ".zip"))]
        time = max(with_code or attempts)
        originals = {b: a for a, b in _RECEIPT_FILE.findall(receipts.get((head, time), ""))}
        files = {m[0]: originals.get(m[0]) or m["file"] for m in attempts[time] if m["file"]}
        try:
            submitted = datetime.strptime(time, "%Y-%m-%d-%H-%M-%S")
        except ValueError:
            refuse(f"as Blackboard's, {own[0][0]} has no real time in its name")
        which = f"attempt {sorted(attempts).index(time) + 1} of {len(attempts)} was graded"
        name = (student := named.get(head)) and student["name"]
        origin = Origin(
            "blackboard", username, name or username, submitted, remark=which * (len(attempts) > 1)
        )
        yield Found(username, origin, partial(_renamed, items, files))


def _blackboard_title(heads: list[str], named: dict[str, re.Match[str] | None]) -> str:
    """Each head is TITLE_USERNAME, and both of those can have underscores."""
    titles = {
        head.removesuffix(f"_{student['username']}")
        for head, student in named.items()
        if student and head.endswith(f"_{student['username']}")
    } or {head.partition("_")[0] for head in heads if head.count("_") == 1}
    if not titles:
        refuse("without Blackboard's .txt receipts, the title cannot be told from the usernames")
    title = min(titles)
    if others := [*(titles - {title})] or [h for h in heads if not h.startswith(f"{title}_")]:
        refuse(f"it has Blackboard's files for {title} and for {some_of(sorted(others))}")
    return title


def read_clones(items: Items, folder: str, *, with_times: bool) -> list[Found]:
    """GitHub Classroom puts ASSIGNMENT-USERNAME into a folder named ASSIGNMENT-submissions."""
    if strays := [name for name in sorted(items) if not items[name].is_clone]:
        refuse(f"{some_of(strays)} is among git clones, and is not one; move that out")
    first, last = min(items), max(items)
    prefix = folder.removesuffix("submissions")
    if not (
        folder.endswith("-submissions") and first.startswith(prefix) and last.startswith(prefix)
    ):
        starts = (first[: hyphen.end()] for hyphen in re.finditer("-", first) if first != last)
        prefix = max(filter(last.startswith, starts), default="")
    found = []
    for name, item in sorted(items.items()):
        time = _last_commit(item.path) if with_times and item.path else None
        found.append(
            Found(name, Origin("git", name, name.removeprefix(prefix), time), item.list_files)
        )
    return found


def _last_commit(clone: Path) -> datetime | None:
    """Of those that changed more than Markdown, as feedback and Classroom's own commits do."""
    paths = [".", ":!*.md", ":!.github"]
    # If a student's upload brought the .git folder, its settings must not make git fetch.
    done = subprocess.run(
        ["git", "--git-dir=.git", "rev-list", "--timestamp", "-1", "HEAD", "--", *paths],
        cwd=clone,
        env=os.environ | {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    seconds = re.match(rb"\d{1,10} ", done.stdout)
    return datetime.fromtimestamp(int(seconds[0]), UTC) if seconds else None
