"""`%gradeprop` in a notebook: the students' commands, on the definitions that are in memory.

Those are read from the cells that the kernel has run, and checked in a worker just as an uploaded
notebook's would be. So the limits and the bans hold, and no check disturbs the notebook.
"""

import atexit
import sys
import types
from pathlib import Path, PurePosixPath
from typing import Any

from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import InteractiveShell
from msgspec.structs import replace

from gradeprop.errors import GradepropError
from gradeprop.feedback.terminal import print_for_student, print_steps
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import Submission, take_in
from gradeprop.judge.uploads import list_file, listing_of
from gradeprop.model.report import Report
from gradeprop.model.solution import defined_in, dotted, modules_in, within_reach
from gradeprop.notebooks.modules import module_of
from gradeprop.notebooks.reading import Cell
from gradeprop.sandbox.trusted_launcher import TrustedLauncher
from gradeprop.student.handout import Handout
from gradeprop.student.location import find_folder
from gradeprop.student.packing import pack_and_check

_USAGE = "write %gradeprop test [EXERCISE ...], explain EXERCISE, pack, or update handout.zip"


def load_ipython_extension(shell: InteractiveShell) -> None:
    if earlier := commands_in_use():
        earlier.close()
    try:
        commands = Commands(shell, find_folder(Path()))
    except GradepropError as error:
        raise UsageError(str(error)) from None
    shell.magics_manager.magics["line"]["gradeprop"] = commands
    atexit.register(commands.close)
    commands.stand_for_the_files()
    print(f"Ready. The working folder is {commands.handout.folder}.")


def commands_in_use() -> "Commands | None":
    shell = get_ipython()
    return shell.find_line_magic("gradeprop") if shell else None


class HandoutInMemory(Handout):
    def __init__(self, folder: Path, shell: InteractiveShell) -> None:
        super().__init__(folder)
        self._shell = shell

    def submission(self) -> Submission:
        recording = self.recording
        stubs = set(map(PurePosixPath, modules_in(recording.stubs, recording.name)))
        beside = [str(name) for name in self.own_files(b"") if name not in stubs]
        module = module_of(self._cells_run(), "this notebook", recording, beside, is_history=True)
        files = {n: entry for n, entry in self.own_files(module.source).items() if n not in stubs}
        # A module that the code cannot reach might be taken for the solution.
        modules = {
            str(name): files.pop(name).read() for name in list(files) if name.suffix == ".py"
        }
        files |= listing_of(within_reach([module.source], modules))
        for path in (path for path in map(Path, recording.config.uploads) if path.is_file()):
            files |= list_file(path)
        files |= listing_of({f"{recording.name}.py": module.source})
        submission = take_in(lambda: files, recording)
        return replace(submission, notes=(*submission.notes, *module.notes, *self._outdated()))

    def _cells_run(self) -> list[Cell]:
        """Of a cell that was run many times, the first run and the last are all that can matter."""
        assert self._shell.history_manager
        history = list(enumerate(self._shell.history_manager.input_hist_raw))
        first = {text: count for count, text in reversed(history)}
        last = {text: count for count, text in history}
        return [Cell(f"[{n}]", text) for n, text in history if n in (first[text], last[text])]

    def _outdated(self) -> list[str]:
        names = self._shell.user_ns
        classes = (names.get(name) for name in defined_in(self.recording.stubs))
        return [
            f"{own.__name__} still builds on an earlier {base.__name__}. Run its cell again."
            for own in classes
            if isinstance(own, type)
            for base in own.__bases__
            if base.__module__ == "__main__" and names.get(base.__name__, base) is not base
        ]


class Commands:
    """%gradeprop test [EXERCISE ...], explain EXERCISE, pack, or update handout.zip"""

    def __init__(self, shell: InteractiveShell, folder: Path) -> None:
        self._shell, self.handout = shell, HandoutInMemory(folder, shell)
        # It keeps its worker, so only the first check waits for the libraries to load.
        self._launcher = TrustedLauncher(self.handout.recording.setup)

    def __call__(self, line: str) -> None:
        try:
            self._run(line)
        except (GradepropError, OSError) as error:
            raise UsageError(str(error)) from None
        except KeyboardInterrupt:  # The worker may be in the middle of an answer.
            self._launcher.release(spoiled=True)
            print("Interrupted.")

    def close(self) -> None:
        self._launcher.close()

    def stand_for_the_files(self) -> None:
        """So that `%run experiment.py`, or any import of the solution, gets the notebook's code."""
        recording, names = self.handout.recording, self._shell.user_ns
        modules = {recording.name, *map(dotted, modules_in(recording.stubs, recording.name))}
        names.setdefault("__file__", str(self.handout.folder / f"{recording.name}.py"))

        def look_up(name: str) -> Any:
            if name == "__all__":
                return [own for own in defined_in(recording.stubs) if own in names]
            if name in names and not name.startswith("__"):
                return names[name]
            if any(module.endswith(f".{name}") for module in modules):
                return view
            raise AttributeError(f"the notebook has not defined {name}")

        view = types.ModuleType(recording.name)
        vars(view).update(__getattr__=look_up, __path__=[str(self.handout.folder / recording.name)])
        sys.modules.update(dict.fromkeys(modules, view))

    def _run(self, line: str) -> None:
        match line.partition("#")[0].split():
            case ["test", *exercises]:
                if report := self._report(exercises):
                    print_for_student(report, in_notebook=True)
            case ["explain", exercise]:
                if report := self._report([exercise], with_steps=True):
                    print_steps(report, in_notebook=True)
            case ["pack"]:
                pack_and_check(self.handout, self._launcher, in_notebook=True)
            case ["update", _, *_]:
                from gradeprop.student.updating import update

                archive = Path(line.split(maxsplit=1)[1].strip("'\" "))
                print(*update(self.handout.folder, archive), sep="\n")
                print("Restart the kernel, and run the cells again.")
            case _:
                raise GradepropError(_USAGE)

    def _report(self, typed: list[str], *, with_steps: bool = False) -> Report | None:
        """An exercise's checks wait for cells that have not been run. All of them do not."""
        recording = self.handout.recording
        exercises = set(map(recording.config.find_exercise, typed))
        absent = set(defined_in(recording.stubs)) - self._shell.user_ns.keys()
        with Judge(recording, self._launcher, self.handout.submission(), gpu="auto") as judge:
            checks = [c for c in judge.checks if c.exercise in exercises or not typed]
            lacking = sorted(absent.intersection(name for c in checks for name in c.needs))
            ready = [check for check in checks if absent.isdisjoint(check.needs) or not typed]
            if lacking:
                which = "More checks" if ready else "The checks"
                lead = f"{which} will run after the cell of" if typed else "Run the cell of"
                print(f"{lead} {', and of '.join(lacking)}.")
            return judge.explain(judge.grade(ready), with_steps=with_steps) if ready else None
