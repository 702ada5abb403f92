"""A worker process's main loop. Run as a module, it is the unconfined worker for trusted code."""

import contextlib
import io
import linecache
import mmap
import multiprocessing.util
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NoReturn

import msgspec

from gradeprop.grader_rules.access import AccessRules, fix_cores_and_stacks, limit_like_the_grader
from gradeprop.grader_rules.hiding import Hider
from gradeprop.grader_rules.libraries import Grader
from gradeprop.locating.finding import find
from gradeprop.locating.trials import Trials
from gradeprop.model.entropy import repeatable
from gradeprop.model.loading import LoadedFolder
from gradeprop.model.messages import (
    MAX_PRINTED,
    Answer,
    Explain,
    Fault,
    Load,
    Reply,
    Request,
    Run,
    Setup,
    receive,
    send,
)
from gradeprop.worker.faults import fault_of
from gradeprop.worker.imports import ImportRules
from gradeprop.worker.missing import missing_in
from gradeprop.worker.observing import Libraries, LoadedSolution, capped
from gradeprop.worker.skipping import ImportAbandoned, Skipper
from gradeprop.worker.state import StateWatcher


class Runner:
    """Handles the judge's requests, for one submission at a time."""

    def __init__(
        self, libraries: Libraries, on_case: Callable[[int], None] = lambda _: None
    ) -> None:
        self._libraries, self._on_case = libraries, on_case
        self._folder: LoadedFolder | None = None
        self._shared: dict[bytes, Answer] = {}
        grader = libraries.setup.grader
        self._hider = Hider(msgspec.msgpack.decode(grader, type=Grader)) if grader else None

    def handle(self, request: Request) -> Reply:
        with repeatable():
            return self._handle(request)

    def _handle(self, request: Request) -> Reply:
        if isinstance(request, Load):
            return self._load(request)
        if isinstance(request, Explain):
            return self._explain(request)
        self._shared = self._shared if request.takes_shared else {}
        answers, fault = self._run(request)
        has_changed, skipped = self._state.has_changed(), self._skipper.news()
        return Reply(answers, fault, {}, has_changed, bool(self._shared), skipped)

    def _load(self, request: Load) -> Reply:
        if self._folder:
            self._folder.leave()
            linecache.clearcache()
        self._folder = folder = LoadedFolder(request.folder)
        self._own_files = {str(Path(folder.path, name)) for name in request.own}
        packages = self._libraries.setup.packages
        self._rules = ImportRules(folder, packages, request.given, self._hider)
        python = self._hider.grader.python if self._hider else None
        self._skipper = skipper = Skipper(folder, request, python, self._on_case)
        self._on_case(0)
        self._libraries.reseed()
        folder.enter()
        try:
            with self._rules.enforcing(), skipper.finding_helpers():
                self.solution = LoadedSolution(
                    self._libraries, folder, request.module, request.parts, skipper.loader_for
                )
        except (Exception, SystemExit, ImportAbandoned) as error:
            mark, fault = skipper.crash or (0, fault_of(error, folder.path, with_trace=True))
            return Reply(fault=fault, mark=mark)
        if fatal := skipper.finish(self.solution.module):
            return Reply(fault=fatal)
        self._state = StateWatcher(folder)
        return Reply(skipped=skipper.news())

    def _run(self, run: Run) -> tuple[list[Answer], Fault | None]:
        answers: list[Answer] = []
        self._on_case(0)
        modules = len(sys.modules)
        with (
            self._rules.enforcing(),
            self._skipper.finding_helpers(),
            contextlib.ExitStack() as stack,
        ):
            try:
                answerer = self.solution.answerer(run)
                if run.stand_ins:
                    self.solution.staff_module("stand_ins", run.stand_in_code)
                if run.files or len(sys.modules) > modules + 1:
                    self._state.has_changed()  # What the course's code has loaded is no change.
                stack.enter_context(self._standing_in(run))
            except Exception as error:  # The build has run this code, so the solution broke it.
                return [], fault_of(error, self.solution.folder.path, with_trace=True)
            for answer in answerer.answers(self._shared):
                kind = answer.fault and answer.fault.kind
                if kind in ("memory", "no_gpu") or (kind == "not_started" and not answers):
                    return answers, answer.fault
                answers.append(answer)
                self._on_case(len(answers))
        return answers, None

    def _explain(self, request: Explain) -> Reply:
        run, solution = request.run, self.solution
        with self._rules.enforcing(), self._skipper.finding_helpers(), self._standing_in(run):
            answerer = solution.answerer(run)
            self._libraries.reseed()
            trials = Trials(request, answerer, self._libraries.reseed, self._own_files)
            finding = find(trials, solution.module, solution.folder)
        return Reply(list(map(capped, trials.answers, run.max_sizes)), finding=finding)

    @contextlib.contextmanager
    def _standing_in(self, run: Run) -> Iterator[None]:
        """Swap each name wherever the submission has it, since a helper module may define it."""
        replaced = []
        for name in run.stand_ins:
            stand_in = getattr(self.solution.staff_module("stand_ins", run.stand_in_code), name)
            own = vars(self.solution.module).get(name)
            for module in self.solution.folder.modules().values():
                held = vars(module).get(name)
                if held is own and (own is not None or name in missing_in(vars(module))):
                    replaced.append((module, name, own))
                    setattr(module, name, stand_in)
        try:
            yield
        finally:
            for module, name, own in replaced:
                setattr(module, name, own)
                if own is None:
                    delattr(module, name)


_REQUEST_DECODER = msgspec.msgpack.Decoder(Request)


class _Printed(io.RawIOBase):
    """Keeps the start of what is printed, and forgets the rest."""

    def __init__(self) -> None:
        self._kept = bytearray()

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """A student's own wrapper around this would close it when it is collected."""

    def fileno(self) -> int:
        return 2

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._kept += data[: 4 * MAX_PRINTED + 4 - len(self._kept)]
        return len(data)

    def take(self) -> str:
        text, self._kept = self._kept.decode("utf-8", "replace"), bytearray()
        return text[: MAX_PRINTED + 1]


def serve(
    libraries: Libraries,
    requests: IO[bytes],
    replies: IO[bytes],
    progress: mmap.mmap,
    on_ready: Callable[[], None] = lambda: None,
    on_load: Callable[[Load], None] = lambda _: None,
) -> None:
    """`progress` tells the judge which case, or which statement, was running if it has to kill."""

    def on_case(index: int) -> None:
        progress[:4] = index.to_bytes(4, "big")
        if (text := printed.take()) and isinstance(request, Run) and index:
            by_case[index - 1] = text

    runner, printed, own_pid = Runner(libraries, on_case), _Printed(), os.getpid()
    on_ready()
    sys.dont_write_bytecode = True
    sys.breakpointhook = _refuse_breakpoint
    warnings.simplefilter("ignore")
    send(replies, Reply())
    while True:
        try:
            request = _REQUEST_DECODER.decode(receive(requests))
        except EOFError:
            return
        if isinstance(request, Load):
            sys.argv = [f"{request.module}.py"]
            on_load(request)
        sys.stdout = sys.stderr = io.TextIOWrapper(printed, "utf-8", "replace", write_through=True)
        by_case: dict[int, str] = {}
        reply = runner.handle(request)
        if os.getpid() != own_pid:
            return  # The submission forked, and its child fell out of the function.
        send(replies, msgspec.structs.replace(reply, printed=by_case))


def _refuse_breakpoint(*args: object, **kwargs: object) -> NoReturn:
    raise RuntimeError("breakpoint() only works under pytest; remove it before you submit")


def silence_standard_streams() -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nothing, descriptor)
    os.close(nothing)


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    libraries = Libraries(msgspec.msgpack.decode(receive(requests), type=Setup))
    with Path(sys.argv[1]).open("r+b") as file:
        progress = mmap.mmap(file.fileno(), 4)
    send(replies, os.getpid().to_bytes(8, "big"))
    on_load = _imitate_the_grader(Path(sys.argv[1])) if sys.argv[2] == "graded" else lambda _: None
    # Until it is ready, a crash is the engine's, and has to reach the log.
    serve(libraries, requests, replies, progress, silence_standard_streams, on_load)
    os._exit(0)


def _imitate_the_grader(progress_file: Path) -> Callable[[Load], None]:
    """Returns what has to be done for each submission."""
    fix_cores_and_stacks()
    # multiprocessing's sockets need a shorter path than a submission's folder has on a Mac.
    tempfile.tempdir = str(progress_file.parents[1])
    multiprocessing.util.get_temp_dir()
    rules = AccessRules()
    if torch := sys.modules.get("torch"):  # No variable hides a Mac's GPU.
        torch.backends.mps.is_available = torch.mps.is_available = lambda: False

    def on_load(request: Load) -> None:
        rules.confine_to(Path(request.folder))
        limit_like_the_grader(request.memory_mb)

    return on_load


if __name__ == "__main__":
    main()
