"""The simplest condition on the inputs that parts the failing cases from the passing ones."""

import functools
import itertools
import math
import operator
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from gradeprop.model import codec
from gradeprop.model.edges import AUTOMATIC
from gradeprop.model.explanation import Condition
from gradeprop.model.recording import RecordedCheck
from gradeprop.model.show import show

# So many conditions are tried that one could fit by chance. This bounds how often one does.
_CHANCE = 0.1
_FEWEST_PASSING = 3
# Where some inputs pass though they meet it, it must be simple, and this many and this share fail.
_SIMPLE, _FEWEST_IF_LOOSE, _LEAST_FAILING = 4, 5, 0.6
_MAX_LABEL = 24
_MAX_ENTRIES = 6
_RELATIONS = {"over ": operator.gt, "under ": operator.lt, "": operator.eq, "not ": operator.ne}
_MAGNITUDES = (0.001, 0.1, 10, 50, 100, 1000, 10_000)
_COUNTS = (-1, 0, 1, 2, 3, 4, 8, 16, 64)
_AXES = {-1: "last", -2: "second-last", -3: "third-last"}


class _Test(NamedTuple):
    text: str
    cases: frozenset[int]
    # Of two that fit alike, the lower is the simpler.
    cost: int


def find_condition(
    check: RecordedCheck, failing: Collection[int], passing: Collection[int]
) -> Condition | None:
    """Of these cases, which must be public."""
    wrong, right, fitting = set(failing), set(passing), []
    tests, trivial = _tests_of(check)
    # "When the text is not empty" is true, and says nothing.
    if min(len(wrong), len(right - trivial)) < 1 or len(right) < _FEWEST_PASSING:
        return None
    for test in (test for test in tests if wrong <= test.cases):
        spared, others = len(right & test.cases), len(right - test.cases)
        is_loose = len(wrong) < max(_FEWEST_IF_LOOSE, _LEAST_FAILING * (len(wrong) + spared))
        if right - test.cases <= trivial or (spared and (is_loose or test.cost > _SIMPLE)):
            continue
        # Of the ways in which as many cases could fail, how many would some condition fit as well?
        fits = math.comb(len(wrong) + spared, spared) * sum(t.cost <= test.cost for t in tests)
        if fits <= _CHANCE * math.comb(len(wrong) + len(right), len(wrong)):
            condition = Condition(test.text, len(wrong), len(wrong) + spared, others)
            fitting.append((spared, test.cost, len(test.text), condition))
    return min(fitting, key=lambda found: found[:3])[3] if fitting else None


@functools.lru_cache(maxsize=256)
def _tests_of(check: RecordedCheck) -> tuple[list[_Test], set[int]]:
    """And the cases whose answer is nothing."""
    public = frozenset(range(len(check.cases))) - set(check.secret_cases)
    traits: dict[tuple[str, str, int], set[int]] = defaultdict(set)
    measures: dict[str, dict[int, float]] = defaultdict(dict)
    for index in sorted(public):
        for name, value in _named(codec.decode(check.cases[index].inputs)):
            for trait in _traits(name, value):
                traits[trait].add(index)
            for measure, amount in _measures(name, value):
                measures[measure][index] = amount
    tests = [
        _Test(f"the input has this edge: {found.edge}", public.intersection(found.cases), 1)
        for found in check.edges
        if found.edge not in AUTOMATIC
    ]
    for (text, opposite, cost), cases in traits.items():
        tests.append(_Test(text, frozenset(cases), cost))
        tests += [_Test(opposite, public - cases, cost)] * bool(opposite)
    tests += [*_thresholds(measures), *_comparisons(measures)]
    simplest: dict[frozenset[int], _Test] = {}
    for test in sorted(tests, key=lambda test: (test.cost, len(test.text))):
        simplest.setdefault(test.cases, test)
    trivial = {n for n in public if _is_nothing(codec.decode(check.cases[n].expected))}
    return [test for test in simplest.values() if test.cases and test.cases != public], trivial


def _is_nothing(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_nothing, value.values()))
    return not (
        value.size if isinstance(value, np.ndarray) else value or type(value) in (int, float)
    )


def _named(inputs: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in inputs.items():
        yield f"`{name}`", value
        if type(value) is dict and len(value) <= _MAX_ENTRIES:
            entries = ((k, v) for k, v in value.items() if isinstance(v, np.ndarray | float | int))
            yield from ((f"`{name}[{key!r}]`", entry) for key, entry in entries)


def _traits(name: str, value: Any) -> Iterator[tuple[str, str, int]]:
    """Each with its opposite, if that is worth saying, and its cost."""
    if value is None:
        yield f"{name} is not given", f"{name} is given", 0
    elif isinstance(value, bool) or (isinstance(value, str) and 0 < len(value) <= _MAX_LABEL):
        yield f"{name} is {show(value)}", "", 1 if isinstance(value, bool) else 3
    elif isinstance(value, int) and value > 1:
        yield f"{name} is {'odd' if value % 2 else 'even'}", "", 4
    if isinstance(value, str):
        tests = {
            "a character outside ASCII": not value.isascii(),
            "white space": any(map(str.isspace, value)),
            "white space at an end": value != value.strip(),
            "a capital letter": value != value.lower(),
            "a digit": any(map(str.isdigit, value)),
            "a character that Unicode can normalise": value != unicodedata.normalize("NFKC", value),
        }
        yield from ((f"{name} has {what}", "", 2) for what, holds in tests.items() if holds)
    if isinstance(value, tuple | dict):
        steps = value.values() if isinstance(value, dict) else [value]
        words = (s[0] for s in steps if isinstance(s, tuple) and s and isinstance(s[0], str))
        yield from (
            (f"{name} has {show(word)}", "", 1) for word in words if len(word) <= _MAX_LABEL
        )
    if isinstance(value, list) and any(item is None for item in value):
        yield f"{name} holds a None", "", 2
    if isinstance(value, list) and set(map(type, value)) in ({int}, {float}, {str}):
        yield from _of_elements(name, np.array(value))
    if isinstance(value, np.ndarray) and value.size:
        yield f"{name} is {codec.dtype_name(value.dtype)}", "", 1
        yield from [(f"{name} is not contiguous", "", 1)] * codec.is_strided(value)
        yield from _of_elements(name, np.asarray(value))


def _of_elements(name: str, array: Any) -> Iterator[tuple[str, str, int]]:
    flat, kind = array.ravel(), array.dtype.kind
    if kind == "b":
        tests = {"a False": not flat.all(), "a True": flat.any()}
    else:
        tests = {
            "a value twice": len(np.unique(flat)) < flat.size,
            "a value twice in a row": kind != "f" and (flat[1:] == flat[:-1]).any(),
            "different values": (flat != flat[0]).any(),
            "a 0": kind in "if" and (flat == 0).any(),
            "a negative number": kind in "if" and (flat < 0).any(),
        }
    yield from ((f"{name} holds {what}", "", 3) for what, holds in tests.items() if holds)


def _measures(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if type(value) in (int, float):
        yield name, value
    elif isinstance(value, list | str | bytes | dict):
        yield f"the length of {name}", len(value)
    elif isinstance(value, np.ndarray):
        yield f"the number of axes of {name}", value.ndim
        for axis in list(_AXES)[: value.ndim]:
            yield f"the {_AXES[axis]} axis of {name}", value.shape[axis]
        if value.ndim:
            yield f"the number of rows in {name}", math.prod(value.shape[:-1])
        if value.size and value.dtype.kind in "if":
            yield f"the largest magnitude in {name}", float(np.abs(value).max())


def _thresholds(measures: dict[str, dict[int, float]]) -> Iterator[_Test]:
    for name, amounts in measures.items():
        is_size = "magnitude" in name
        cost = 3 if is_size or "rows" in name else 1 if "axes" in name else 2
        for step in _MAGNITUDES if is_size else _COUNTS:
            for word, holds in list(_RELATIONS.items())[: 4 if step in (-1, 0, 1, 2) else 2]:
                cases = frozenset(n for n, amount in amounts.items() if holds(amount, step))
                # Having such an axis at all is better said by the number of axes.
                extra = (
                    3 * ("axis" in name and step < 1)
                    + (step not in (0, 1))
                    + (word in ("under ", "not "))
                )
                yield _Test(f"{name} is {word}{step:g}", cases, cost + extra)


def _comparisons(measures: dict[str, dict[int, float]]) -> Iterator[_Test]:
    counts = {
        n: own for n, own in measures.items() if not any(w in n for w in ("magn", "rows", "axes"))
    }
    for (first, left), (second, right) in itertools.combinations(list(counts.items())[:16], 2):
        both = left.keys() & right.keys()
        for words, holds in _RELATIONS.items():
            cases = frozenset(n for n in both if holds(left[n], right[n]))
            yield _Test(f"{first} is {words}{second}", cases, 5)
