"""Keeping solutions, staff files and grades out of what students get."""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from gradeprop.errors import AuthoringError, Problems, SubmissionError, some_of
from gradeprop.files import unzipped
from gradeprop.judge.solution_file import VERSION_FILE
from gradeprop.model.config import covers, line_of, read_config
from gradeprop.model.trees import leaves
from gradeprop.notebooks.reading import cells_of_notebook, looks_like_notebook
from gradeprop.recorder.course import Assignment, assignments_of, files_in
from gradeprop.recorder.reference import MARKER, require_no_foreign_markers
from gradeprop.staff.requirements import engine_wheel

_LEFT_BY_AN_EDITOR = re.compile(r"(~|\.(bak|orig|rej|old|swp|tmp)|#)$")
_LEFT_BY_GRADING = re.compile(
    rf"(^|/)(grades\.csv|report\.html|results\.json|results/[^/]*\.json|submission_\d+/.*"
    rf"|submission_metadata\.\w+|{VERSION_FILE}|reproduce_\w+\.py|[^/]*-submission[^/]*\.zip"
    r"|(solution|autograder|[^/]*export[^/]*)\.zip)$"
)


def named_files(assignment: Assignment) -> dict[str, bytes]:
    """The handout's own files. Raises if assignments/NAME holds any other."""
    config = read_config(assignment.config_file, Problems())  # `build` reports its faults.
    files, patterns, problems = assignment.public_files(), config.handout, Problems()
    where = line_of(assignment.config_file, "handout")
    checks = (assignment.public_checks_file, assignment.strategies_file, assignment.config_file)
    always = ["README.md", "requirements.txt", *(path.name for path in checks)]
    # A folder or a pattern must not sweep these in.
    private = [
        name
        for name in files
        if name not in patterns
        and (_LEFT_BY_AN_EDITOR.search(name) or _LEFT_BY_GRADING.search(name))
    ]
    stray = [n for n in files if n not in (*always, *private) and not config.hands_out(n)]
    if private:
        problems.add(
            assignment.public_folder,
            f"students get this folder, and {some_of(private)} may hold solutions, hidden checks "
            "or grades; move that out",
        )
    if stray:
        line = json.dumps([*patterns, *stray], ensure_ascii=False)
        problems.add(
            where,
            f"a handout holds only the files that are named here, and not {some_of(stray)}. Move "
            f"out what students must not see. For the rest, put this above the first [table]:\n"
            f"handout = {line}",
        )
    for pattern in patterns:
        if not any(covers(pattern, name) for name in (*files, *assignment.parts())):
            problems.add(where, f"the handout is to hold {pattern!r}, which is not there")
    for name, content in files.items():
        if name.lower().endswith((".py", ".ipynb", ".md", ".qmd", ".rmd", ".tex")):
            lines = enumerate(content.decode(errors="replace").split("\n"), 1)
            with problems.gathering():
                require_no_foreign_markers(
                    functools.partial("{}:{}".format, assignment.public_folder / name), lines
                )
    problems.raise_if_any()
    return files


# Shorter text, such as `return total / count`, turns up by chance.
MIN_CHARACTERS = 40

_BEGIN = re.compile(rb"(?im)^[ \t]*#+ *BEGIN[ _-]*SOLUTION")
_IMPORT = re.compile(rb"\s*(from \S+ )?import [\w, .]+\s*$")
_LONG_TEXT = re.compile(rb"[^\x00-\x1f]{%d,}" % MIN_CHARACTERS)
_CHECK = re.compile(rb"(?ms)^def test_\w+\(.*?\"\"\".*?\"\"\"")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_TELLING_LINE = 20
_FROM_GRADING = (VERSION_FILE, "submission_metadata.yml", "grades.csv")


def require_no_solutions(
    root: Path, zip_name: str, files: Mapping[str, bytes], *, is_public: bool = True
) -> None:
    """Other assignments may be unfinished, so their files are read as text and never parsed."""
    assignments = assignments_of(root)
    references = (pair for a in assignments for pair in _references(a))
    secrets = dict(pair for path, code in references for pair in _solution_texts(path, code))
    staff_files: dict[Path, set[bytes]] = {}
    staff_data: dict[bytes, Path] = {}
    if is_public:
        staff_data = dict(pair for a in assignments for pair in _staff_data(a))
        secrets |= dict(pair for a in assignments for pair in _hidden_checks(a))
        staff_files = dict(pair for a in assignments for pair in _staff_files(a))
    for name, content in _with_nested(files):
        if name.endswith((".pyc", ".pyo")) or _BEGIN.search(content):
            problem = f"it has solution markers or bytecode, so {zip_name} may not hold it"
            raise AuthoringError(name, problem)
        if name not in files and PurePosixPath(name).name in _FROM_GRADING:
            raise AuthoringError(name, f"this is students' work, so {zip_name} may not hold it")
        if original := staff_data.get(content):
            raise AuthoringError(original, f"a copy of this would be in {zip_name}, as {name}")
        squeezed = _squeezed(content)
        text = b"\0".join(_LONG_TEXT.findall(squeezed))
        for secret, where in secrets.items():
            if secret in text:
                raise AuthoringError(where, f"this solution text would be in {zip_name}, in {name}")
        own_lines = set(_lines(content) if staff_files else ())
        for original, lines in staff_files.items():
            if 2 * len(lines & own_lines) > len(lines):
                raise AuthoringError(original, f"a copy of this would be in {zip_name}, as {name}")


def _references(assignment: Assignment) -> Iterator[tuple[str, bytes]]:
    """Of a notebook every cell, whether or not it is a part of the reference."""
    if notebook := assignment.reference_notebook:
        with contextlib.suppress(SubmissionError):  # Its own build says what is wrong.
            cells = cells_of_notebook(notebook.read_bytes(), notebook.name)
            # Together too, since a marked block may go on in the next cell.
            yield f"{notebook}: its code, line", "\n".join(cell.text for cell in cells).encode()
            yield from ((f"{notebook}:cell {cell.label}", cell.text.encode()) for cell in cells)
    for name in assignment.parts():
        yield str(assignment.staff_folder / name), _read(assignment.staff_folder / name)


def _solution_texts(path: str, code: bytes) -> Iterator[tuple[bytes, str]]:
    """From each marked line, the shortest run of lines that is long enough to be no accident."""
    raw = code.split(b"\n")
    lines, is_inside, is_marked = list(map(_squeezed, raw)), False, []
    for index, line in enumerate(raw):
        if marker := MARKER.search(line.decode(errors="replace")):
            is_inside, lines[index] = marker[1].upper() == "BEGIN", b""
        is_marked.append(is_inside and not marker)
        if is_inside and _IMPORT.match(line):  # Any file may import the same.
            lines[index] = b""
    public = b"".join(line for line, marked in zip(lines, is_marked) if not marked)
    for marked, group in itertools.groupby(range(len(lines)), is_marked.__getitem__):
        block = list(group) if marked else []
        runs = {start: _long_enough(lines[start : block[-1] + 1]) for start in block}
        # A short solution is known by the text that leads up to it.
        if any(lines[start] for start in block) and not runs[block[0]]:
            runs[block[0]] = b"".join(lines[: block[-1] + 1])[-MIN_CHARACTERS:]
        for start, run in runs.items():
            if len(run) >= MIN_CHARACTERS and run not in public:
                yield run, f"{path}:{start + 1}"


def _hidden_checks(assignment: Assignment) -> Iterator[tuple[bytes, str]]:
    """Each by its first lines, through its rule."""
    source = _read(assignment.hidden_checks_file)
    for check in _CHECK.finditer(source):
        line = source.count(b"\n", 0, check.start()) + 1
        yield _squeezed(check[0]), f"{assignment.hidden_checks_file}:{line}"


def _staff_files(assignment: Assignment) -> Iterator[tuple[Path, set[bytes]]]:
    """Each with the lines that it does not share with what students get anyway."""
    reference = [code for _, code in _references(assignment)]
    checks = map(_read, (assignment.public_checks_file, assignment.strategies_file))
    public = {line for content in (*reference, *checks) for line in _lines(content)}
    for path in (path for path in _staff_only(assignment) if path.suffix == ".py"):
        lines = (line for line in _lines(_read(path)) if len(line) >= _TELLING_LINE)
        yield path, {line for line in lines if not line.startswith((b"from", b"import"))} - public
    yield assignment.seed_file, set(_lines(_read(assignment.seed_file))) - {b""}


def _staff_data(assignment: Assignment) -> Iterator[tuple[bytes, Path]]:
    for path in (path for path in _staff_only(assignment) if path.suffix != ".py"):
        # A found input can be tiny, but no other file is the same by chance.
        if len(content := _read(path)) >= MIN_CHARACTERS or (
            content and path.parent == assignment.found_folder
        ):
            yield content, path


def _staff_only(assignment: Assignment) -> Iterator[Path]:
    """A file that the handout has under the same name is the handout's."""
    parts = assignment.parts()
    for name, path in files_in(assignment.staff_folder).items():
        is_generated = path.parent == assignment.drawn_folder or path == assignment.history_file
        is_own = path in (assignment.hidden_checks_file, assignment.mistakes_file)
        is_own |= name.startswith("solutions/") or path == assignment.reference_notebook
        is_shared = name in parts or (assignment.public_folder / name).exists()
        if is_own or not (is_generated or is_shared):
            yield path


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _lines(content: bytes) -> Iterator[bytes]:
    """Also those of a notebook, where each is a string."""
    lines = content.replace(b'\\"', b'"').splitlines()
    return (_squeezed(line).strip(b'",') for line in lines)


def _long_enough(lines: list[bytes]) -> bytes:
    return next((run for run in itertools.accumulate(lines) if len(run) >= MIN_CHARACTERS), b"")


def _with_nested(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    for name, content in files.items():
        if content == engine_wheel()[1]:  # It holds nothing of the course's.
            continue
        if content.startswith(b"PK\x03\x04"):
            yield from _with_nested({f"{name}/{k}": v for k, v in unzipped(content).items()})
        else:
            yield name, content
            if looks_like_notebook(content):
                yield name, _text_in_notebook(content)


def _text_in_notebook(content: bytes) -> bytes:
    """Its cells and their outputs, as they read. JSON cuts them into lines, and escapes quotes."""
    with contextlib.suppress(ValueError):
        strings = (leaf for _, leaf in leaves(json.loads(content)) if isinstance(leaf, str))
        text = "\n".join(string.removesuffix("\n") for string in strings)
        return _COLOUR.sub("", text).encode(errors="replace")
    return b""


def _squeezed(content: bytes) -> bytes:
    """Without white space, even where it is escaped, as in a notebook."""
    plain = content.replace(b"\\n", b"").replace(b"\\r", b"").replace(b"\\t", b"")
    return plain.translate(None, b" \t\n\r\f\v")
