"""`gradeprop update`: taking a corrected handout without touching the student's work."""

import ast
import difflib
import itertools
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import msgspec

from gradeprop.errors import GradepropError
from gradeprop.files import unzipped, write_atomically
from gradeprop.judge.uploads import ZIP_ERRORS
from gradeprop.model.manifest import FOLDER, MANIFEST_FILE, Manifest, fingerprint, read_manifest
from gradeprop.model.recording import RECORDING_FILE, decode_recording
from gradeprop.model.solution import modules_in
from gradeprop.recorder.changes import changes_between
from gradeprop.student.handout import is_edited
from gradeprop.student.location import is_issued


def update(folder: Path, archive: Path) -> list[str]:
    """Returns what to tell the student."""
    if not is_issued(folder):
        raise GradepropError(f"{folder} is a course's own folder, not an unzipped handout")
    old, (new, files) = read_manifest(folder), _read(archive)
    if new.name != old.name:
        raise GradepropError(f"{archive} is the handout for {new.name}, but this is {old.name}")
    if len(new.history) < len(old.history) and new.history == old.history[: len(new.history)]:
        raise GradepropError(
            f"{archive} is older than the handout that you have, so nothing was changed. "
            "Download the current one: a browser may have saved it under another name."
        )
    recording = f"{FOLDER}/{RECORDING_FILE}"
    before, stubs = modules_in(old.stubs, old.name), modules_in(new.stubs, new.name)
    lines: list[str] = []
    for name in (name for name in stubs if name in before):
        versions = before[name], stubs[name]
        lines += _changed_rules(*versions)
        lines += _diff(f"The code that is given in {name}", *map(_given_code, versions))
    lines += _changed_checks(folder / recording, files[recording])
    for name in new.files:
        lines += _take(folder, name, files[name], old)
    for name in old.files.keys() - new.files.keys():
        if not is_edited(folder / name, old.files[name]):
            (folder / name).unlink()
    for name in (name for name in stubs if stubs[name] != before.get(name)):
        lines.append(_take_stubs(folder, name, stubs[name], before.get(name, ""), len(stubs) > 1))
    # Last, so that an interrupted update can be run again.
    write_atomically(folder / MANIFEST_FILE, files[MANIFEST_FILE])
    if new.files["requirements.txt"] != old.files["requirements.txt"]:
        lines.append("Now run: pip install -r requirements.txt")
    verb = "was already at" if new.version == old.version else "is now at"
    return [*lines, f"The handout {verb} version {new.version}."]


def _read(archive: Path) -> tuple[Manifest, dict[str, bytes]]:
    content = archive.read_bytes()
    try:
        files = {name.partition("/")[2]: data for name, data in unzipped(content).items()}
        manifest = msgspec.json.decode(files[MANIFEST_FILE], type=Manifest)
        stubs = {n: fingerprint(files[n]) for n in modules_in(manifest.stubs, manifest.name)}
        for name, issued in (manifest.files | stubs).items():
            path = PurePosixPath(name.replace("\\", "/"))
            if path.is_absolute() or ".." in path.parts or fingerprint(files[name]) != issued:
                raise ValueError(name)
    except (*ZIP_ERRORS, KeyError):
        raise GradepropError(f"{archive} is not a whole handout.zip; download it again") from None
    return manifest, files


def _take(folder: Path, name: str, content: bytes, old: Manifest) -> Iterator[str]:
    path = folder / name
    if path.exists() and fingerprint(path.read_bytes()) == fingerprint(content):
        return
    is_internal = name.startswith(FOLDER)
    is_given_code = (
        name.endswith(".py") and not name.startswith(("test_", "strategies.")) and path.exists()
    )
    if is_given_code and fingerprint(content) != old.files.get(name):
        versions = (path.read_bytes(), content)
        yield from _diff(name, *(version.decode("utf-8-sig", "replace") for version in versions))
    if is_internal or not path.exists() or not is_edited(path, old.files.get(name, "")):
        write_atomically(path, content)
        yield from [] if is_internal else [f"Updated {name}."]
    elif fingerprint(content) != old.files.get(name):
        suffixes = itertools.chain([".new"], (f".new{n}" for n in itertools.count(2)))
        # Jupyter goes by the ending.
        stem, ending = (name[:-6], ".ipynb") if name.endswith(".ipynb") else (name, "")
        names = (stem + suffix + ending for suffix in suffixes)
        beside = next(other for other in names if not (folder / other).exists())
        write_atomically(folder / beside, content)
        yield f"You have changed {name}, so it is kept. The new one is {beside}."


def _take_stubs(folder: Path, name: str, new: str, old: str, is_one_of_several: bool) -> str:
    path = folder / name
    if is_one_of_several and not (path.exists() and is_edited(path, fingerprint(old.encode()))):
        write_atomically(path, new.encode())
        return f"Updated {name}, which you had not changed."
    write_atomically(folder / FOLDER / name, new.encode())
    return (
        f"{name} is as you left it. The new stubs are in {FOLDER}/{name}: "
        "copy any change to the given code from there."
    )


def _diff(subject: str, old: str, new: str) -> Iterator[str]:
    if lines := list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=2))[2:]:
        yield f"{subject} changed:"
        yield from (f"  {line[0]} {line[1:]}" if line[0] != "@" else "  ..." for line in lines)


def _given_code(stubs: str) -> str:
    """Without the docstrings, which are the rules."""
    lines = dict(enumerate(stubs.splitlines(), 1))
    for node in ast.walk(ast.parse(stubs)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            for number in range(node.lineno, (node.end_lineno or 0) + 1):
                lines.pop(number, None)
    return "\n".join(filter(str.strip, lines.values()))


def _changed_rules(old_stubs: str, new_stubs: str) -> Iterator[str]:
    old, new = dict(_rules(ast.parse(old_stubs), "")), dict(_rules(ast.parse(new_stubs), ""))
    for name in old | new:
        lines = difflib.ndiff(old.get(name, []), new.get(name, []))
        if changes := [f"  {line}" for line in lines if line[0] in "+-"]:
            yield from (f"The rules of {name or 'the whole file'} changed:", *changes)


def _rules(
    node: ast.Module | ast.ClassDef | ast.FunctionDef, name: str
) -> Iterator[tuple[str, list[str]]]:
    signature = [f"{name}({ast.unparse(node.args)})"] if isinstance(node, ast.FunctionDef) else []
    yield name, signature + (ast.get_docstring(node) or "").splitlines()
    for child in node.body:
        if isinstance(child, ast.ClassDef | ast.FunctionDef):
            yield from _rules(child, f"{name}.{child.name}".lstrip("."))


def _changed_checks(old_path: Path, new_content: bytes) -> list[str]:
    try:
        old, new = (
            decode_recording(content, old_path) for content in (old_path.read_bytes(), new_content)
        )
    except (OSError, GradepropError, msgspec.DecodeError):  # The update repairs that.
        return []
    titles = {check.id: f"{check.number} {check.title}" for check in (*old.checks, *new.checks)}
    return [
        f"Check changed ({how}): {titles[id]}" if id in titles else f"Changed in {id}: {how}"
        for id, how in changes_between(old, new).items()
    ]
