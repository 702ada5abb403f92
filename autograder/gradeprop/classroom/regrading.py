"""Grading a whole class."""

import concurrent.futures
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from tqdm import tqdm

from gradeprop.classroom.ledger import Ledger
from gradeprop.classroom.pools import Pool
from gradeprop.classroom.roster import Hand
from gradeprop.errors import GradepropError
from gradeprop.files import write_atomically
from gradeprop.gradescope.results import results_json
from gradeprop.grading.intake import Submission, take_in
from gradeprop.grading.judge import grader_error
from gradeprop.records.recording import Recording
from gradeprop.records.report import Report

LEDGER_FOLDER = ".reports"

# Enough waiting that no core idles, and few enough that memory does not grow with the class.
_QUEUED_PER_CORE = 4


class Graded(NamedTuple):
    """Reports are read from disk one at a time, as often as an output needs them."""

    hands: list[Hand]
    digests: dict[str, str]
    ledger: Ledger
    newly_graded: int

    def reports(self) -> Iterator[tuple[Hand, Report]]:
        return ((hand, self.ledger.get(self.digests[hand.id])) for hand in self.hands)


def regrade(
    recording: Recording, hands: list[Hand], out: Path, start: Callable[[], Pool]
) -> Graded:
    """Writes out/results/ID.json as each submission is done. `start` is called if any needs it."""
    with contextlib.ExitStack() as stack:
        progress = stack.enter_context(tqdm(total=len(hands), unit=" submissions", disable=None))
        run = _Run(recording, out, progress)
        pool: Pool | None = None
        for hand in hands:
            if submission := run.take(hand):
                pool = pool or stack.enter_context(contextlib.closing(start()))
                run.pending[pool.submit(submission)] = run.digests[hand.id]
                run.collect(leaving=_QUEUED_PER_CORE * pool.size)
        run.collect(leaving=0)
    for path in (out / "results").glob("*.json"):
        if path.stem not in run.digests:
            path.unlink()
    return Graded(hands, run.digests, run.ledger, run.newly_graded)


class _Run:
    def __init__(self, recording: Recording, out: Path, progress: "tqdm[Any]") -> None:
        self._recording, self._out, self._progress = recording, out, progress
        self.ledger = Ledger(out / LEDGER_FOLDER, recording.build)
        self.digests: dict[str, str] = {}
        self.pending: dict[concurrent.futures.Future[bytes], str] = {}
        self.newly_graded = 0
        self._waiting: dict[str, list[str]] = {}

    def take(self, hand: Hand) -> Submission | None:
        """The submission, unless the same one has been graded or is being graded."""
        try:
            submission = take_in(hand.list_upload, self._recording)
        except OSError as error:
            digest = self.digests[hand.id] = f"unread-{len(self.digests)}"
            self.ledger.put(digest, msgspec.msgpack.encode(grader_error(self._recording, error)))
            self._write(digest, [hand.id])
            return None
        digest = self.digests[hand.id] = submission.digest()
        if digest in self._waiting:
            self._waiting[digest].append(hand.id)
        elif self.ledger.has(digest):
            self._write(digest, [hand.id])
        else:
            self._waiting[digest] = [hand.id]
            return submission
        return None

    def collect(self, *, leaving: int) -> None:
        while len(self.pending) > leaving:
            done, _ = concurrent.futures.wait(self.pending, return_when="FIRST_COMPLETED")
            for future in done:
                digest = self.pending.pop(future)
                self.ledger.put(digest, self._report_of(future))
                self.newly_graded += 1
                self._write(digest, self._waiting.pop(digest))

    def _report_of(self, future: concurrent.futures.Future[bytes]) -> bytes:
        try:
            return future.result()
        except GradepropError:
            raise
        except (concurrent.futures.BrokenExecutor, concurrent.futures.CancelledError):
            raise GradepropError("a grading process was lost; run this again to resume") from None
        except Exception as error:
            return msgspec.msgpack.encode(grader_error(self._recording, error))

    def _write(self, digest: str, ids: list[str]) -> None:
        results = results_json(self.ledger.get(digest), self._recording.config.policy)
        for id in ids:
            write_atomically(self._out / "results" / f"{id}.json", results)
        self._progress.update(len(ids))
