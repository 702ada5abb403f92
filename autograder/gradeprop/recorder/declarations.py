"""An assignment's checks, stand-ins and mistakes as the TA declared them, validated."""

import __future__

import ast
import difflib
import functools
import inspect
import math
import re
import types
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gradeprop.api import Declaration, Equivalent, Function, Mistake, StandIn, Variant, check
from gradeprop.errors import AuthoringError, GradepropError, MisuseError, Problems
from gradeprop.kinds.match import Declaring
from gradeprop.kinds.registry import all_kinds
from gradeprop.model.config import Config, line_of
from gradeprop.model.edges import AUTOMATIC, SEEN
from gradeprop.model.loading import LoadedFolder
from gradeprop.model.recording import Code, RecordedCheck
from gradeprop.model.report import total
from gradeprop.model.solution import Files, code_in, named_by, within_reach
from gradeprop.recorder.drawing import LABELS, Drawer
from gradeprop.recorder.reference import parse
from gradeprop.recorder.slicing import Slicer
from gradeprop.recorder.workspace import Workspace
from gradeprop.resources import FOLDER_PARAMETER
from gradeprop.worker.bans import require_bannable

_USE = re.compile(r"\bsolution\.(\w+)")


class Declarations:
    """`checks` have no cases yet. Whatever is wrong goes to `problems`, and the rest is kept.

    Only the checks of `exercises` are looked at.
    """

    def __init__(
        self, workspace: Workspace, config: Config, problems: Problems, exercises: Collection[str]
    ) -> None:
        self._workspace, self._sources, self._problems = workspace, workspace.sources, problems
        self._assignment, self._config = workspace.sources.assignment, config
        self._exercises = exercises
        self.by_name: dict[str, Declaration] = {}
        self.stand_ins: list[StandIn] = []
        self.mistakes: list[Mistake] = []
        self.equivalents: list[Equivalent] = []
        self.variants: list[Variant] = []
        # Of the declarations that have a fault, or rest on one.
        self.faulty: set[str] = set()
        self._hidden: set[str] = set()
        self._undefined: set[str] = set()
        self._run_in_the_judge: set[str] = set()
        # While this holds, no check is missing through a fault, so the points can be added up.
        self._is_whole = True

        texts = self._read_check_files()
        self.slicer = Slicer({})
        with problems.gathering():
            self.slicer = Slicer(texts)
        self._load(texts)
        self.checks = self._numbered_checks()
        self._require_total()
        self._require_bans_exist()
        self._require_priced_edges_exist()

    def checks_of(self, name: str) -> list[RecordedCheck]:
        """A declaration's own check, and then those that were added to it."""
        return [found for found in self.checks if found.code.name == name]

    def names_in(self, exercises: Collection[str]) -> set[str]:
        """Those of the solution's that these exercises' checks call."""
        return {name for found in self.checks if found.exercise in exercises for name in found.uses}

    def names_before(self, exercise: str) -> set[str]:
        return self.names_in(self._config.prerequisites[exercise])

    def helpers_of(self, name: str) -> Files:
        """The modules and the data that a declaration can use."""
        staff = self._sources.staff_helpers if name in self._hidden else {}
        return self._sources.handout_helpers | staff

    def drawer(self, name: str) -> Drawer:
        folder = self._staff_folder if name in self._hidden else self._public_folder
        return Drawer(self.by_name[name], functools.partial(self._workspace.enter, folder))

    def _read_check_files(self) -> dict[Path, str]:
        assignment, texts = self._assignment, {}
        public = assignment.public_checks_file
        self._unread = self._sources.check_files
        for path in list(self._unread):
            try:
                if (text := self._sources.text_of(path)) is not None:
                    parse(text, path)
                    texts[path] = text
                elif path == public:
                    raise AuthoringError(path, "the file is missing")
                self._unread.remove(path)
            except GradepropError as error:
                self._problems.messages.append(str(error))
                self._is_whole = False
                break  # The later files import from this one.
        return texts

    def _load(self, texts: dict[Path, str]) -> None:
        """The public files run without the staff's, so nothing of those can reach a handout."""
        sources, hidden = self._sources, self._assignment.hidden_checks_file
        self._public_folder = self._workspace.new_folder("checks", sources.handout_helpers)
        for path in (path for path in texts if path != hidden):
            self._collect(path, self._run_file(self._public_folder, path, texts[path]))
        everything = sources.handout_helpers | sources.staff_helpers
        self._staff_folder = self._workspace.new_folder("hidden_checks", everything)
        for path in texts:
            self._collect(path, self._run_file(self._staff_folder, path, texts[path]))
        with self._problems.gathering():
            text = sources.text_of(path := self._assignment.mistakes_file)
            # It may import from a file that could not be read.
            if text is not None and not any(
                re.search(rf"(from|import) {p.stem}\b", text) for p in self._unread
            ):
                self._collect_mistakes(path, self._run_file(self._staff_folder, path, text))

    def _run_file(self, folder: LoadedFolder, path: Path, text: str) -> types.ModuleType:
        """Statement by statement, so that one that fails does not hide the others' faults."""
        module, flags = folder.new_module(path.stem), 0
        self._workspace.libraries.restore_defaults()
        self._workspace.libraries.reseed()
        for node in parse(text, path).body:
            if isinstance(node, ast.ImportFrom) and node.module == "__future__":
                flags = __future__.annotations.compiler_flag
            try:
                with self._workspace.blaming(path, "the file"):
                    exec(compile(ast.Module([node], []), path, "exec", flags, True), vars(module))
            except GradepropError as error:
                defined, used = _names_in(node)
                is_new = self._undefined.isdisjoint(used)
                self._problems.messages += [str(error)] * is_new
                self._undefined |= defined
                self._is_whole &= path == self._assignment.mistakes_file
        return module

    def _collect(self, path: Path, module: types.ModuleType) -> None:
        is_hidden = path == self._assignment.hidden_checks_file
        for value in vars(module).values():
            if isinstance(value, Declaration) and value.name not in self.by_name:
                self.by_name[value.name] = value
                self._hidden |= {value.name} if is_hidden else set()
            elif isinstance(value, StandIn) and value not in self.stand_ins:
                if is_hidden or value.exercise not in self._config.exercises:
                    problem = f"the stand-in {value.name} must be public, and name an exercise"
                    self._problems.add(path, problem)
                self.stand_ins.append(value)

    def _collect_mistakes(self, path: Path, module: types.ModuleType) -> None:
        def listed(name: str, kind: type, default: Any) -> list[Any]:
            found = getattr(module, name, [] if name in self._undefined else default)
            if isinstance(found, list) and all(isinstance(item, kind) for item in found):
                return found
            self._problems.add(path, f"{name} must be a list of {kind.__name__.lower()}(...) calls")
            return []

        self.equivalents, names = listed("EQUIVALENT", Equivalent, []), set()
        for variant in (variants := listed("VARIANTS", Variant, [])):
            if not variant.name or [other.name for other in variants].count(variant.name) > 1:
                self._problems.add(variant.where, "each variant needs a name of its own")
            elif variant.exercise not in self._config.exercises:
                self._problems.add(variant.where, f"there is no exercise {variant.exercise!r}")
            elif variant.exercise in self._exercises:
                self.variants.append(variant)
        for mistake in listed("MISTAKES", Mistake, [] if variants else None):
            if mistake.name in names:
                self._problems.add(mistake.where, f"two mistakes are named {mistake.name!r}")
            elif mistake.exercise not in self._config.exercises:
                self._problems.add(mistake.where, f"there is no exercise {mistake.exercise!r}")
            elif mistake.times_out and not mistake.hint:
                self._problems.add(mistake.where, "a mistake that times out needs a hint")
            elif mistake.severity not in ("", "slip", "formula"):
                self._problems.add(mistake.where, 'a severity is "slip" or "formula"')
            elif mistake.exercise in self._exercises:
                self.mistakes.append(mistake)
            names.add(mistake.name)

    def _numbered_checks(self) -> list[RecordedCheck]:
        unnumbered = [c for found in self.by_name.values() for c in self._valid_checks_of(found)]
        self._require_no_judges_code_in(unnumbered)
        checks: dict[str, RecordedCheck] = {}
        for position, (name, exercise) in enumerate(self._config.exercises.items(), 1):
            own = [found for found in unnumbered if found.exercise == name]
            declared = total(found.points for found in own)
            lacks_checks = not own or (exercise.points and not declared)
            if lacks_checks and name in self._exercises and self._is_whole:
                where = line_of(self._assignment.config_file, f"exercises.{name}")
                self._problems.add(where, f"the exercise {name!r} has no check to carry its points")
            scale = exercise.points / declared if exercise.points is not None and declared else 1
            for index, found in enumerate(own, 1):
                if found.id in checks:
                    self._refuse(self.by_name[found.code.name], f"two checks are named {found.id}")
                number, points = f"{position}.{index}", found.points * scale
                checks[found.id] = replace(
                    found, number=number, points=points, is_bonus=exercise.bonus
                )
        return list(checks.values())

    def _valid_checks_of(self, declaration: Declaration) -> list[RecordedCheck]:
        if declaration.exercise in self._config.written:
            self._refuse(declaration, "a written exercise is marked by hand, and has no checks")
        if declaration.exercise in self._config.exercises.keys() - self._exercises:
            return []
        name, options, kinds = declaration.name, declaration.options, all_kinds()
        known = [option for kind in kinds.values() for option in (kind.name, *kind.other_options)]
        added = [options[n] for n, kind in kinds.items() if kind.added_title and n in options]
        # Without these, the points cannot be added up either.
        basics = {
            f"assignment.toml has no exercise {declaration.exercise!r}": declaration.exercise
            in self._config.exercises,
            "points are numbers from 0 up": all(
                isinstance(points, int | float) and 0 <= points < math.inf
                for points in (declaration.points, *added)
            ),
            **{_unknown(option, known): False for option in options if option not in known},
        }
        rules = {
            "a check is a top-level function named test_...": name.startswith("test_")
            and (self.slicer.is_declared(name) or self.slicer.is_empty()),
            "a check needs a docstring, which is the rule that students read": inspect.getdoc(
                declaration.observe
            ),
            "a check's first parameter is `solution`": declaration.observe.__code__.co_varnames[:1]
            == ("solution",),
            "a check needs a strategy, or `cases`": declaration.strategy is not None
            or declaration.cases,
            "`edges` maps each edge's name to a function of the inputs": isinstance(
                declaration.edges, dict
            )
            and all(isinstance(e, str) and callable(f) for e, f in declaration.edges.items()),
            f"`ordinary` takes some of: {'; '.join(SEEN)}": set(declaration.ordinary) <= set(SEEN),
        }
        rules |= self._rules_of_a_metric(declaration) if "metric" in options else {}
        for problem in (problem for problem, holds in (basics | rules).items() if not holds):
            self._refuse(declaration, problem)
        if not self.slicer.is_declared(name) or self.slicer.names_behind(name) & self._undefined:
            self.faulty.add(name)
        self._is_whole &= all(basics.values())
        return list(self._checks_of(declaration)) if all(basics.values()) else []

    def _rules_of_a_metric(self, declaration: Declaration) -> dict[str, Any]:
        has_labels = all(LABELS in case for case in declaration.cases)
        is_scored, has_tiers = declaration.points, {"at_most", "at_least"} & {*declaration.options}
        return {
            f"a metric needs `cases` with `{LABELS}`, and no strategy or `prepare`": has_labels
            and not (declaration.strategy is not None or declaration.prepare),
            f"the function never gets `{LABELS}`; the metric does": LABELS
            not in inspect.signature(declaration.observe).parameters,
            "a handout holds its labels, so a metric with points goes in hidden_checks.py": (
                declaration.name in self._hidden or not is_scored
            ),
            "a metric with points needs `at_most` or `at_least`": has_tiers or not is_scored,
        }

    def _checks_of(self, declaration: Declaration) -> Iterator[RecordedCheck]:
        """The check itself, and those that its options add."""
        name, settings = declaration.name, dict[str, Any]()
        for_the_judge = functools.partial(self._for_the_judge, name)
        declaring = Declaring(declaration.options, self._config.packages, for_the_judge)
        for kind in all_kinds().values():
            try:
                if declaration.options.keys() & {kind.name, *kind.other_options}:
                    settings[kind.name] = kind.declare(declaring)
            except MisuseError as error:
                self._refuse(declaration, str(error))
                settings[kind.name] = True
        settings = {option: value for option, value in settings.items() if value is not None}
        source = self.slicer.source_for([name])
        if FOLDER_PARAMETER in inspect.signature(declaration.observe).parameters:
            source += f"from gradeprop.resources import with_folder\n{name} = with_folder({name})\n"
        base = RecordedCheck(
            id=name,
            exercise=declaration.exercise,
            title=(inspect.getdoc(declaration.observe) or "").partition("\n")[0],
            points=float(declaration.points),
            hidden=name in self._hidden,
            code=Code(name, source, self._staff_files_of(name, source)),
            kinds={n: value for n, value in settings.items() if not all_kinds()[n].added_title},
            uses=tuple(sorted(set(_USE.findall(source)))),
            timeout_hint=declaration.timeout_hint,
        )
        yield base
        for kind in (all_kinds()[option] for option in settings if option not in base.kinds):
            yield replace(
                base,
                id=f"{name}_{kind.name}",
                title=f"{base.title.rstrip('.')}: {kind.added_title}.",
                points=float(declaration.options[kind.name]),
                base=name,
                kinds={n: settings[n] for n in (*kind.keeps, kind.name) if n in settings},
            )

    def _for_the_judge(self, check_name: str, function: Function) -> Code:
        name = getattr(function, "__name__", "")
        if not (self.slicer.defines(name) or self.slicer.is_empty()):
            raise MisuseError("a metric or a law is a top-level function")
        if any(statement.package == "torch" for statement in self.slicer.needed_by([name])):
            raise MisuseError("a metric or a law runs in the judge, with NumPy but without torch")
        self._run_in_the_judge.add(name)
        source = self.slicer.source_for([name])
        staff = self._staff_files_of(check_name, source)
        code = [source.encode(), *code_in(staff)]
        return Code(name, source, within_reach(code, self._sources.handout_helpers) | staff)

    def _staff_files_of(self, name: str, source: str) -> Files:
        """Those that go to the grader with a hidden check's code."""
        if name not in self._hidden:
            return {}
        helpers = self._sources.staff_helpers
        files = named_by([source.encode()], helpers)
        solution = self._sources.staff_helpers_of(self._sources.reference_code)
        for module in (module for module in files if module in solution and module.endswith(".py")):
            problem = (
                f"{module} is part of the reference, so it cannot go to the grader with a check"
            )
            self._refuse(self.by_name[name], problem)
        return files

    def _require_no_judges_code_in(self, checks: list[RecordedCheck]) -> None:
        for name in dict.fromkeys(found.code.name for found in checks):
            needed = {n for statement in self.slicer.needed_by([name]) for n in statement.defines}
            for law in sorted(needed & self._run_in_the_judge):
                problem = f"the check calls the law {law}, which the worker may not hold"
                self._refuse(self.by_name[name], problem)

    def _require_total(self) -> None:
        config = self._config
        points = {
            name: total(
                [
                    config.written.get(name, 0),
                    *(c.points for c in self.checks if c.exercise == name),
                ]
            )
            for name, exercise in config.exercises.items()
            if not exercise.bonus
        }
        found = total(points.values())
        is_partial = any(
            e.is_autograded and n not in self._exercises for n, e in config.exercises.items()
        )
        if found != config.total and self._is_whole and not is_partial:
            parts = ", ".join(f"{name} {amount:g}" for name, amount in points.items())
            problem = f"the points add up to {found:g}, but total is {config.total:g} ({parts})"
            self._problems.add(line_of(self._assignment.config_file, "total"), problem)

    def _require_priced_edges_exist(self) -> None:
        named = (found.edges for found in self.by_name.values() if isinstance(found.edges, dict))
        known = dict.fromkeys([*AUTOMATIC, *(edge for edges in named for edge in edges)])
        for edge in self._config.edges.keys() - known.keys() if self._is_whole else ():
            where = line_of(self._assignment.config_file, "edges")
            self._problems.add(where, f"there is no edge {edge!r}; there are: {'; '.join(known)}")

    def _require_bans_exist(self) -> None:
        for name, exercise in self._config.exercises.items():
            for path in exercise.banned:
                try:
                    require_bannable(path)
                except ValueError as error:
                    where = line_of(self._assignment.config_file, f"exercises.{name}")
                    self._problems.add(where, str(error))

    def _refuse(self, declaration: Declaration, problem: str) -> None:
        self._problems.add(declaration.where, problem)
        self.faulty.add(declaration.name)


def _unknown(option: str, known: list[str]) -> str:
    guesses = difflib.get_close_matches(option, [*known, *inspect.signature(check).parameters], n=1)
    return f"a check has no option `{option}`" + "".join(f" (did you mean `{g}`?)" for g in guesses)


def _names_in(node: ast.stmt) -> tuple[set[str], set[str]]:
    """Those that it would define, and those that it mentions."""
    parts = list(ast.walk(node))
    names = [part for part in parts if isinstance(part, ast.Name)]
    aliases = [part for part in parts if isinstance(part, ast.alias)]
    is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
    stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    stored |= {(alias.asname or alias.name).partition(".")[0] for alias in aliases}
    used = {name.id for name in names if isinstance(name.ctx, ast.Load)} | {a.name for a in aliases}
    return {getattr(node, "name", "")} if is_definition else stored, used
