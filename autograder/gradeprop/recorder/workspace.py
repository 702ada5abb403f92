"""Running a course's own code in this process: each solution in a folder, as on the grader."""

import contextlib
import functools
import re
import shutil
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gradeprop.errors import AuthoringError, GradepropError, MisuseError
from gradeprop.model import codec
from gradeprop.model.entropy import repeatable
from gradeprop.model.loading import LoadedFolder
from gradeprop.model.messages import Answer, Run
from gradeprop.model.solution import Files, Solution, write_files
from gradeprop.recorder.course import Sources
from gradeprop.worker.observing import Answerer, Libraries, LoadedSolution


class Answers:
    """One solution's answers to one check. `answer` remembers them.

    `enter` is called before the solution is.
    """

    def __init__(
        self,
        answerer: Answerer,
        module: types.ModuleType,
        enter: Callable[[], None] = lambda: None,
    ) -> None:
        self._answerer, self._module, self._enter = answerer, module, enter
        self.uses_torch = "torch" in answerer.libraries.setup.packages
        self.answer = functools.cache(self.answer_again)

    def answer_again(self, inputs: bytes) -> Answer:
        self._enter()
        return self._answerer.attempt(inputs)

    def bare_answer(self, inputs: bytes) -> Answer:
        """The values alone: no ban applies, and no rule of the check's kind."""
        self._enter()
        return self._answerer.attempt(inputs, with_trace=False, is_bare=True)

    def call(self, function: Callable[..., Any], inputs: bytes) -> Any:
        """A TA's `function(solution, **inputs)`."""
        self._enter()
        return function(self._module, **codec.decode_live(inputs))


class Workspace:
    """Folders under `scratch`, of which one at a time is entered."""

    def __init__(self, sources: Sources, libraries: Libraries, scratch: Path) -> None:
        self.sources, self.libraries, self._scratch = sources, libraries, scratch.resolve()
        self._current: LoadedFolder | None = None
        # For each folder, where the errors of its entry point are reported.
        self._entry_points: dict[Path, str] = {}

    def new_folder(self, label: str, files: Files, entry_point: object = "") -> LoadedFolder:
        name = re.sub(r"\W", "_", label)[:60]
        path = self._scratch / str(len(self._entry_points)) / name
        path.mkdir(parents=True)
        write_files(files, path)
        self._entry_points[path] = str(entry_point)
        self.enter(folder := LoadedFolder(str(path)))
        return folder

    def enter(self, folder: LoadedFolder | None) -> None:
        if folder is not self._current:
            if self._current:
                self._current.leave()
            self._current = folder
            if folder:
                folder.enter()

    def remove(self, folder: LoadedFolder) -> None:
        self.enter(None)
        shutil.rmtree(folder.path, ignore_errors=True)

    def load(self, label: str, solution: Solution, where: object) -> LoadedSolution:
        folder = self.new_folder(label, solution.files, where)
        self.libraries.restore_defaults()
        self.libraries.reseed()
        with self.blaming(where, "the file"), repeatable():
            return LoadedSolution(self.libraries, folder, solution.module, solution.parts)

    def answers(self, solution: LoadedSolution, run: Run, *, reseeds: bool = False) -> Answers:
        """With `reseeds`, even a random answer does not depend on which were asked for before."""

        def enter() -> None:
            self.enter(solution.folder)
            if reseeds:
                self.libraries.reseed()

        enter()
        return Answers(solution.answerer(run), solution.module, enter)

    @contextlib.contextmanager
    def blaming(self, where: object, activity: str) -> Iterator[None]:
        """Report an exception at its last line in the course's files, or else at `where`."""
        try:
            yield
        except GradepropError:
            raise
        except MisuseError as error:
            raise AuthoringError(where, str(error)) from None
        except (Exception, SystemExit) as error:
            frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
            frames += (
                [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
            )
            places = list(filter(None, (self._in_the_course(*frame) for frame in frames)))
            problem = f"{activity} raised {type(error).__name__}: {error}"
            problem = re.sub(rf"{re.escape(str(self._scratch))}\W\d+\W\w+\W", "", problem)
            if isinstance(error, ModuleNotFoundError | FileNotFoundError):
                problem += "; install it, or" if isinstance(error, ImportError) else ";"
                problem += (
                    " put a file of yours in assignments/NAME/. One in reference/NAME/ is only for "
                    "the reference and the hidden checks, which must spell out its name"
                )
            raise AuthoringError(places[-1] if places else where, problem) from None

    def _in_the_course(self, filename: str, line: int | None) -> str | None:
        assignment, path = self.sources.assignment, Path(filename)
        if path.parent in (assignment.public_folder, assignment.staff_folder):
            return f"{path}:{line}"
        for folder in self._entry_points.keys() & set(path.parents):
            name, where = path.relative_to(folder).as_posix(), self._entry_points[folder]
            if name in self.sources.parts:
                return f"{Path(where).parent / name}:{line}" if where.endswith(".py") else where
            home = (
                assignment.public_folder if name in self.sources.public else assignment.staff_folder
            )
            return f"{home / name}:{line}"
        return None
