"""Finding the smallest inputs of a strategy, and those that expose each mistake and mutant."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial

from gradeprop.api import Mistake
from gradeprop.feedback.naming import are_alike
from gradeprop.recorder.cases import CaseMaker
from gradeprop.recorder.drawing import PUBLIC_SEED, Drawer, complexity
from gradeprop.recorder.drawn_inputs import MUTANT, ORDINARY
from gradeprop.recorder.edges import EdgeFinder
from gradeprop.recorder.mistakes import stable_name
from gradeprop.recorder.running_mutants import Answering
from gradeprop.recorder.workspace import Answers

# Far enough past the bound that every spelling of the mistake fails there.
_CLEAR_EXCESS = 8
_SEARCH_FACTOR = 4
_SMALLEST_INPUTS = 3
# A mistake's input is to be read. It also gets any smaller one that was met for a mutant.
_SMALL_ENOUGH = 8
# Hypothesis mostly stops by itself well before this.
_SHRINK_STEPS = 500

# By the check and what an input is for. None records a search that found nothing.
Witnesses = dict[str, bytes | None]


class WitnessSearch:
    """It fills `found`, and does not search again for what is `known`."""

    def __init__(
        self,
        maker: CaseMaker,
        drawer: Drawer,
        edges: EdgeFinder,
        known: Mapping[str, bytes | None],
        public: Sequence[bytes],
    ) -> None:
        self._maker, self._drawer, self._edges = maker, drawer, edges
        self._known, self._public = known, list(public)
        self._is_cheap = not maker.kind.sample
        # Every input that shrinking has tried, and those at which it has ended.
        self._tried: set[bytes] = set()
        self._shrunk: set[bytes] = set()
        self.found: Witnesses = {}

    def add_smallest(self) -> None:
        """Before the others, whose searches start from these."""
        for number in range(_SMALLEST_INPUTS):
            smallest = self._witness(f":smallest {number}", self._next_smallest)
            self._public += [smallest] if smallest else []

    def add_mistakes(self, wrong: Sequence[tuple[Mistake, Answers]]) -> None:
        named = [(stable_name(mistake), mistake.hint, own.answer) for mistake, own in wrong]
        exposed = [own for own in named if self._add(f":{own[0]}", own[2], _SMALL_ENOUGH)]
        for (name, hint, one), (other_name, other_hint, other) in itertools.combinations(
            exposed, 2
        ):
            if hint != other_hint:
                self._witness(f":{name}|{other_name}", partial(self._separate, one, other))

    def add_mutants(self, mutants: Iterable[tuple[str, Answering]]) -> list[str]:
        """The labels of those that the check exposes."""
        return [label for label, wrong in mutants if self._add(MUTANT + label, wrong, 0)]

    def _add(self, name: str, wrong: Answering, small_enough: int) -> bool:
        """Its smallest input and, lest it pass for a missed edge, an ordinary one."""
        if smallest := self._witness(name, partial(self._expose, wrong, small_enough)):
            self._witness(name + ORDINARY, partial(self._expose_ordinarily, wrong))
        return bool(smallest)

    def _witness(self, name: str, search: Callable[[], bytes | None]) -> bytes | None:
        key = self._maker.check.id + name
        self.found[key] = self._known[key] if key in self._known else search()
        return self.found[key]

    @cached_property
    def _near(self) -> list[bytes]:
        return sorted(set(self._public), key=complexity)

    @cached_property
    def _far(self) -> list[bytes]:
        count = _SEARCH_FACTOR * self._drawer.declaration.examples if self._is_cheap else 0
        drawn = filter(self._maker.can_prepare, self._drawer.draw_public(count))
        return sorted(drawn, key=complexity)

    @cached_property
    def _more_ordinary(self) -> list[bytes]:
        return sorted(self._edges.draw_spare() if self._is_cheap else (), key=complexity)

    def _next_smallest(self) -> bytes | None:
        """Of a size that none of the smaller ones has."""
        sizes = {complexity(blob)[1] for blob in self.found.values() if blob}

        def is_new(drawn: bytes) -> bool:
            return complexity(drawn)[1] not in sizes and self._maker.can_prepare(drawn)

        found = self._shrink(is_new, self._drawer.declaration.examples)
        return found if found and self._maker.usable_case(found) else None

    def _shrink(self, holds: Callable[[bytes], bool], count: int) -> bytes | None:
        def attempt(drawn: bytes) -> bool:
            self._tried.add(drawn)
            return holds(drawn)

        found = self._drawer.search(PUBLIC_SEED, count, attempt, shrink_steps=_SHRINK_STEPS)
        self._shrunk |= {found} if found else set()
        return found

    def _expose(self, wrong: Answering, small_enough: int) -> bytes | None:
        exposes, shows = partial(self._exposes, wrong), partial(self._shows, wrong)
        count, found = self._drawer.declaration.examples, next(filter(exposes, self._near), None)
        if not found:
            count, found = count * _SEARCH_FACTOR, next(filter(exposes, self._far), None)
        # Shrinking takes most of a first build, so it is kept for the checks that are read first.
        if self._maker.check.hidden or self._maker.base:
            return found
        holds = shows if not found or shows(found) else exposes
        smaller = (x for x in self._tried if not found or complexity(x) < complexity(found))
        found = next((x for x in sorted(smaller, key=complexity) if holds(x) and exposes(x)), found)
        # Where shrinking has ended before, it has tried the smaller neighbours, and so have we.
        if found and found not in self._shrunk and complexity(found)[0] > small_enough:
            if (shrunk := self._shrink(holds, count)) and exposes(shrunk):
                found = min(found, shrunk, key=complexity)
            self._shrunk.add(found)
        return found

    def _expose_ordinarily(self, wrong: Answering) -> bytes | None:
        exposes = partial(self._exposes, wrong)
        found = next(filter(exposes, filter(self._edges.is_ordinary, self._near)), None)
        return found or next(filter(exposes, self._more_ordinary), None)

    def _separate(self, one: Answering, other: Answering) -> bytes | None:
        separates = partial(self._separates, one, other)
        if self._is_cheap and any(map(separates, self._near)):
            return None  # Those inputs are all cases already.
        return next(filter(separates, self._far or self._near), None)

    def _shows(self, wrong: Answering, drawn: bytes) -> bool:
        maker = self._maker
        return maker.can_prepare(drawn) and maker.is_plainly_wrong(
            drawn, wrong(maker.inputs(drawn))
        )

    def _exposes(self, wrong: Answering, drawn: bytes) -> bool:
        maker = self._maker
        if not maker.can_prepare(drawn):
            return False
        answer = wrong(maker.inputs(drawn))
        if maker.is_surely_near(drawn, answer) or not (case := maker.usable_case(drawn)):
            return False
        return maker.assess(case, answer).excess > _CLEAR_EXCESS

    def _separates(self, one: Answering, other: Answering, drawn: bytes) -> bool:
        inputs = self._maker.inputs(drawn)
        first, second = one(inputs), other(inputs)
        if first == second or not (case := self._maker.usable_case(drawn)):
            return False
        is_wrong = self._exposes(one, drawn) or self._exposes(other, drawn)
        return is_wrong and not are_alike(self._maker.kind, case, first, second, any_crash=True)
