"""An assignment's recordings, made on demand and cached by content."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from tqdm import tqdm

from gradeprop import cache
from gradeprop.api import Equivalent, Mistake, Variant
from gradeprop.errors import AuthoringErrors, GradepropError, Problems
from gradeprop.files import digest, engine_digest, environment_digest, key_of
from gradeprop.judge.verdicts import prepared
from gradeprop.model.config import Config, read_config
from gradeprop.model.messages import Load, Run, Setup
from gradeprop.model.recording import Recording
from gradeprop.model.solution import Solution, code_in, write_files
from gradeprop.recorder.course import Assignment, Sources
from gradeprop.recorder.dependencies import digest_of_code, reads_source, words_in
from gradeprop.recorder.jobs import Described, JobProcess, Progress, Record, Recorded
from gradeprop.recorder.learned import with_learned
from gradeprop.recorder.mistakes import apply
from gradeprop.recorder.reference import Reference, without_docstrings

# So many of each check's cases show what the libraries import on first use.
_SAMPLE = 8


class Built(NamedTuple):
    public: Recording
    grader: Recording
    # What the grader would be under the other seeds that were asked for.
    other_graders: list[Recording]
    sources: Sources
    reference: Reference
    mistakes: list[Mistake]
    equivalents: list[Equivalent]
    variants: list[Variant]
    # What the grader's libraries offer, encoded.
    libraries: bytes = b""

    def solution_of(self, source: str, *, with_uploads: bool = True) -> Solution:
        """For a solution of the staff's, which may use their own files."""
        uploads = self.sources.uploads if with_uploads else {}
        return self.grader.solution_of(self.sources.own_files(source) | uploads)

    def source_with(self, mistake: Mistake | Variant) -> str:
        return apply(mistake, self.reference.solution())


def build(assignment: Assignment) -> Built:
    """Ready for students and for grading."""
    with contextlib.closing(Builder(assignment)) as builder:
        return builder.build(for_grading=True)


class Builder:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._processes: dict[str, JobProcess] = {}

    def warm_up(self) -> None:
        """Starts the next build's process now, so that the libraries are loaded when it is due."""
        with contextlib.suppress(GradepropError):
            self._process("process", _setup_of(self._assignment.config()))

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].close()

    def build(
        self, exercises: Sequence[str] = (), seeds: Sequence[str] = (), *, for_grading: bool = False
    ) -> Built:
        """With `exercises`, the recordings hold only those and what they build on."""
        with self._assignment.naming_cells():
            return self._build(exercises, seeds, for_grading=for_grading)

    def _build(self, exercises: Sequence[str], seeds: Sequence[str], *, for_grading: bool) -> Built:
        assignment, problems = self._assignment, Problems()
        try:
            config = read_config(assignment.config_file, problems)
        except GradepropError as error:
            problems.messages.append(str(error))
            with problems.gathering():
                assignment.reference().stubs()
            raise AuthoringErrors(*problems.messages) from None
        sources, wanted = assignment.read_sources(config), _wanted(config, exercises)
        key = ""
        with problems.gathering():
            reference = sources.reference()
            stubs = reference.stubs()
            key = key_of(
                environment_digest(), _sources_key(sources, reference, stubs), config, wanted
            )
        file = assignment.cache_folder / ("some_exercises" if exercises else "recordings")
        setup = _setup_of(config)
        whole_key = self._with_drawn(key)
        described = cache.load(self._described_file, whole_key, Described) if for_grading else None
        if for_grading and not described:
            self._process("describing", setup)  # It loads beside the other.
        if seeds or not (recorded := cache.load(file, whole_key, Recorded)):
            with problems.gathering():
                recorded = self._record(setup, sources, config, wanted, seeds)
            whole_key = self._with_drawn(key)
            if not problems.messages and not seeds:
                cache.save(file, whole_key, recorded)
        problems.raise_if_any()

        editions = with_learned(assignment, recorded.editions)
        public, grader, *others = (replace(found, stubs=stubs) for found in editions)
        listed = recorded.mistakes, recorded.equivalents, recorded.variants
        built = Built(public, grader, others, sources, reference, *listed)
        if for_grading and not described:
            described = self._describe(setup, built)
            cache.save(self._described_file, whole_key, described)
        return self._for_grading(built, described) if described else built

    @property
    def _described_file(self) -> Path:
        return self._assignment.cache_folder / "libraries"

    def _with_drawn(self, key: str) -> str:
        """Recording writes these files, so they are read again when it is done."""
        folders = (self._assignment.drawn_folder, self._assignment.found_folder)
        drawn = [path for folder in folders for path in sorted(folder.glob("*.msgpack"))]
        return key_of(key, [(path.name, path.read_bytes()) for path in drawn])

    def _process(self, module: str, setup: Setup) -> JobProcess:
        if module in self._processes and self._processes[module].setup != setup:
            self._processes.pop(module).close()
        if module not in self._processes:
            self._processes[module] = JobProcess(module, setup)
        return self._processes[module]

    def _take_process(self, module: str, setup: Setup) -> JobProcess:
        self._process(module, setup)
        return self._processes.pop(module)

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        folder = self._assignment.cache_folder
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
            yield Path(scratch)

    def _record(
        self,
        setup: Setup,
        sources: Sources,
        config: Config,
        wanted: list[str],
        seeds: Sequence[str],
    ) -> Recorded:
        with self._scratch() as scratch, progress_bar(f"Recording {sources.name}") as bar:

            def on_progress(progress: Progress) -> None:
                bar.n += bool(bar.total)
                bar.total = progress.total
                bar.set_postfix_str(progress.starting)

            job = Record(sources, config, wanted, list(seeds), str(scratch))
            return self._take_process("process", setup).do(job, on_progress)

    def _describe(self, setup: Setup, built: Built) -> Described:
        solution, exercises = (
            built.solution_of(built.reference.source),
            built.grader.config.exercises,
        )
        with self._scratch() as scratch:
            write_files(solution.files, scratch)
            requests: list[Load | Run] = [
                Load(str(scratch), solution.module, 0, (*solution.files,), parts=solution.parts)
            ]
            for check in built.grader.checks:
                run = prepared(check).request(exercises[check.exercise].banned)
                step = -(-len(run.inputs) // (1 if prepared(check).kind.is_timed else _SAMPLE))
                requests.append(
                    replace(run, inputs=run.inputs[::step], prepared=run.prepared[::step])
                )
            return self._take_process("describing", setup).do(requests)

    def _for_grading(self, built: Built, described: Described) -> Built:
        # Only a fork server gains by these, and a student's libraries may be of another version.
        late_imports = (*described.late_imports, *built.grader.setup.late_imports)
        grader = replace(built.grader, setup=replace(built.grader.setup, late_imports=late_imports))
        texts = (text.replace(b"\r\n", b"\n") for text in self._assignment.public_files().values())
        version = digest([msgspec.msgpack.encode(built.public), *texts])
        name = digest([msgspec.msgpack.encode(grader), version.encode(), engine_digest().encode()])
        return built._replace(
            public=replace(built.public, build=version, handout_version=version),
            grader=replace(grader, build=name, handout_version=version),
            libraries=described.libraries,
        )


def progress_bar(description: str, total: int | None = None) -> "tqdm[Any]":
    """It shows only on a terminal, and leaves nothing behind."""
    shape = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"
    return tqdm(desc=description, total=total, disable=None, leave=False, bar_format=shape)


def _wanted(config: Config, typed: Sequence[str]) -> list[str]:
    chosen = set(map(config.find_exercise, typed))
    chosen |= {earlier for name in chosen for earlier in config.prerequisites[name]}
    return [
        n for n, e in config.exercises.items() if e.is_autograded and (n in chosen or not typed)
    ]


def _setup_of(config: Config) -> Setup:
    bannable = sorted({path for exercise in config.exercises.values() for path in exercise.banned})
    return Setup(config.packages, tuple(bannable), config.preload)


def _sources_key(sources: Sources, reference: Reference, stubs: str) -> str:
    """The reference's docstrings are left out, unless some code could read them."""
    staff = dict(sources.staff)
    if not reads_source(words_in(code_in(sources.public) + code_in(staff))):
        solution = reference.solution()
        # Mistakes match the text, comments and all.
        text = "\n".join(filter(None, without_docstrings(solution).split("\n")))
        code = key_of(text, digest_of_code(solution), digest_of_code(stubs))
        staff |= dict.fromkeys(sources.parts, code.encode())
    others = sources.right, sources.uploads
    return key_of(sources.name, sources.seed, sources.public, staff, *others)
