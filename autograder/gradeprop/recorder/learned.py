"""Mistakes that were learned from a submission. The course keeps their answers, and never the code.

An answer is filed under its case, so it is still of use when other cases come and go.
"""

import functools
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gradeprop.errors import AuthoringError, Problems
from gradeprop.files import digest, read_source, write_atomically
from gradeprop.model import codec
from gradeprop.model.messages import Answer
from gradeprop.model.recording import Case, RecordedCheck, RecordedMistake, Recording
from gradeprop.model.show import show
from gradeprop.recorder.course import Assignment

FORMAT = 1
# With less of a check's cases, or of its own wrong answers, another bug could pass for it.
_LEAST_SHARE = 1 / 3


class Answered(msgspec.Struct, frozen=True):
    """One check's cases, by their keys. A large wrong answer is left out."""

    right: list[str]
    wrong: dict[str, Answer | None]


class LearnedMistake(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    hint: str
    exercise: str
    # By check. The handout's come from a worker that saw no other input, so they can hold none.
    handout: dict[str, Answered]
    grader: dict[str, Answered]


class _Versioned(msgspec.Struct):
    format: int


@functools.lru_cache(maxsize=8192)
def key_of_case(case: Case) -> str:
    """The right answer is rounded, since its last digits differ between machines."""
    return digest([case.inputs, ascii(show(codec.decode(case.expected))).encode()])


def name_of(assignment: Assignment, path: Path) -> str:
    """As the report and `verify` call it."""
    return path.relative_to(assignment.staff_folder).as_posix()


def save(path: Path, mistake: LearnedMistake) -> None:
    """One line for each field, so that the hint is easy to edit and to review."""
    fields = msgspec.structs.asdict(mistake).items()
    lines = (b'"%s": %s' % (name.encode(), msgspec.json.encode(value)) for name, value in fields)
    write_atomically(path, b"{\n" + b",\n".join(lines) + b"\n}\n")


def with_learned(assignment: Assignment, editions: list[Recording]) -> list[Recording]:
    """`editions` are the handout's recording, the grader's, and those of any other seeds."""
    problems = Problems()
    for path in assignment.learned_files():
        with problems.gathering():
            name, mistake = name_of(assignment, path), _read(path)
            editions = [
                with_answers(edition, name, mistake.hint, mistake.grader if n else mistake.handout)
                for n, edition in enumerate(editions)
            ]
            _require_usable(path, name, mistake, editions[1])
    problems.raise_if_any()
    return editions


def with_answers(
    recording: Recording, name: str, hint: str, answered: dict[str, Answered]
) -> Recording:
    def extended(check: RecordedCheck) -> RecordedCheck:
        if not (own := answered.get(check.id)):
            return check
        check = replace(check, alternatives=list(map(extended, check.alternatives)))
        keys, tried = list(map(key_of_case, check.cases)), {*own.right, *own.wrong}
        answers = {n: own.wrong[key] for n, key in enumerate(keys) if key in own.wrong}
        untried = [n for n, key in enumerate(keys) if key not in tried]
        shares = 1 - len(untried) / len(keys), len(answers) / max(1, len(own.wrong))
        if min(shares) < _LEAST_SHARE or not any(answers.values()):
            return check
        mistake = RecordedMistake(name, hint, answers, untried)
        return replace(check, mistakes=[*check.mistakes, mistake])

    return replace(recording, checks=list(map(extended, recording.checks)))


def _require_usable(path: Path, name: str, mistake: LearnedMistake, grader: Recording) -> None:
    own = [check for check in grader.checks if check.exercise == mistake.exercise]
    is_left_out = not own and mistake.exercise in grader.config.exercises
    checks = (own for check in grader.checks for own in (check, *check.alternatives))
    if not is_left_out and all(m.name != name for check in checks for m in check.mistakes):
        raise AuthoringError(
            path,
            f"this hint was learned on cases of {', '.join(mistake.grader)}, and too few of them "
            "are left to recognise its bug. Undo the change; or delete the file, regrade, and give "
            f"the hint again from the report. It was: {mistake.hint}",
        )


def _read(path: Path) -> LearnedMistake:
    text = read_source(path)
    try:
        if (found := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            raise AuthoringError(path, f"it has format {found}: it needs a newer gradeprop")
        mistake = msgspec.json.decode(text, type=LearnedMistake)
    except msgspec.DecodeError as error:
        problem = f"the file is damaged ({error}); restore it, or delete it"
        raise AuthoringError(path, problem) from None
    if not mistake.hint.strip():
        raise AuthoringError(path, "the hint is empty; write one, or delete the file")
    return mistake
