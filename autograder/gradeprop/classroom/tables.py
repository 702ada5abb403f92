"""CSV files, as spreadsheets and LMSs save them, and as spreadsheets open them."""

import contextlib
import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gradeprop.errors import AuthoringError

MAX_MEGABYTES = 20
_MAX_ROWS_ABOVE_THE_HEADER = 20
_MAX_HEADER_CHARACTERS = 50_000
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SAVE_AS = 'save it as "CSV UTF-8"'
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


class Row(NamedTuple):
    # The file and the line.
    where: str
    # By the `plain` name of each column. A row that is too short has empty cells.
    cells: dict[str, str]


class Table(NamedTuple):
    path: Path
    # From each column's `plain` name to its own spelling.
    headings: dict[str, str]
    rows: list[Row]


def plain(text: str) -> str:
    """Only its letters and digits, so that "E-mail address" is "Email Address"."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(c for c in folded if unicodedata.category(c)[0] in "LMN")


def read_table(path: Path, is_known: Callable[[str], bool], needs: str) -> Table:
    """The header is the row with most known columns. `needs` says which those are."""
    lines = io.StringIO(_text_of(path), newline="").readlines()
    csv.field_size_limit(MAX_MEGABYTES << 20)  # Moodle's worksheet holds whole essays.
    known, start, separator = 0, 0, ""
    for index, line in enumerate(lines[:_MAX_ROWS_ABOVE_THE_HEADER]):
        for tried in ",;\t":
            cells = next(csv.reader([line[:_MAX_HEADER_CHARACTERS]], delimiter=tried))
            if (count := sum(is_known(plain(cell)) for cell in cells)) > known:
                known, start, separator = count, index, tried
    if not known:
        raise AuthoringError(path, f"no header was found; it needs {needs}")
    (place, header), *records = _records(path, lines, start, separator)
    names = [plain(heading) for heading in header]
    for name in (name for name in names if is_known(name) and names.count(name) > 1):
        raise AuthoringError(place, f"two columns are named {header[names.index(name)]!r}")
    rows = []
    for where, cells in records:
        if len(cells) > len(header):
            raise AuthoringError(
                where,
                f"this row has {len(cells)} cells, and the header {len(header)}. "
                f"Put quotes around a name or a number that has a {separator!r} in it",
            )
        rows.append(Row(where, dict.fromkeys(names, "") | dict(zip(names, cells))))
    return Table(path, {name: heading for name, heading in zip(names, header) if name}, rows)


def _text_of(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read((MAX_MEGABYTES << 20) + 1)
    if len(content) > MAX_MEGABYTES << 20:
        raise AuthoringError(path, f"a table may have {MAX_MEGABYTES} MB at most")
    if content.startswith(_WORKBOOKS):
        raise AuthoringError(path, f"this is a workbook; {_SAVE_AS}")
    try:
        # It tells UTF-8 from UTF-16, which Blackboard and Excel's "Unicode Text" write.
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise AuthoringError(
            f"{path}:{line}", f"the file is not UTF-8, and does not say what it is; {_SAVE_AS}"
        ) from None


def _records(
    path: Path, lines: list[str], start: int, separator: str
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if any(cells := [_as_typed(cell.strip()) for cell in cells]):
                yield f"{path}:{line}", cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise AuthoringError(f"{path}:{line}", f"a quote is out of place ({error})") from None


def _as_typed(cell: str) -> str:
    """Without the marks that keep a cell from being a number or a formula."""
    if guarded := re.fullmatch(r'="(.*)"', cell):
        return guarded[1]
    return cell[1:] if cell[:1] == "'" and (cell[1:].isdigit() or _is_formula(cell[1:])) else cell


def number(text: str) -> float | None:
    """With a decimal point or a decimal comma."""
    with contextlib.suppress(ValueError):
        return float(unicodedata.normalize("NFKC", text).replace(",", ".").replace("_", " "))
    return None


def as_text(cell: str) -> str:
    return f"'{cell}" if _is_formula(cell) else cell


def _is_formula(cell: str) -> bool:
    return cell.lstrip(" ").startswith(_FORMULA_STARTS)


def csv_bytes(rows: Iterable[Sequence[str]], *, quotes_all: bool = False) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL if quotes_all else csv.QUOTE_MINIMAL).writerows(rows)
    # Without the byte-order mark, Excel garbles every name that is not ASCII.
    return text.getvalue().encode("utf-8-sig", "replace")
