"""Listings of students' code, and the functions that are the same in several."""

import html
import re

import pytest
from msgspec.structs import replace

from gradeprop.classroom.kept import KeptReports
from gradeprop.classroom.listings import Listings
from gradeprop.classroom.similarity import find_matches
from gradeprop.model.config import Config
from gradeprop.model.messages import Setup
from gradeprop.model.recording import Recording

SOURCE = '''
class Model:
    def step(self, rows, rate):
        """One step."""
        total = 0
        for row in rows:
            error = predict(row, self.weight) - row[-1]
            self.weight = self.weight - rate * error * np.sum(row, axis=0)
            total += abs(error)
        return total / len(rows)
'''
RECORDING = Recording(
    name="a",
    config=Config("A", {}),
    setup=Setup(()),
    stand_ins={},
    stand_in_source="",
    given={},
    checks=[],
    stubs="def predict(): ...\ndef other(): ...",
)


def listing(source, folder, recording=RECORDING):
    store, name = KeptReports(folder), f"build-{abs(hash(source))}"
    store.keep_code(name, {"a.py": source.encode() if isinstance(source, str) else source})
    [found] = Listings(recording, store).of(name)
    return found


def form(source, folder, recording=RECORDING):
    [function] = listing(source, folder, recording).functions
    return function.form


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("One step.", "Another\n docstring.", True),
        ("total = 0", "total: float = (0)  # A comment.\n", True),
        ("error", "max", True),
        ("rows", "data", True),
        ("weight", "w", True),
        ("np.", "numpy.", True),
        ("step(self", "update(self", True),
        ("total = 0", "total = 1", False),
        ("- rate", "+ rate", False),
        ("np.sum", "np.mean", False),
        ("axis=", "initial=", False),
        ("abs(", "round(", False),
        ("predict", "other", False),
        ("len(rows)", "len(row)", False),
    ],
)
def test_only_comments_layout_and_names_may_differ(old, new, is_same, tmp_path):
    assert (form(SOURCE.replace(old, new), tmp_path) == form(SOURCE, tmp_path) != "") == is_same


def test_trivial_and_handed_out_functions_are_left_out(tmp_path):
    assert not form("def f(x):\n    e = np.exp(x - x.max())\n    return e / e.sum()", tmp_path)
    assert not form(SOURCE, tmp_path, replace(RECORDING, stubs=SOURCE))
    assert not form(SOURCE, tmp_path, replace(RECORDING, given={"model.py": SOURCE.encode()}))


def test_a_match_has_all_that_its_submissions_share_and_the_rarest_comes_first():
    pair, common = {"rare": 10, "common": 10}, {"common": 10}
    matches = find_matches({"a": common, "b": pair, "c": pair, "d": {"own": 99}})
    assert matches == [(("b", "c"), {"rare", "common"}), (("a", "b", "c"), {"common"})]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf\r\n\r\nx = '<b>&lt;'\r\nlast",
        b"# coding: latin-1\r\x0c\rx = '\xe9'\rlast",
        b"# coding: rot13\n\xff\x00\ndef broken(:\nlast",
        b"x = '''\ndef f():\n'''\nlast",
        b"\n\ndef f(): return " + b"1+" * 900 + b"1\nlast",
        b"\n\nx = " + b"(" * 900 + b"\nlast",
    ],
    ids=["windows", "old mac", "not Python", "a string", "deep", "deeper"],
)
def test_any_file_is_listed_as_text_with_pythons_line_numbers(content, tmp_path):
    lines = [re.sub(r'</?span( class="\w+")?>', "", x) for x in listing(content, tmp_path).lines]
    assert html.unescape(lines[3]) == "last" and "<" not in "".join(lines)


def test_a_huge_file_is_cut(tmp_path):
    found = listing(b"#" * 10**6, tmp_path)
    assert found.is_cut and len("".join(found.lines)) < 2000
