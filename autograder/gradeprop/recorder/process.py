"""Recording an assignment. It has a process of its own, so that no earlier import affects it."""

import faulthandler
import sys
import types
from collections.abc import Sequence
from pathlib import Path

import msgspec
import psutil

from gradeprop.errors import GradepropError
from gradeprop.files import write_atomically
from gradeprop.grader_rules.libraries import describe_grader
from gradeprop.judge.verdicts import max_answer_size
from gradeprop.model.manifest import GRADER_FILE
from gradeprop.model.messages import Answer, Fault
from gradeprop.model.recording import Case, RecordedCheck, RecordedMistake, Recording
from gradeprop.recorder import drawing as drawn_store
from gradeprop.recorder.answering import Answerer
from gradeprop.recorder.cases import CaseMaker, require_no_typos, require_telling, require_usable
from gradeprop.recorder.course import Assignment
from gradeprop.recorder.declarations import blaming
from gradeprop.recorder.drawing import as_inputs, complexity
from gradeprop.recorder.loaded import LoadedAssignment
from gradeprop.recorder.mistakes import Variant, load_variants
from gradeprop.recorder.witnesses import Suspect, WitnessSearch
from gradeprop.worker.observing import capped

# Device and dtype slips do not depend on the values, so these checks take a sample of each seed's.
_SAMPLE = 8
_SMALL_ANSWER_BYTES = 1024
_ANSWERS_ALWAYS_KEPT = 4
_MAX_TIME_FACTOR = 4
_STUCK_SECONDS = 300
_RECORDING_MB = 1500


class Job(msgspec.Struct):
    """Write `out`/public and, for each seed, `out`/0, `out`/1... The first seed is the course's."""

    root: str
    name: str
    seeds: list[str]
    out: str


def record(job: Job) -> None:
    assignment = Assignment(Path(job.root), job.name)
    bench = LoadedAssignment(assignment)
    _cap_memory(bench.declared.config.limits.memory_mb)
    libraries = describe_grader(bench.declared.config.packages)
    stubs = bench.load(assignment.name, bench.reference.stubs(), assignment.stubs_file)
    wrong = [
        (
            variant,
            bench.load(assignment.name, variant.source, assignment.staff_folder / variant.key),
        )
        for variant in load_variants(assignment)
        if not variant.mistake.times_out
    ]
    editions: list[list[RecordedCheck]] = [[] for _ in range(1 + len(job.seeds))]
    for function in dict.fromkeys(row.function for row in bench.declared.rows):
        check = bench.declared.checks[function]
        faulthandler.dump_traceback_later(_STUCK_SECONDS + 10 * len(job.seeds), exit=True)
        with blaming(assignment.root, check.where, f"recording {function}"):
            own = [pair for pair in wrong if pair[0].mistake.exercise == check.exercise]
            for versions in _record_check(bench, function, own, stubs, job.seeds):
                for edition, row in zip(editions, versions):
                    edition.append(row)
    for path in assignment.drawn_folder.glob("*.msgpack"):
        if path.stem not in bench.declared.checks:
            path.unlink()
    write_atomically(Path(job.out, GRADER_FILE), msgspec.msgpack.encode(libraries))
    for name, rows in zip(["public", *map(str, range(len(job.seeds)))], editions):
        recording = _assembled(bench, rows, hidden=name != "public")
        write_atomically(Path(job.out, name), msgspec.msgpack.encode(recording), private=True)


def _record_check(
    bench: LoadedAssignment,
    function: str,
    wrong: list[tuple[Variant, types.ModuleType]],
    stubs: types.ModuleType,
    seeds: list[str],
) -> list[list[RecordedCheck]]:
    """Each row of a check, as the handout has it and then as each seed's grader does."""
    check, path = (
        bench.declared.checks[function],
        bench.assignment.drawn_folder / f"{function}.msgpack",
    )
    drawn = drawn_store.load_or_draw(path, check, bench.declared.slicer, seeds[0])
    drawn_store.save(path, drawn)
    public = [*(as_inputs(check, dict(case)) for case in check.cases), *drawn.public]
    secrets = [drawn.secret, *(drawn_store.draw_secret(check, drawn, seed) for seed in seeds[1:])]
    recorded, witness_keys = [], []
    for maker in bench.case_makers(function, public):
        row = maker.row
        suspects = [Suspect(variant, bench.subject(module, row)) for variant, module in wrong]
        require_usable(maker, _chosen(row, public))
        search = WitnessSearch(maker, drawn, public)
        chosen = _chosen(row, public) + ([] if row.speed else search.witnesses(suspects))
        chosen += filter(maker.needs_float64, maker.listed)
        witness_keys += search.keys
        editions = [chosen, *(chosen + _chosen(row, secret) for secret in secrets)]
        recorded.append(_with_time_factors([_recorded(maker, e, suspects) for e in editions]))
        if not row.base:
            stubs_fail = bool(_failures(maker, recorded[0][0].cases, bench.subject(stubs, row)))
            require_telling(check, recorded[0][0], stubs_fail=stubs_fail)
            require_no_typos(recorded[0][0], [variant.mistake for variant, _ in wrong])
            caught = {mistake.name for mistake in recorded[0][0].mistakes}
            wrong = [pair for pair in wrong if pair[0].mistake.name not in caught]
    drawn.witnesses = {key: drawn.witnesses[key] for key in witness_keys}
    drawn_store.save(path, drawn)
    return recorded


def _chosen(row: RecordedCheck, inputs: list[bytes]) -> list[bytes]:
    if row.probe in ("value", "gradient") or len(inputs) <= _SAMPLE:
        return inputs
    ordered = sorted(inputs, key=complexity)
    return [ordered[(2 * step + 1) * len(ordered) // (2 * _SAMPLE)] for step in range(_SAMPLE)]


def _recorded(maker: CaseMaker, inputs: list[bytes], suspects: Sequence[Suspect]) -> RecordedCheck:
    unique = {case.inputs: case for drawn in inputs if (case := maker.case(drawn))}
    cases = [unique[blob] for blob in sorted(unique, key=complexity)]
    mistakes = [
        RecordedMistake(suspect.variant.mistake.name, suspect.variant.mistake.hint, answers)
        for suspect in suspects
        if (answers := _failures(maker, cases, suspect.subject))
    ]
    return msgspec.structs.replace(maker.row, cases=cases, mistakes=mistakes)


def _with_time_factors(editions: list[RecordedCheck]) -> list[RecordedCheck]:
    """Code that is in time on the handout's cases, the first edition, must be on the grader's."""
    public = editions[0].cases

    def factor(cases: list[Case]) -> float:
        sizes = [sum(len(case.inputs) for case in some) for some in (cases, public)]
        return round(max(len(cases) / len(public), min(sizes[0] / sizes[1], _MAX_TIME_FACTOR)), 1)

    return [msgspec.structs.replace(row, time_factor=factor(row.cases)) for row in editions]


def _failures(maker: CaseMaker, cases: list[Case], subject: Answerer) -> dict[int, Answer | None]:
    failures: dict[int, Answer | None] = {}
    for index, case in enumerate(cases):
        answer = subject.answer(case.inputs)
        if (
            answer == maker.reference.answer(case.inputs)
            or maker.assessor.assess(maker.row, case, answer).passed
        ):
            continue
        answer = capped(answer, max_answer_size(case))
        if answer.fault:  # Its trace would be lines of a near-solution.
            answer = Answer(fault=Fault(answer.fault.kind, answer.fault.message))
        is_kept = len(answer.value) <= _SMALL_ANSWER_BYTES or len(failures) < _ANSWERS_ALWAYS_KEPT
        failures[index] = answer if is_kept else None
    return failures


def _assembled(bench: LoadedAssignment, rows: list[RecordedCheck], *, hidden: bool) -> Recording:
    declared, stand_ins = bench.declared, dict[str, tuple[str, ...]]()
    for exercise, name in declared.stand_ins:
        stand_ins[exercise] = (*stand_ins.get(exercise, ()), name)
    # Only a fork server gains by these, and a student's libraries may be of another version.
    late_imports = bench.late_imports.names if hidden else ()
    return Recording(
        name=bench.assignment.name,
        config=declared.config,
        setup=msgspec.structs.replace(declared.setup(hidden=hidden), late_imports=late_imports),
        laws=declared.laws(hidden=hidden),
        stand_ins=stand_ins,
        given=bench.given,
        stubs=bench.reference.stubs(),
        checks=[row for row in rows if hidden or not row.hidden],
    )


def _cap_memory(megabytes: int) -> None:
    """A mistake that eats memory must meet a MemoryError, and not take the machine down."""
    if sys.platform == "linux":
        process = psutil.Process()
        cap = process.memory_info().data + (megabytes + _RECORDING_MB) * 2**20
        if not 0 < process.rlimit(psutil.RLIMIT_DATA)[0] < cap:
            process.rlimit(psutil.RLIMIT_DATA, (cap, cap))


def main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=Job)
    try:
        record(job)
    except GradepropError as error:
        Path(job.out, "error").write_text(str(error), encoding="utf-8")


if __name__ == "__main__":
    main()
