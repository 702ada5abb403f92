"""Finding a solution of several modules, in an upload that may have lost its folders."""

import re
from pathlib import PurePosixPath

from gradeprop.errors import SubmissionError
from gradeprop.judge.uploads import MAX_SOURCE_BYTES, Listing
from gradeprop.model.manifest import fingerprint
from gradeprop.model.recording import Recording
from gradeprop.model.solution import files_of

# What a browser, an LMS or a file manager adds to the name of a second copy.
_COPY = r"( ?\(\d+\)|-\d+|( -)? copy( \d+)?)*"
_MAX_COPIES = 20


def is_copy_of(name: PurePosixPath, proper: str) -> bool:
    stem, suffix = map(re.escape, (PurePosixPath(proper).stem, PurePosixPath(proper).suffix))
    return bool(re.fullmatch(rf"(?i){stem}{_COPY}{suffix}(\.txt)?", name.name))


def find_package(listing: Listing, recording: Recording) -> tuple[Listing, list[str]] | None:
    """The files under their proper paths, and notes. None if no module of it was worked in."""
    stubs = {
        PurePosixPath(n): data for n, data in files_of(recording.stubs, recording.name).items()
    }
    copies = {
        part: [name for name in listing if is_copy_of(name, part.name)][:_MAX_COPIES]
        for part in stubs
    }

    def is_worked_in(name: PurePosixPath, part: PurePosixPath) -> bool:
        entry = listing[name]
        return entry.size > MAX_SOURCE_BYTES or fingerprint(entry.read()) != fingerprint(
            stubs[part]
        )

    worked = {part: [n for n in names if is_worked_in(n, part)] for part, names in copies.items()}
    telling = [p for p in stubs if p.name not in ("__init__.py", f"{recording.name}.py")]
    found = [(name, part) for part in telling for name in worked[part]]
    has_only_stubs = not found and all(
        name.suffix != ".py" or not _is_named(name, recording.name) for name in listing
    )
    found = found or [(n, part) for part in telling for n in copies[part] if has_only_stubs]
    if not found:
        return None
    roots = {_root_of(name, part) for name, part in found}
    root = _shallowest(roots)
    files = {n.relative_to(root): entry for n, entry in listing.items() if root in n.parents}
    notes, single = [], PurePosixPath(f"{recording.name}.py")
    if single not in stubs and single in files:
        del files[single]
        notes.append(f"{root / single} was not graded: the package {recording.name} was.")
    for part in stubs:
        is_telling = part.name != "__init__.py"
        # A file in its proper place counts, unless only another copy was worked in.
        others = [n for n in worked[part] if is_telling and n not in (root / p for p in stubs)]
        if others and root / part not in worked[part]:
            near = [name for name in others if root in name.parents]
            files[part] = listing[chosen := _shallowest(set(near or others))]
            notes.append(f"Graded {chosen} as {part}.")
            _bring_neighbours(files, listing, chosen, part)
        elif part not in files and is_telling and not copies[part]:
            notes.append(f"{part} is missing from the upload, so the handout's was used.")
    return files, notes


def _is_named(name: PurePosixPath, assignment: str) -> bool:
    return assignment.lower() in name.name.lower() and not name.name.startswith("test_")


def _root_of(name: PurePosixPath, part: PurePosixPath) -> PurePosixPath:
    is_in_place = name.with_name(part.name).parts[-len(part.parts) :] == part.parts
    return name.parents[len(part.parts) - 1] if is_in_place else name.parent


def _shallowest(names: set[PurePosixPath]) -> PurePosixPath:
    depth = min(len(name.parts) for name in names)
    first, *rivals = sorted(name for name in names if len(name.parts) == depth)
    if rivals:
        listed = ", ".join(map(str, [first, *rivals[:10]]))
        raise SubmissionError(f"Several copies of your work are here: {listed}. Upload just one.")
    return first


def _bring_neighbours(
    files: Listing, listing: Listing, name: PurePosixPath, part: PurePosixPath
) -> None:
    """A helper that lay beside a module must still do so."""
    for other, entry in listing.items():
        if other.parent == name.parent and other.suffix == ".py" and other != name:
            files.setdefault(part.parent / other.name, entry)
