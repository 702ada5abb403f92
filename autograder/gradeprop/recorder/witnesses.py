"""Finding small inputs that tell each known mistake from the reference, and from the others."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from gradeprop.feedback.naming import are_alike
from gradeprop.recorder.answering import Answerer
from gradeprop.recorder.cases import CaseMaker
from gradeprop.recorder.drawing import PUBLIC_SEED, Drawn, complexity, draw, search
from gradeprop.recorder.mistakes import Variant

# Far enough past the bound that every spelling of the mistake fails there.
_CLEAR_EXCESS = 8
_SEARCH_FACTOR = 4
_SHRINK_STEPS = 40
_SMALL_ENOUGH = 8


class Suspect(NamedTuple):
    variant: Variant
    subject: Answerer


class WitnessSearch:
    """Searches once for each mistake. What it finds, or fails to, is kept in `drawn`."""

    def __init__(self, maker: CaseMaker, drawn: Drawn, public: Sequence[bytes]) -> None:
        self._book, self._drawn, self._public = maker, drawn, public
        self._is_cheap = maker.row.probe in ("value", "gradient")
        self.keys: list[str] = []

    def witnesses(self, suspects: Sequence[Suspect]) -> list[bytes]:
        exposed = [s for s in suspects if self._kept(s.variant.key, partial(self._expose, s))]
        for one, other in itertools.combinations(exposed, 2):
            if one.variant.mistake.hint != other.variant.mistake.hint:
                self._kept(
                    f"{one.variant.key}|{other.variant.key}", partial(self._separate, one, other)
                )
        return [blob for key in self.keys if (blob := self._drawn.witnesses[key])]

    def _kept(self, name: str, find: Callable[[], bytes | None]) -> bytes | None:
        key = f"{self._book.row.id}:{name}"
        if key not in self._drawn.witnesses:
            self._drawn.witnesses[key] = find()
        self.keys.append(key)
        return self._drawn.witnesses[key]

    @cached_property
    def _near(self) -> list[bytes]:
        return sorted(self._public, key=complexity)

    @cached_property
    def _far(self) -> list[bytes]:
        check = self._book.check
        count = _SEARCH_FACTOR * check.examples if self._is_cheap else 0
        return sorted(draw(check, PUBLIC_SEED, count), key=complexity)

    def _expose(self, suspect: Suspect) -> bytes | None:
        check, exposes = self._book.check, partial(self._exposes, suspect)
        count, found = check.examples, next(filter(exposes, self._near), None)
        if not found:
            count, found = count * _SEARCH_FACTOR, next(filter(exposes, self._far), None)
        if found and self._is_cheap and complexity(found)[0] > _SMALL_ENOUGH:
            shrunk = search(check, PUBLIC_SEED, count, exposes, shrink_steps=_SHRINK_STEPS)
            return min(found, shrunk or found, key=complexity)
        return found

    def _separate(self, one: Suspect, other: Suspect) -> bytes | None:
        separates = partial(self._separates, one, other)
        if self._is_cheap and any(map(separates, self._near)):
            return None  # Those inputs are all cases already.
        return next(filter(separates, self._far or self._near), None)

    def _exposes(self, suspect: Suspect, drawn: bytes) -> bool:
        inputs = self._book.inputs(drawn)
        answer = suspect.subject.answer(inputs)
        if answer == self._book.reference.answer(inputs) or not (case := self._book.case(drawn)):
            return False
        return self._book.assessor.assess(self._book.row, case, answer).excess > _CLEAR_EXCESS

    def _separates(self, one: Suspect, other: Suspect, drawn: bytes) -> bool:
        inputs = self._book.inputs(drawn)
        first, second = one.subject.answer(inputs), other.subject.answer(inputs)
        if first == second or not (case := self._book.case(drawn)):
            return False
        is_wrong = self._exposes(one, drawn) or self._exposes(other, drawn)
        return is_wrong and not are_alike(self._book.row, case, first, second, any_crash=True)
