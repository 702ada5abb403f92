"""Where a course keeps its files."""

import contextlib
import os
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gradeprop.errors import AuthoringError, AuthoringErrors, GradepropError, SubmissionError
from gradeprop.files import as_source, read_source
from gradeprop.model.config import Config, read_config
from gradeprop.model.solution import (
    Files,
    code_in,
    files_of,
    joined,
    named_by,
    past_the_limit,
    top_name,
)
from gradeprop.notebooks.reference import Converted, converted
from gradeprop.recorder.parts import find_parts
from gradeprop.recorder.reference import MARKER, Reference

_NOT_FOR_GRADING = ("README.md", "requirements.txt", "assignment.toml", "experiment.py")
_NOT_STAFF_FILES = ("solutions", "drawn", "found", "learned")
_USES_STRATEGIES = re.compile(rb"(?m)^\s*(from|import) strategies\b")
_CLUTTER = ("__pycache__", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Assignment:
    root: Path
    name: str

    @property
    def public_folder(self) -> Path:
        return self.root / "assignments" / self.name

    @property
    def staff_folder(self) -> Path:
        return self.root / "reference" / self.name

    @property
    def config_file(self) -> Path:
        return self.public_folder / "assignment.toml"

    @property
    def stubs_file(self) -> Path:
        return self.public_folder / f"{self.name}.py"

    @property
    def public_checks_file(self) -> Path:
        return self.public_folder / f"test_{self.name}.py"

    @property
    def strategies_file(self) -> Path:
        return self.public_folder / "strategies.py"

    @property
    def reference_file(self) -> Path:
        """For a package there is none, but its modules are named as if they lay beside it."""
        return self.staff_folder / f"{self.name}.py"

    @property
    def reference_notebook(self) -> Path | None:
        """If the reference is one. It then goes by the name of `reference_file`."""
        path = self.reference_file.with_suffix(".ipynb")
        has_module = self.reference_file.exists() or (self.staff_folder / self.name).is_dir()
        return path if path.is_file() and not has_module else None

    @property
    def hidden_checks_file(self) -> Path:
        return self.staff_folder / "hidden_checks.py"

    @property
    def mistakes_file(self) -> Path:
        return self.staff_folder / "mistakes.py"

    @property
    def seed_file(self) -> Path:
        return self.root / "reference" / "seed"

    @property
    def drawn_folder(self) -> Path:
        return self.staff_folder / "drawn"

    @property
    def found_folder(self) -> Path:
        return self.staff_folder / "found"

    @property
    def learned_folder(self) -> Path:
        return self.staff_folder / "learned"

    @property
    def history_file(self) -> Path:
        return self.staff_folder / "handouts.txt"

    @property
    def cache_folder(self) -> Path:
        return self.root / ".gradeprop" / self.name

    @property
    def private_paths(self) -> list[Path]:
        """What a worker must not be able to read."""
        return [self.root, self.staff_folder, self.cache_folder]

    def config(self) -> Config:
        return read_config(self.config_file)

    def require_unseen(self, out: Path) -> None:
        if out.resolve().is_relative_to(self.public_folder.parent):
            raise GradepropError(
                f"{out} is inside assignments/, which students see; choose another"
            )

    def staff_files(self) -> Files:
        """Without the other right solutions, and what gradeprop stores."""
        files = {
            name: path.read_bytes()
            for name, path in files_in(self.staff_folder).items()
            if name.partition("/")[0] not in (*_NOT_STAFF_FILES, self.history_file.name)
        }
        if notebook := self.reference_notebook:
            del files[notebook.name]
            files[self.reference_file.name] = self._converted(notebook).source.encode()
        return files

    def _converted(self, notebook: Path) -> Converted:
        checks = (self.public_checks_file, self.hidden_checks_file)
        code = "".join(read_source(path) for path in checks if path.exists())
        used = frozenset(re.findall(r"\b(?:solution|reference)\.(\w+)", code))
        try:
            return converted(notebook.read_bytes(), notebook.name, MARKER, used)
        except SubmissionError as error:
            raise AuthoringError(notebook, str(error)) from None

    def in_cells(self, text: str) -> str:
        """With the notebook's cell and line, if the reference is one, for each `NAME.py:LINE`."""
        if not (notebook := self.reference_notebook) or str(self.reference_file) not in text:
            return text
        origins = self._converted(notebook).origins

        def place(match: re.Match[str]) -> str:
            found = origins[int(match[1]) - 1 :][:1] if match[1] else []
            return str(notebook) + "".join(f":cell {cell}:{line}" for cell, line in found)

        return re.sub(rf"{re.escape(str(self.reference_file))}(?::(\d+))?", place, text)

    @contextlib.contextmanager
    def naming_cells(self) -> Iterator[None]:
        try:
            yield
        except (AuthoringError, AuthoringErrors) as error:
            error.args = tuple(self.in_cells(str(part)) for part in error.args)
            raise

    def learned_files(self) -> list[Path]:
        return sorted(self.learned_folder.glob("*.json"))

    def parts(self) -> list[str]:
        """The paths of the reference's modules, and of their stubs, in their folders."""
        with contextlib.suppress(AuthoringError):  # `build` says what is wrong with a notebook.
            return find_parts(self.name, self.staff_files())
        return [self.reference_file.name]

    def reference(self) -> Reference:
        with self.naming_cells():
            return _reference_in(self, self.staff_files())

    def right_solutions(self) -> dict[str, str]:
        """By name, the source of each file in solutions/, and of each folder that has a part."""
        folder, parts = self.staff_folder / "solutions", self.parts()
        found = {path.stem: read_source(path) for path in sorted(folder.glob("*.py"))}
        for path in sorted(folder.glob("*.ipynb")):
            found.setdefault(path.stem, self._converted(path).source)
        for own in sorted(folder.glob("*/")):
            texts = {n: read_source(path) for n, path in files_in(own).items() if n.endswith(".py")}
            if not texts.keys().isdisjoint(parts):
                found[own.name] = joined(texts, self.name)
        return found

    def public_files(self) -> dict[str, bytes]:
        """All of assignments/NAME but the stubs and the clutter."""
        files, stubs = files_in(self.public_folder), self.parts()
        return {name: path.read_bytes() for name, path in files.items() if name not in stubs}

    def read_sources(self, config: Config) -> "Sources":
        staff = self.staff_files()
        parts = find_parts(self.name, staff)
        unread = (*_NOT_FOR_GRADING, *parts)
        public = {n: path for n, path in files_in(self.public_folder).items() if n not in unread}
        uploads = {name: staff.pop(name) for name in config.uploads if name in staff}
        code = {name: path.read_bytes() for name, path in public.items() if name.endswith(".py")}
        sizes = {name: path.stat().st_size for name, path in public.items() if name not in code}
        naming = b"\n".join(code_in(code | staff))
        fitting = sizes.keys() - past_the_limit(sizes, naming, config.limits.upload_mb * 2**20)
        data = {name: public[name].read_bytes() for name in sorted(fitting)}
        seed, right = self.secret_seed(), self.right_solutions()
        return Sources(str(self.root), self.name, seed, code | data, staff, right, parts, uploads)

    def secret_seed(self) -> str:
        path = self.seed_file
        restore = (
            f"restore it (git checkout -- reference/{path.name}, or from another TA). A new seed "
            "would change every secret case: for that, delete it and every reference/*/drawn"
        )
        if not path.exists():
            if any(self.root.glob("reference/*/drawn/*.msgpack")):
                raise AuthoringError(path, f"the seed is missing; {restore}")
            # A link cannot replace a file, so two first builds at once agree on one seed.
            draft = path.with_name(f".seed-{secrets.token_hex(4)}")
            draft.write_text(secrets.token_hex(16) + "\n")
            try:
                os.link(draft, path)
            except OSError:
                if not path.exists():
                    draft.rename(path)
            draft.unlink(missing_ok=True)
        seed = read_source(path).strip()
        if re.search(r"(?m)^(<{7}|={7}|>{7})", seed):
            raise AuthoringError(path, f"the seed has git's conflict markers; {restore}")
        if not seed:
            raise AuthoringError(path, f"the seed is empty; {restore}")
        return seed


class Sources(msgspec.Struct, frozen=True):
    """The files that an assignment is recorded from, as they were at one moment."""

    root: str
    name: str
    seed: str
    public: Files
    staff: Files
    # The other right solutions.
    right: dict[str, str]
    # The reference's modules, among `staff`.
    parts: list[str]
    # What the staff's solutions hand in beside their code.
    uploads: Files

    @property
    def assignment(self) -> Assignment:
        return Assignment(Path(self.root), self.name)

    @property
    def reference_code(self) -> list[bytes]:
        """With its markers, whether or not they are sound."""
        return [self.staff.get(name, b"") for name in self.parts]

    def reference(self) -> Reference:
        return _reference_in(self.assignment, self.staff)

    @property
    def check_files(self) -> list[Path]:
        """In the order that they import each other. Another strategies.py is a helper like any."""
        assignment = self.assignment
        public, hidden = assignment.public_checks_file, assignment.hidden_checks_file
        checks = self.public.get(public.name, b"") + self.staff.get(hidden.name, b"")
        reference = b"\n".join(self.reference_code)
        is_theirs = b"from strategies import" in checks and not _USES_STRATEGIES.search(reference)
        return [*[assignment.strategies_file] * is_theirs, public, hidden]

    @property
    def handout_helpers(self) -> Files:
        """The modules and the data that everyone's code may use."""
        own = [path.name for path in self.check_files]
        return {name: content for name, content in self.public.items() if name not in own}

    @property
    def staff_helpers(self) -> Files:
        """Those that students never get. Where both folders have a file, the handout's counts."""
        assignment = self.assignment
        own = (assignment.hidden_checks_file, assignment.mistakes_file)
        taken = {*self.public, *self.parts, *(path.name for path in own)}
        return {name: content for name, content in self.staff.items() if name not in taken}

    def text_of(self, path: Path) -> str | None:
        files = self.staff if path.parent == self.assignment.staff_folder else self.public
        return as_source(files[path.name], path) if path.name in files else None

    def own_files(self, source: str) -> Files:
        """What a solution of the staff's would hand in: itself, and the staff's files it names."""
        own = files_of(source, self.name)
        return self.staff_helpers_of(list(own.values())) | own

    def staff_helpers_of(self, code: list[bytes]) -> Files:
        """In a package that students get, a module is named by its own name, not the package's."""
        packages = {top_name(part) for part in self.parts if "/" in part}
        inner = {n: data for n, data in self.staff_helpers.items() if top_name(n) in packages}
        outer = {n: data for n, data in self.staff_helpers.items() if n not in inner}
        text = b"\n".join(code)
        inner = {
            name: data
            for name, data in inner.items()
            if re.search(rb"(import |from |[.'\"])%s\b" % re.escape(Path(name).stem.encode()), text)
        }
        return inner | named_by([*code, *code_in(inner)], outer)


def _reference_in(assignment: Assignment, staff: Files) -> Reference:
    folder, parts = assignment.staff_folder, find_parts(assignment.name, staff)
    if parts[0] not in staff:
        raise AuthoringError(folder / parts[0], "the file is missing")
    texts = {name: as_source(staff[name], folder / name) for name in parts}
    return Reference(assignment.reference_file, joined(texts, assignment.name))


def files_in(folder: Path) -> dict[str, Path]:
    """By relative path, without hidden files and what Python or the system leaves about."""
    names = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        name.as_posix(): folder / name
        for name in names
        if not any(part.startswith(".") or part in _CLUTTER for part in name.parts)
    }


def course_around(start: Path) -> Path | None:
    folders = (start.resolve(), *start.resolve().parents)
    roots = (f for f in folders if (f / "assignments").is_dir() and (f / "reference").is_dir())
    return next(roots, None)


def assignments_of(start: Path) -> list[Assignment]:
    """Of the course that `start` is in."""
    if not (root := course_around(start)):
        raise GradepropError(
            f"{start.resolve()} is not a course, nor in one: a course has the folders assignments/ "
            "and reference/. Go to one, or start one with `gradeprop new NAME`."
        )
    folders = [*root.glob("assignments/*/"), *root.glob("reference/*/")]
    names = {path.name for path in folders if path.name.isidentifier() and path.name[0] != "_"}
    return [Assignment(root, name) for name in sorted(names)]


def find_assignment(start: Path, name: str) -> Assignment:
    known = {assignment.name: assignment for assignment in assignments_of(start)}
    if Path(name).name not in known:
        raise GradepropError(f"no assignment is named {name!r}; there are: {', '.join(known)}")
    return known[Path(name).name]
