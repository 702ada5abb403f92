"""How the report's size, and the time to open and to filter it, grow with the class."""

import random
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from browsers import BROWSERS, MissingBrowserError, browser
from selenium.webdriver.remote.webdriver import WebDriver

from bench.classes import make_class, write_class
from bench.setting import seconds_of, start_regrade
from gradeprop.classroom.export_metadata import Student
from gradeprop.classroom.kept import Entry, KeptReports, read_entries
from gradeprop.classroom.regrading import Graded
from gradeprop.classroom.report import Summary, report_html
from gradeprop.files import write_atomically
from gradeprop.model.recording import Recording
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment

SIZES = (300, 3000)
HEADER = ["report", *(f"{size:,} students" for size in SIZES), "ratio"]
_GRADED, _REPEATS = 120, 9

# Milliseconds by the page's own clock, so that the driver's delays flatter no ratio.
_WHEN_SHOWN = """
const [address, done] = arguments;
const start = address ? performance.now() : 0;
new PerformanceObserver((marks) => {
  const mark = marks.getEntries().find(({startTime}) => startTime > start);
  if (mark) done(mark.startTime - start);
}).observe({type: "mark", buffered: true});
if (address) location.hash = address;
"""
_TYPING = """
const [text, done] = arguments;
const box = document.querySelector("input[type=search]");
let spent = 0;
for (let n = 1; n <= text.length; n++) {
  const start = performance.now();
  box.value = text.slice(0, n);
  box.dispatchEvent(new Event("input", {bubbles: true}));
  document.body.offsetHeight;
  spent += performance.now() - start;
}
done([spent / text.length, document.querySelectorAll("tbody tr").length]);
"""


def growth(assignment: Assignment, scratch: Path) -> Iterator[list[str]]:
    built = build(assignment)
    write_class(make_class(built, _GRADED), assignment.name, scratch / "class")
    if start_regrade(assignment, scratch / "class", scratch / "out").wait():
        raise SystemExit(f"{assignment.name}: regrade failed")
    yield from measured(built.grader, scratch / "out", scratch)


def measured(recording: Recording, out: Path, scratch: Path) -> Iterator[list[str]]:
    pages = [scratch / str(size) / "report.html" for size in SIZES]
    seconds = [_write(recording, out, size, page) for size, page in zip(SIZES, pages)]
    yield _row("writing it", seconds, "s")
    yield _row("the file", [page.stat().st_size / 1e6 for page in pages], "MB")
    actions: dict[str, Callable[[WebDriver, Path], float]] = {
        "opening it": _open,
        "opening it at the table": lambda driver, page: _open(driver, page, "#/students"),
        "opening it at a student's code": lambda driver, page: _open(
            driver, page, "#/student/submission_123"
        ),
        "a key in the search box": _search,
        "filtering by a bar": lambda driver, page: _follow(driver, page, "#/scores/10"),
    }
    for name in BROWSERS:
        try:
            with browser(name) as driver:
                for label, action in actions.items():
                    # In turns, since a shared machine's speed drifts.
                    runs = [[action(driver, page) for page in pages] for _ in range(_REPEATS)]
                    yield _row(f"{label}, {name}", [*map(statistics.median, zip(*runs))], "ms")
        except MissingBrowserError as error:
            yield [f"not run: {error}", "", "", ""]


def _write(recording: Recording, out: Path, size: int, page: Path) -> float:
    """The graded submissions over again. A random comment makes each line that they wrote new."""
    source, store, rng = KeptReports(out), KeptReports(page.parent), random.Random(0)
    originals, issued = read_entries(out, source), {b"", *recording.stubs.encode().split(b"\n")}
    entries = []
    for n in range(size):
        original, name = originals[n % len(originals)].report, f"{recording.build}-{n}"
        store.put(name, (source.folder / original).read_bytes())
        files = {
            path: b"\n".join(
                line if line in issued else b"%s  # %x" % (line, rng.getrandbits(24))
                for line in content.split(b"\n")
            )
            for path, content in source.code(original).items()
        }
        store.keep_code(name, files)
        student = Student(f"Student {n}", f"{n:08}", f"s{n}@example.edu")
        entries.append(Entry(f"submission_{n}", (student,), None, name))
    graded = Graded(entries, store, 0, 0)
    return seconds_of(
        lambda: write_atomically(page, report_html(recording, graded, Summary(recording, graded)))
    )


def _open(driver: WebDriver, page: Path, address: str = "") -> float:
    driver.get("about:blank")
    driver.get(page.as_uri() + address)
    return driver.execute_async_script(_WHEN_SHOWN, "")


def _follow(driver: WebDriver, page: Path, address: str) -> float:
    _open(driver, page, "#/students")
    return driver.execute_async_script(_WHEN_SHOWN, address)


def _search(driver: WebDriver, page: Path) -> float:
    _open(driver, page, "#/students")
    milliseconds, rows = driver.execute_async_script(_TYPING, "s123@example")
    if rows != 1:
        raise SystemExit("the search did not find its one student, so the timing means nothing")
    return milliseconds


def _row(label: str, figures: list[float], unit: str) -> list[str]:
    return [
        label,
        *(f"{figure:.3g} {unit}" for figure in figures),
        f"{figures[1] / figures[0]:.1f}",
    ]
