"""Where a course keeps its files."""

import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from gradeprop.errors import AuthoringError, GradepropError
from gradeprop.model.config import Config, read_config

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

    def right_solutions(self) -> list[Path]:
        return sorted((self.staff_folder / "solutions").glob("*.py"))

    def public_files(self) -> dict[str, bytes]:
        """All of assignments/NAME but the stubs and the clutter."""
        files = files_in(self.public_folder)
        return {name: path.read_bytes() for name, path in files.items() if path != self.stubs_file}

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


def files_in(folder: Path) -> dict[str, Path]:
    """By relative path, without hidden files and what Python or the system leaves about."""
    names = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        name.as_posix(): folder / name
        for name in names
        if not any(part.startswith(".") or part in _CLUTTER for part in name.parts)
    }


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
