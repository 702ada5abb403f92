"""Where a course keeps its files."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from gradeprop.errors import AuthoringError, GradepropError
from gradeprop.records.config import Config, read_config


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
    def reference_file(self) -> Path:
        return self.staff_folder / f"{self.name}.py"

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
    def cache_folder(self) -> Path:
        return self.root / ".gradeprop" / self.name

    @property
    def private_paths(self) -> list[Path]:
        """What a worker must not be able to read."""
        return [self.root, self.staff_folder, self.cache_folder]

    def config(self) -> Config:
        return read_config(self.config_file)

    def right_solutions(self) -> list[Path]:
        return sorted((self.staff_folder / "solutions").glob("*.py"))

    def handout_files(self) -> dict[str, bytes]:
        """The files that the staff wrote for students: all but the stubs, and the clutter."""
        paths = (path for path in sorted(self.public_folder.rglob("*")) if path.is_file())
        names = (path.relative_to(self.public_folder) for path in paths if path != self.stubs_file)
        return {
            name.as_posix(): (self.public_folder / name).read_bytes()
            for name in names
            if not any(part.startswith(".") or part == "__pycache__" for part in name.parts)
        }

    def secret_seed(self) -> str:
        path = self.seed_file
        if not path.exists():
            # A link cannot replace a file, so two first builds at once agree on one seed.
            draft = path.with_name(f".seed-{secrets.token_hex(4)}")
            draft.write_text(secrets.token_hex(16) + "\n")
            try:
                os.link(draft, path)
            except OSError:
                if not path.exists():
                    draft.rename(path)
            draft.unlink(missing_ok=True)
        if seed := read_source(path).strip():
            return seed
        raise AuthoringError(path, "the seed is empty; restore it, or delete it to get a new one")


def assignments_of(root: Path) -> list[Assignment]:
    if not ((root / "assignments").is_dir() and (root / "reference").is_dir()):
        raise GradepropError(
            f"{root} is not a course: it needs the folders assignments/ and reference/. "
            "Go to a course's root, or start one with `gradeprop new NAME`."
        )
    folders = [*root.glob("assignments/*/"), *root.glob("reference/*/")]
    names = {path.name for path in folders if path.name.isidentifier() and path.name[0] != "_"}
    return [Assignment(root.resolve(), name) for name in sorted(names)]


def find_assignment(root: Path, name: str) -> Assignment:
    known = {assignment.name: assignment for assignment in assignments_of(root)}
    if Path(name).name not in known:
        raise GradepropError(f"no assignment is named {name!r}; there are: {', '.join(known)}")
    return known[Path(name).name]


def read_source(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise AuthoringError(path, "the file is missing") from None
    except UnicodeDecodeError:
        raise AuthoringError(path, "the file is not UTF-8; save it as UTF-8") from None
