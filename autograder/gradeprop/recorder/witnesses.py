"""Finding small inputs that tell each known mistake from the reference, and from the others."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

from gradeprop.api import Mistake
from gradeprop.feedback.naming import are_alike
from gradeprop.recorder.cases import CaseMaker
from gradeprop.recorder.drawing import PUBLIC_SEED, Drawer, complexity
from gradeprop.recorder.mistakes import stable_name
from gradeprop.recorder.workspace import Answers

# Far enough past the bound that every spelling of the mistake fails there.
_CLEAR_EXCESS = 8
_SEARCH_FACTOR = 4
_SHRINK_STEPS = 40
_SMALL_ENOUGH = 8

# By the check and the mistakes that an input is for. None records a search that found nothing.
Witnesses = dict[str, bytes | None]


class WitnessSearch:
    """It does not search again for what is `known`."""

    def __init__(
        self,
        maker: CaseMaker,
        drawer: Drawer,
        known: Mapping[str, bytes | None],
        public: Sequence[bytes],
    ) -> None:
        self._maker, self._drawer, self._known, self._public = maker, drawer, known, public
        self._is_cheap = not maker.kind.sample

    def witnesses(self, wrong: Sequence[tuple[Mistake, Answers]]) -> Witnesses:
        found: Witnesses = {}

        def witness(name: str, search: Callable[[], bytes | None]) -> bytes | None:
            key = f"{self._maker.check.id}:{name}"
            found[key] = self._known[key] if key in self._known else search()
            return found[key]

        named = [(stable_name(mistake), mistake.hint, answers) for mistake, answers in wrong]
        exposed = [own for own in named if witness(own[0], partial(self._expose, own[2]))]
        for (name, hint, one), (other_name, other_hint, other) in itertools.combinations(
            exposed, 2
        ):
            if hint != other_hint:
                witness(f"{name}|{other_name}", partial(self._separate, one, other))
        return found

    @cached_property
    def _near(self) -> list[bytes]:
        return sorted(self._public, key=complexity)

    @cached_property
    def _far(self) -> list[bytes]:
        count = _SEARCH_FACTOR * self._drawer.declaration.examples if self._is_cheap else 0
        return sorted(self._drawer.draw_public(count), key=complexity)

    def _expose(self, wrong: Answers) -> bytes | None:
        exposes = partial(self._exposes, wrong)
        count, found = self._drawer.declaration.examples, next(filter(exposes, self._near), None)
        if not found:
            count, found = count * _SEARCH_FACTOR, next(filter(exposes, self._far), None)
        if found and self._is_cheap and complexity(found)[0] > _SMALL_ENOUGH:
            shrunk = self._drawer.search(PUBLIC_SEED, count, exposes, shrink_steps=_SHRINK_STEPS)
            return min(found, shrunk or found, key=complexity)
        return found

    def _separate(self, one: Answers, other: Answers) -> bytes | None:
        separates = partial(self._separates, one, other)
        if self._is_cheap and any(map(separates, self._near)):
            return None  # Those inputs are all cases already.
        return next(filter(separates, self._far or self._near), None)

    def _exposes(self, wrong: Answers, drawn: bytes) -> bool:
        maker = self._maker
        answer = wrong.answer(maker.inputs(drawn))
        if maker.is_surely_near(drawn, answer) or not (case := maker.case(drawn)):
            return False
        return maker.assess(case, answer).excess > _CLEAR_EXCESS

    def _separates(self, one: Answers, other: Answers, drawn: bytes) -> bool:
        inputs = self._maker.inputs(drawn)
        first, second = one.answer(inputs), other.answer(inputs)
        if first == second or not (case := self._maker.case(drawn)):
            return False
        is_wrong = self._exposes(one, drawn) or self._exposes(other, drawn)
        return is_wrong and not are_alike(self._maker.kind, case, first, second, any_crash=True)
