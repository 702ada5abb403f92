"""An assignment's checks as the TA declared them, validated and laid out for recording."""

import contextlib
import inspect
import math
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

import msgspec

from gradeprop.api import Check, StandIn
from gradeprop.errors import AuthoringError, GradepropError
from gradeprop.model.config import line_of
from gradeprop.model.messages import Probe, Setup
from gradeprop.model.recording import RecordedCheck
from gradeprop.model.report import total
from gradeprop.recorder.course import Assignment, read_source
from gradeprop.recorder.slicing import Slicer
from gradeprop.worker.bans import require_bannable
from gradeprop.worker.loading import module_from_source

_USE = re.compile(r"\bsolution\.(\w+)")
_ADDED_TITLES: dict[Probe, str] = {
    "gradient": "its gradients are right",
    "device": "it works on a GPU (simulated)",
    "dtype": "it keeps the dtype",
}


class Declared:
    """`rows` are the scored checks, without cases yet; `checks` holds their sources by function."""

    def __init__(self, assignment: Assignment) -> None:
        self.assignment, self.config = assignment, assignment.config()
        paths = [assignment.public_checks_file]
        paths += [assignment.hidden_checks_file] * assignment.hidden_checks_file.exists()
        sources = {path: read_source(path) for path in paths}
        self.slicer = Slicer(sources)
        self.checks: dict[str, Check] = {}
        self.stand_ins: list[StandIn] = []
        self._hidden: set[str] = set()
        for path, source in sources.items():
            self._load(path, source)
        self.rows = self._numbered_rows()
        self._require_total()
        self._require_bans_exist()

    def setup(self, *, hidden: bool) -> Setup:
        checks = self._included(hidden)
        laws = {check.law.__name__ for check in self.checks.values() if check.law}
        for check in checks:
            needed = self.slicer.needed_by([check.name])
            for law in laws.intersection(
                name for statement in needed for name in statement.defines
            ):
                raise AuthoringError(
                    check.where, f"the check calls the law {law}, which the worker may not hold"
                )
        return Setup(
            module=self.assignment.name,
            observers=self.slicer.source_for(check.name for check in checks),
            stand_ins=self.slicer.source_for(stand_in.name for stand_in in self.stand_ins),
            bannable=self._bannable(),
            packages=self.config.packages,
            preload=self.config.preload,
        )

    def laws(self, *, hidden: bool) -> str:
        return self.slicer.source_for(c.law.__name__ for c in self._included(hidden) if c.law)

    def _included(self, hidden: bool) -> list[Check]:
        functions = dict.fromkeys(row.function for row in self.rows if hidden or not row.hidden)
        return [self.checks[function] for function in functions]

    def _load(self, path: Path, source: str) -> None:
        with blaming(self.assignment.root, path, "the file"):
            module = module_from_source(path.stem, source, str(path))
        is_hidden = path == self.assignment.hidden_checks_file
        for value in vars(module).values():
            if isinstance(value, Check) and value.name not in self.checks:
                self._validate(value)
                self.checks[value.name] = value
                self._hidden |= {value.name} if is_hidden else set()
            elif isinstance(value, StandIn) and value not in self.stand_ins:
                if is_hidden or value.exercise not in self.config.exercises:
                    problem = f"the stand-in {value.name} must be public, and name an exercise"
                    raise AuthoringError(path, problem)
                self.stand_ins.append(value)

    def _validate(self, check: Check) -> None:
        added = [
            points for points in (check.gradient, check.device, check.dtype) if points is not None
        ]
        law = check.law.__name__ if check.law else ""
        law_imports = {statement.imports for statement in self.slicer.needed_by([law])}
        rules = {
            f"assignment.toml has no exercise {check.exercise!r}": check.exercise
            in self.config.exercises,
            "a check is a top-level function named test_...": check.name.startswith("test_")
            and self.slicer.is_declared(check.name),
            "a check needs a docstring, which is the rule that students read": inspect.getdoc(
                check.observe
            ),
            "a check's first parameter is `solution`": check.observe.__code__.co_varnames[:1]
            == ("solution",),
            "points are numbers from 0 up": all(
                isinstance(points, int | float) and 0 <= points < math.inf
                for points in (check.points, *added)
            ),
            "a law is a top-level function": not law or self.slicer.defines(law),
            "a law runs in the judge, with NumPy but without torch": "torch" not in law_imports,
            "gradient and device need torch in `packages`": "torch" in self.config.packages
            or (check.gradient is None and check.device is None),
            "a leaderboard needs `speed`": check.speed or not check.leaderboard,
        }
        for problem, holds in rules.items():
            if not holds:
                raise AuthoringError(check.where, problem)

    def _numbered_rows(self) -> list[RecordedCheck]:
        rows: dict[str, RecordedCheck] = {}
        for position, (name, exercise) in enumerate(self.config.exercises.items(), 1):
            if exercise.drop:
                continue
            own = [
                row for c in self.checks.values() if c.exercise == name for row in self._rows_of(c)
            ]
            declared = total(row.points for row in own)
            if not own or (exercise.points and not declared):
                where = line_of(self.assignment.config_file, f"exercises.{name}")
                raise AuthoringError(
                    where, f"the exercise {name!r} has no check to carry its points"
                )
            scale = exercise.points / declared if exercise.points is not None and declared else 1
            for index, row in enumerate(own, 1):
                if row.id in rows:
                    raise AuthoringError(
                        self.checks[row.function].where, f"two checks are named {row.id}"
                    )
                number, points = f"{position}.{index}", row.points * scale
                rows[row.id] = msgspec.structs.replace(row, number=number, points=points)
        return list(rows.values())

    def _rows_of(self, check: Check) -> Iterator[RecordedCheck]:
        base = RecordedCheck(
            id=check.name,
            function=check.name,
            exercise=check.exercise,
            title=(inspect.getdoc(check.observe) or "").partition("\n")[0],
            points=float(check.points),
            hidden=check.name in self._hidden,
            uses=tuple(sorted(set(_USE.findall(self.slicer.source_for([check.name]))))),
            constants=tuple(check.constants),
            law=check.law.__name__ if check.law else None,
            by_differences=bool(check.gradient_of),
            speed=check.speed,
            leaderboard=check.leaderboard,
            timeout_hint=check.timeout_hint,
        )
        yield base
        for probe, title in _ADDED_TITLES.items():
            if (points := getattr(check, probe)) is not None:
                yield msgspec.structs.replace(
                    base,
                    id=f"{check.name}_{probe}",
                    title=f"{base.title.rstrip('.')}: {title}.",
                    points=points,
                    probe=probe,
                    base=base.id,
                    law=base.law if probe == "device" else None,
                    by_differences=False,
                    speed=None,
                    leaderboard=None,
                )

    def _require_total(self) -> None:
        found = total(row.points for row in self.rows)
        if found != self.config.total:
            parts = ", ".join(
                f"{name} {total(row.points for row in self.rows if row.exercise == name):g}"
                for name in self.config.exercises
            )
            problem = (
                f"the points add up to {found:g}, but total is {self.config.total:g} ({parts})"
            )
            raise AuthoringError(line_of(self.assignment.config_file, "total"), problem)

    def _bannable(self) -> tuple[str, ...]:
        return tuple(sorted({path for e in self.config.exercises.values() for path in e.banned}))

    def _require_bans_exist(self) -> None:
        for name, exercise in self.config.exercises.items():
            for path in exercise.banned:
                try:
                    require_bannable(path)
                except ValueError as error:
                    where = line_of(self.assignment.config_file, f"exercises.{name}")
                    raise AuthoringError(where, str(error)) from None


@contextlib.contextmanager
def blaming(root: Path, where: object, activity: str) -> Iterator[None]:
    """Report an exception at its last line in the course's files, or else at `where`."""
    try:
        yield
    except GradepropError:
        raise
    except Exception as error:
        folders = (root / "assignments", root / "reference")
        places = [
            f"{frame.filename}:{frame.lineno}"
            for frame in traceback.extract_tb(error.__traceback__)
            if any(Path(frame.filename).is_relative_to(folder) for folder in folders)
        ]
        if isinstance(error, SyntaxError):
            places.append(f"{error.filename}:{error.lineno}")
        problem = f"{activity} raised {type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError):
            problem += "; install it or, if it is a helper of yours, put it in assignments/NAME/"
        raise AuthoringError(places[-1] if places else where, problem) from None
