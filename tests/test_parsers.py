"""Whatever a worker or an archive holds, the answer is a value or a clear refusal."""

import contextlib
import io
import zipfile
from pathlib import PurePosixPath

import msgspec
import numpy as np
import pytest
from harness import recording_of
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from gradeprop.feedback.text import describe_failure
from gradeprop.files import zipped
from gradeprop.judge import uploads
from gradeprop.judge.intake import take_in
from gradeprop.judge.verdicts import failure_of
from gradeprop.kinds.registry import kind_of
from gradeprop.model import codec
from gradeprop.model.bulk_compare import BulkComparer
from gradeprop.model.compare import compare
from gradeprop.model.messages import Answer, Fault, FramingError, Reply, receive_reply, send
from gradeprop.model.solution import write_files

thorough = settings(max_examples=400)

ARRAYS = hnp.arrays(
    st.sampled_from([np.float32, np.float64, np.int64, np.uint8, bool]),
    hnp.array_shapes(min_dims=0, min_side=0),
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | ARRAYS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text() | st.tuples(st.integers(0, 9)), inner, max_size=3)
    ),
    max_leaves=6,
)
FORGED_ARRAYS = st.builds(
    lambda code, fields: msgspec.msgpack.encode(
        msgspec.msgpack.Ext(code, msgspec.msgpack.encode(fields))
    ),
    st.integers(0, 6),
    st.tuples(
        st.sampled_from(["<f8", "|O", "|b1", "V999999999"]),
        st.lists(st.sampled_from([-1, 0, 1, 2, 2**30, 2**62]), max_size=70),
        st.none() | st.lists(st.integers(-9, 9)),
        st.sampled_from([b"", bytes(8), bytes(16)]),
    ),
)


@st.composite
def damaged(draw, originals):
    data = bytearray(draw(originals))
    for _ in range(draw(st.integers(0, 4))):
        data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))])


def framed(message):
    send(pipe := io.BytesIO(), message)
    return pipe.getvalue()


@pytest.fixture(scope="module")
def recording(tally):
    return recording_of(tally, "tally")


@given(VALUES)
def test_a_value_survives_the_wire(value):
    assert compare(value, codec.decode_untrusted(codec.encode(value)), dtypes=True).error == 0


@thorough
@given(blob=st.binary() | damaged(VALUES.map(codec.encode)) | FORGED_ARRAYS)
def test_any_answer_gets_a_verdict_and_a_description(recording, blob):
    for check in recording.checks:
        case, answer = check.cases[-1], Answer(blob)
        kind = kind_of(check.kinds)
        found = kind.assess(case, answer)
        assert not found.passed
        assert 0 < len(describe_failure(failure_of(kind, case, answer, found), check.kinds)) < 5000


@thorough
@given(
    st.binary()
    | damaged(
        st.just(
            framed(Reply([Answer(b"abc"), Answer(fault=Fault("banned", "x"))], printed={0: "é"}))
        )
    )
)
def test_any_message_is_read_or_refused(stream):
    with contextlib.suppress(FramingError, EOFError):
        assert isinstance(receive_reply(io.BytesIO(stream), 1000), Reply)


@pytest.mark.parametrize("depth", [codec.MAX_DEPTH + 2, 1_000_000])
@pytest.mark.parametrize("opening", [b"\x91", b"\x81\x00", b"\x81\x91"])
def test_deep_nesting_is_refused(opening, depth):
    nested = opening * depth + b"\x00"
    with pytest.raises(codec.MalformedError):
        codec.decode_untrusted(nested)
    body = b"\x81\xa7unknown" + nested * (depth > 100) + b"\xc1"
    with pytest.raises(FramingError):
        receive_reply(io.BytesIO(len(body).to_bytes(4, "big") + body), 2**24)


def test_an_oversized_message_is_refused_unread():
    with pytest.raises(FramingError, match="past the limit"):
        receive_reply(io.BytesIO(b"\xff" * 4), 1000)
    with pytest.raises(codec.MalformedError):
        codec.decode_untrusted(b"\xdd\xff\xff\xff\xff")


def submission_in(content, recording):
    return take_in(
        lambda: {PurePosixPath("a.zip"): uploads.Entry(len(content), lambda: content)}, recording
    )


NAMES = st.lists(
    st.sampled_from(["..", ".", "", "a", "tally.py", "C:", "\\", "é\n", "x" * 300]),
    min_size=1,
    max_size=4,
).map("/".join)
ZIPS = st.dictionaries(NAMES.filter(bool), st.binary(), max_size=4).map(
    lambda files: zipped({**files, "tally.py": b"x = 1"})
)


@thorough
@given(content=st.binary() | ZIPS | damaged(ZIPS))
def test_any_archive_gives_safe_files_or_a_message(recording, tmp_path_factory, content):
    submission = submission_in(content, recording)
    assert bool(submission.problem) != ("tally.py" in submission.solution.files)
    if len(submission.solution.files) > 1:
        folder = tmp_path_factory.mktemp("upload")
        write_files(submission.solution.files, folder)
        assert sum(path.is_file() for path in folder.rglob("*")) == len(submission.solution.files)


def test_archives_past_a_limit_are_refused(recording, monkeypatch):
    assert "nested" in submission_in(zipped({"a/" * 99 + "tally.py": b""}), recording).problem
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("tally.py", "x = 1")
    assert "compression" in submission_in(buffer.getvalue(), recording).problem
    monkeypatch.setattr(uploads, "MAX_ENTRIES", 2)
    assert "over 2 files" in submission_in(zipped(dict.fromkeys("abc", b"")), recording).problem
    monkeypatch.setattr(uploads, "MAX_ZIP_BYTES", 10)
    assert "larger than" in submission_in(zipped({"a": b""}), recording).problem


@thorough
@given(st.lists(VALUES, min_size=1, max_size=3), st.data())
def test_comparing_in_bulk_passes_only_what_compare_does(values, data):
    expected = list(map(codec.encode, values))
    comparer = BulkComparer(expected, [0.5] * len(values))
    joined = bytearray(expected[0])
    joined[data.draw(st.integers(0, len(joined) - 1))] = data.draw(st.integers(0, 255))
    if (worst := comparer.worst_error([bytes(joined), *expected[1:]])) is not None:
        found = compare(codec.decode(expected[0]), codec.decode_untrusted(bytes(joined)), 0.5)
        assert found.error == pytest.approx(worst) and worst < 1


def test_comparing_in_bulk_holds_each_float_to_its_own_bound():
    def encoded(first, second, third, label="a"):
        return [codec.encode({"x": np.array([first, second], np.float32), label: [third, 7]})]

    comparer = BulkComparer(encoded(1, -np.inf, 2.0), [{"x": np.array([0.5, 1]), "a": 4.0}])
    assert comparer.worst_error(encoded(1.25, -np.inf, 2.0)) == 0.5
    assert comparer.worst_error(encoded(1, -np.inf, 5.0)) == 0.75
    wrong = [(2, -np.inf, 2.0), (np.nan, -np.inf, 2.0), (1, 0, 2.0), (1, -np.inf, 2.0, "b")]
    assert [comparer.worst_error(encoded(*answer)) for answer in wrong] == [None] * 4
