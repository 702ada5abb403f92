"""Texts and labels from CSV, TSV and JSON Lines files, as people and spreadsheets save them."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from gradeprop.data.files import MAX_BYTES, decode
from gradeprop.errors import GradepropError

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES)

# The names that a column may have. The first wins over the others.
COLUMN_NAMES = {
    "text": ("text", "sentence", "review", "tweet", "comment", "content", "message", "document"),
    "label": ("label", "sentiment", "class", "category", "target", "polarity", "label_text"),
}
HEADER_WITHIN_ROWS = 30

# A row's line number in the file, and its cells.
Row = tuple[int, list[str]]


def read_texts(path: Path) -> list[str]:
    """The texts of a table, which needs no labels."""
    return [text for _, (text,) in _read(path, ["text"])]


def read_labelled(path: str | Path) -> tuple[list[str], list[str]]:
    """The texts and the labels of a CSV, TSV or JSON Lines file (UTF-8, 100 MB at most).

    Columns are found by name. Values lose their outer spaces, and rows with no text are left out.
    """
    path = Path(path).expanduser()
    rows = _read(path, ["text", "label"])
    spellings: dict[str, str] = {}
    for line, (_, label) in rows:
        if not label:
            raise _error(path, line, "this row has no label. Add one, or delete the row.")
        first = spellings.setdefault(label.casefold().removesuffix(".0"), label)
        if label != first:
            raise _error(
                path,
                line,
                f"the label {label!r} is spelled {first!r} further up. Use one spelling.",
            )
    return [text for _, (text, _) in rows], [label for _, (_, label) in rows]


def _read(path: Path, columns: Sequence[str]) -> list[Row]:
    reader = _json_rows if path.suffix.lower() in JSON_SUFFIXES else _delimited_rows
    rows = [(line, cells) for line, cells in reader(path, decode(path), columns) if cells[0]]
    if not rows:
        raise GradepropError(f"{path} has no row with a text in it. Name a file that has.")
    last_line, (last_text, *_) = rows[-1]
    if last_text.casefold().rstrip(":") in ("total", "grand total"):
        raise _error(path, last_line, "this looks like a row of totals. Delete it.")
    return rows


def _json_rows(path: Path, content: str, columns: Sequence[str]) -> Iterator[Row]:
    # Not splitlines(), which also splits at separators that a JSON string may hold.
    for line, source in enumerate(content.split("\n"), start=1):
        if not source.strip():
            continue
        record = None
        with suppress(ValueError, RecursionError):
            record = json.loads(source)
        if not isinstance(record, dict):
            example = '{"text": "a fine film", "label": "positive"}'
            raise _error(path, line, f"each line must be one JSON object, such as {example}.")
        items = list(record.items())
        chosen = [items[_position(path, line, list(record), column)] for column in columns]
        yield line, [_json_cell(path, line, key, value) for key, value in chosen]


def _json_cell(path: Path, line: int, key: str, value: object) -> str:
    if isinstance(value, list | dict):
        raise _error(path, line, f"{key!r} holds several values. Give one string or number.")
    if value is None or value != value:  # Python writes a missing number as NaN.
        return ""
    cell = str(value).strip()
    try:
        cell.encode()
    except UnicodeEncodeError:
        raise _error(path, line, f"{key!r} holds half of a \\u pair. Delete it.") from None
    return cell


def _delimited_rows(path: Path, content: str, columns: Sequence[str]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    header_line, header, delimiter = _find_header(path, content)
    positions = [_position(path, header_line, header, column) for column in columns]
    for line, cells in _split(path, content, delimiter, header_line):
        if cells == header or not any(cells):  # Files joined end to end repeat their header.
            continue
        if any(cells[len(header) :]):
            raise _error(
                path,
                line,
                f"this row has {len(cells)} cells, but the header has {len(header)}. "
                f"Put double quotes round a text that contains {delimiter!r}.",
            )
        yield line, [cells[position] if position < len(cells) else "" for position in positions]


def _find_header(path: Path, content: str) -> tuple[int, list[str], str]:
    """The line, cells and delimiter of the first row that names the most of our columns."""
    delimiters = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    candidates = [
        (line, _cells(source, delimiter), delimiter)
        for line, source in enumerate(islice(io.StringIO(content), HEADER_WITHIN_ROWS), start=1)
        for delimiter in delimiters
    ]

    def columns_named(cells: list[str]) -> int:
        return sum(bool(_matches(cells, column)) for column in COLUMN_NAMES)

    # A row with no text column is data, even if it holds a word such as "class".
    headers = [candidate for candidate in candidates if _matches(candidate[1], "text")]
    if not headers:
        raise GradepropError(
            f"{path} has no header that names a text column ({', '.join(COLUMN_NAMES['text'])}). "
            "Start the file with a row such as: text,label"
        )
    return max(headers, key=lambda candidate: columns_named(candidate[1]))


def _cells(source: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([source], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _split(path: Path, content: str, delimiter: str, header_line: int) -> list[Row]:
    """The rows below the header."""
    lines = io.StringIO(content).readlines()[header_line:]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    line = header_line + 1
    try:
        for cells in reader:
            rows.append((line, [cell.strip() for cell in cells]))
            line = header_line + reader.line_num + 1
    except csv.Error:
        if delimiter != "\t":
            raise _error(
                path,
                line,
                "a quoted text does not end where its cell does. "
                'Close it, and write a quotation mark inside it as "".',
            ) from None
        # Spreadsheets quote their TSV, but in many data sets a quotation mark is plain text.
        return [
            (line, [cell.strip() for cell in source.split("\t")])
            for line, source in enumerate(lines, start=header_line + 1)
        ]
    for line, cells in rows:
        if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
            raise _error(
                path,
                line,
                "the quotation mark here may open one long text, or be part of a short one. "
                "Delete it, or save the table as CSV or JSON Lines.",
            )
    return rows


def _matches(header: Sequence[str], column: str) -> list[int]:
    known = {name + plural for name in COLUMN_NAMES[column] for plural in ("", "s")}
    names = [name.strip().lower().replace(" ", "_") for name in header]
    exact = [position for position, name in enumerate(names) if name == column]
    return exact or [position for position, name in enumerate(names) if name in known]


def _position(path: Path, line: int, header: Sequence[str], column: str) -> int:
    matches = _matches(header, column)
    if len(matches) == 1:
        return matches[0]
    if matches:
        rivals = " and ".join(repr(header[position]) for position in matches)
        problem = f"{rivals} could each be the {column}. Name only the right one {column!r}."
    else:
        problem = f"none of {list(header)} is a {column} column. Name the right one {column!r}."
    raise _error(path, line, problem)


def _error(path: Path, line: int, problem: str) -> GradepropError:
    return GradepropError(f"{path}, line {line}: {problem}")
