"""Which edges each of a check's inputs meets, and drawing inputs that meet none."""

import functools
import inspect
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gradeprop.errors import MisuseError
from gradeprop.model import codec, edges
from gradeprop.model.edges import EdgeCases
from gradeprop.model.trees import leaves
from gradeprop.recorder.cases import CaseMaker
from gradeprop.recorder.drawing import PUBLIC_SEED, Drawer

# An edge, and the way in which an input meets it.
Feature = tuple[str, str]
# By name, the fewest axes that an input of varying rank has.
Ranks = dict[str, int]

_FEWEST_ORDINARY, _MOST_ORDINARY = 2, 6
_FIRST_LOOK, _SECOND_LOOK = 10, 50
_MOST_DRAWS = 150
_SPARE = 3
_SEVERAL_BATCH_AXES = {(edges.BATCH_AXES, "2"), (edges.BATCH_AXES, "3")}
# Hypothesis starts with this many small inputs, and follows any input with near copies of it.
_SMALL, _COPIES = 15, 4
_WITH_TWO_BATCH_AXES = 2


class EdgeFinder:
    """`earlier` has the ranks of the exercise's earlier checks, which may go lower than this one's.

    `ignored` are features that nearly all of its inputs have, so that here they are ordinary.
    """

    def __init__(
        self, maker: CaseMaker, drawer: Drawer, public: Sequence[bytes], earlier: Ranks
    ) -> None:
        self._maker, self._drawer, self._public = maker, drawer, public
        self._declaration = declaration = drawer.declaration
        self.ignored: set[Feature] = set()
        self._wanted = min(max(declaration.examples // 4, _FEWEST_ORDINARY), _MOST_ORDINARY)
        self.draw_spare = functools.cache(self._draw_spare)
        self._all_features = functools.cache(self._find_features)
        samples = [_ranks_in(codec.decode(maker.inputs(drawn))) for drawn in public]
        seen = {name: [s[name] for s in samples if name in s] for s in samples for name in s}
        varying = {name: ranks for name, ranks in seen.items() if len(set(ranks)) > 1}
        self.ranks = earlier | {n: min(*r, earlier.get(n, max(r))) for n, r in varying.items()}
        # The input with the most axes has all the batch axes, and others may broadcast against it.
        always = (name for name, ranks in varying.items() if len(ranks) == len(samples))
        self._lead = max(always, key=lambda name: statistics.mean(varying[name]), default="")
        self._offsets = {
            name: max(s[name] - s.get(self._lead, 0) for s in samples if name in s)
            for name in varying
        }

    def features(self, drawn: bytes) -> set[Feature]:
        return self._all_features(drawn) - self.ignored

    def is_ordinary(self, drawn: bytes) -> bool:
        return self._maker.can_prepare(drawn) and not self.features(drawn)

    def has_two_batch_axes(self, drawn: bytes) -> bool:
        return (edges.BATCH_AXES, "2") in self.features(drawn)

    def edges_of(self, drawn_inputs: Sequence[bytes]) -> list[EdgeCases]:
        cases = defaultdict(list)
        for index, drawn in enumerate(drawn_inputs):
            for feature in self.features(drawn):
                cases[feature].append(index)
        found = (EdgeCases(edge, tuple(cases[edge, way])) for edge, way in sorted(cases))
        return list(dict.fromkeys(found))

    def choose_ordinary(self) -> list[bytes]:
        """Sets `ignored`, and returns the public inputs to add. Raises MisuseError."""
        if not self._declaration.examples:
            self.ignored = _automatic(*map(self._all_features, self._public))
            self._require_ordinary(self._public)
            return []
        first = self._look(_FIRST_LOOK)
        drawn = [*first, *(blob for blob in self._public if blob not in self._maker.listed)]
        self.ignored = _automatic(set.intersection(*map(self._all_features, drawn or self._public)))
        while True:
            added = self.ordinary_beside(self._public, PUBLIC_SEED)
            if sum(map(self.is_ordinary, [*self._public, *added])) >= _FEWEST_ORDINARY:
                return added
            many = self._look(_SECOND_LOOK)
            others = Counter(f for drawn in many for f in sorted(_automatic(self.features(drawn))))
            if not others:
                self._require_ordinary([*self._public, *added])
                return added
            self.ignored.add(others.most_common(1)[0][0])

    def ordinary_beside(
        self, inputs: Sequence[bytes], seed: str, besides: Collection[bytes] = ()
    ) -> list[bytes]:
        """As many as `inputs` lack."""
        if not self._declaration.examples:
            return []
        drawn = (blob for blob in inputs if blob not in self._maker.listed)
        lacking = self._wanted - sum(map(self._is_ordinary_case, drawn))

        def is_wanted(drawn: bytes) -> bool:
            return drawn not in inputs and drawn not in besides and self._is_ordinary_case(drawn)

        added = self._draw(seed, lacking, is_wanted) if lacking > 0 else []
        return added + self._with_two_batch_axes(inputs, seed, besides)

    def _with_two_batch_axes(
        self, inputs: Sequence[bytes], seed: str, besides: Collection[bytes]
    ) -> list[bytes]:
        """Code that is written for just those is judged on them."""
        lacking = _WITH_TWO_BATCH_AXES - sum(map(self.has_two_batch_axes, inputs))
        has_several = any(self.features(drawn) & _SEVERAL_BATCH_AXES for drawn in self._public)
        if lacking <= 0 or not has_several:
            return []
        drawn = self._drawer.draw(f"batched/{seed}", _SECOND_LOOK, besides={*inputs, *besides})
        found = filter(self.has_two_batch_axes, filter(self._maker.can_prepare, drawn))
        return list(itertools.islice(filter(self._maker.usable_case, found), lacking))

    def _draw_spare(self) -> list[bytes]:
        """More ordinary inputs, for a search."""
        count = _SPARE * self._wanted
        return self._draw("spare", count, self.is_ordinary) if self._declaration.examples else []

    def _draw(self, seed: str, count: int, is_wanted: Callable[[bytes], bool]) -> list[bytes]:
        """The handout's start small, to be read."""
        to_skip = 0 if seed == PUBLIC_SEED else _SMALL

        def takes(drawn: bytes) -> bool:
            nonlocal to_skip
            is_taken = to_skip <= 0 and is_wanted(drawn)
            to_skip = _COPIES if is_taken else to_skip - 1
            return is_taken

        return self._drawer.draw_avoiding_edges(f"ordinary/{seed}", count, takes, _MOST_DRAWS)

    def _look(self, count: int) -> list[bytes]:
        return self._drawer.draw_avoiding_edges("look", count, self._maker.can_prepare, _MOST_DRAWS)

    def _is_ordinary_case(self, drawn: bytes) -> bool:
        return self.is_ordinary(drawn) and bool(self._maker.usable_case(drawn))

    def _require_ordinary(self, pool: Sequence[bytes]) -> None:
        if self._declaration.edges and not any(map(self.is_ordinary, pool)):
            names = " or ".join(map(repr, self._declaration.edges))
            problem = f"every input of {self._maker.check.id} meets the edge {names}"
            raise MisuseError(f"{problem}, so its points would rest on none; change the strategy")

    def _find_features(self, drawn: bytes) -> set[Feature]:
        blob, declaration = self._maker.inputs(drawn), self._declaration
        inputs = codec.decode(blob)
        found = {*_of_sizes(inputs), *self._of_ranks(_ranks_in(inputs))}
        found = {feature for feature in found if feature[0] not in declaration.ordinary}
        meets = functools.partial(self._maker.reference.call, inputs=blob)
        return found | {(e, "named") for e, f in declaration.edges.items() if meets(_by_name(f))}

    def _of_ranks(self, ranks: Ranks) -> Iterator[Feature]:
        if self._lead not in ranks:
            return
        if (batch_axes := ranks[self._lead] - self.ranks[self._lead]) != 1:
            yield edges.BATCH_AXES, str(min(batch_axes, 3))
        for name in self._offsets.keys() & ranks.keys():
            if ranks[name] - ranks[self._lead] < self._offsets[name]:
                yield edges.BROADCAST, name


def _automatic(*features: set[Feature]) -> set[Feature]:
    return {feature for some in features for feature in some if feature[1] != "named"}


def _ranks_in(inputs: Mapping[str, Any]) -> Ranks:
    return {name: value.ndim for name, value in inputs.items() if isinstance(value, np.ndarray)}


def _of_sizes(inputs: Mapping[str, Any]) -> Iterator[Feature]:
    for name, value in inputs.items():
        if value is None or (type(value) is tuple and any(item is None for item in value)):
            yield edges.LEFT_OUT, f"`{name}`"
        if isinstance(value, list | str | bytes | dict) and not value:
            yield edges.EMPTY, f"`{name}`"
        if isinstance(value, list | str | bytes) and len(value) == 1:
            yield edges.SINGLE_ITEM, f"`{name}`"
        if isinstance(value, list) and any(
            type(item) in (list, str) and not item for item in value
        ):
            yield edges.EMPTY, f"an item of `{name}`"
    for path, leaf in leaves(inputs):
        if isinstance(leaf, np.ndarray):
            place = [key for key in path if isinstance(key, str)]
            for axis, side in enumerate(leaf.shape, -leaf.ndim):
                if side < 2:
                    yield edges.AXIS_OF_ONE if side else edges.EMPTY, f"axis {axis} of {place}"


def _by_name(function: Any) -> Any:
    """A TA's test for an edge takes only what it names: inputs, `reference` or `**inputs`."""
    wanted = inspect.signature(function).parameters.values()
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted)

    def call(reference: Any, /, **inputs: Any) -> bool:
        known = {"reference": reference} | inputs
        named = (p for p in wanted if p.kind is not p.VAR_KEYWORD)
        names = [p.name for p in named if p.default is p.empty or p.name in known]
        for name in set(names) - known.keys():
            raise MisuseError(
                f"an edge's function takes `{name}`, but there are: {', '.join(known)}"
            )
        return bool(
            function(**{name: known[name] for name in [*names, *(inputs if takes_all else ())]})
        )

    return call
