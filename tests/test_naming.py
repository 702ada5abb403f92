"""When a known mistake is named, on answers that are written out here."""

import pytest

from gradeprop.feedback.naming import Attempt, matching_mistakes, name_mistakes
from gradeprop.kinds.registry import kind_of
from gradeprop.model import codec
from gradeprop.model.messages import Answer, Fault
from gradeprop.model.recording import Case, Code, RecordedCheck, RecordedMistake

RIGHT = [float(n) for n in range(8)]


def answer(value):
    is_crash = isinstance(value, str)
    return Answer(fault=Fault("exception", value)) if is_crash else Answer(codec.encode(value))


def check_with(**mistakes):
    recorded = [
        RecordedMistake(name, "", {n: v and answer(v) for n, v in wrong.items()})
        for name, wrong in mistakes.items()
    ]
    cases = [Case(b"", codec.encode(value), 1e-5) for value in RIGHT]
    return RecordedCheck(id="", exercise="", code=Code("", ""), cases=cases, mistakes=recorded)


SOME = dict.fromkeys([1, 2, 3], "ValueError: max() of nothing")


@pytest.mark.parametrize(
    ("known", "given", "is_match"),
    [
        ({1: 5.0, 2: 9.0}, {1: 5.0, 2: 9.0}, True),
        ({1: 5.0, 2: 9.0}, {1: 5.001, 2: 9.0}, True),
        ({1: 5.0, 2: 9.0}, {1: 5.1, 2: 9.0}, False),
        ({1: 5.0, 2: 9.0}, {1: 5.0}, False),
        ({1: 5.0}, {1: 5.0, 2: 9.0}, False),
        ({1: 5.0}, {1: 5.0, 2: 2.00002}, True),
        ({1: 5.0, 2: None}, {1: 5.0, 2: 7.0}, True),
        ({1: 5.0, 2: None}, {1: 5.0}, False),
        ({1: "KeyError: 3"}, {1: "KeyError: 4"}, True),
        ({1: "KeyError: 3"}, {1: "IndexError: too far"}, False),
        (SOME, dict.fromkeys(SOME, "IndexError: too far"), True),
        (SOME, dict.fromkeys(SOME, "TypeError: no"), False),
        (dict.fromkeys(range(8), "TypeError: a"), dict.fromkeys(range(8), "TypeError: b"), False),
    ],
)
def test_a_match_fails_the_same_cases_in_the_same_way(known, given, is_match):
    check, kind = check_with(it=known), kind_of({})
    answers = [answer(given.get(index, value)) for index, value in enumerate(RIGHT)]
    attempt = Attempt(check, kind, answers, list(map(kind.assess, check.cases, answers)))
    assert matching_mistakes(attempt) == ["it"] * is_match


def test_the_mistake_that_explains_most_is_named_unless_a_passed_check_rules_it_out():
    matches = {"first": ["a", "b"], "second": ["a"], "third": ["c", "d"]}
    assert name_mistakes(matches, []) == {"first": ["a"], "second": ["a"], "third": ["c", "d"]}
    passed = [check_with(a={0: 1.0})]
    assert name_mistakes(matches, passed) == {"first": ["b"], "second": [], "third": ["c", "d"]}
