"""A small class, as Gradescope exports one."""

import csv
import json

from harness import RIGHT, with_function

WRONG_SLOPE = with_function("slope(x)", "return x")
METADATA = """---
submission_1:
  :submitters: &group
  - :name: 李雷 Müller
    :sid: '00123'
    :email: one@example.edu
  - :name: "=SUM(A1)"
    :sid: 0042
    :email: two@example.edu
  :created_at: 2027-03-01 23:58:00.000000000 Z
  :score: 100.0
  :results:
    score: 100.0
  :history:
  - :submitters: *group
    :score: 3.0
...
submission_2:
  :submitters:
  - :name: "<img src=x onerror=alert(1)>"
    :sid:
    :email: three@example.edu
  :score: 100.0
...
"""
SOURCES = {
    1: RIGHT,
    2: with_function("shares(x)", "print('</pre><script>alert(1)</script>')", "return x / x.sum()"),
    3: WRONG_SLOPE,
    4: with_function("slope(x)", "return x + 0"),
    5: "import os; os._exit(1)",
}


def export_files():
    more = "".join(
        f"submission_{n}:\n  :submitters:\n  - :name: Student {n}\n  :score: 0\n"
        for n in range(3, 7)
    )
    files = {f"submission_{n}/tally.py": source for n, source in SOURCES.items()}
    files["submission_metadata.yml"] = METADATA + more
    return {f"assignment_7_export/{name}": text.encode() for name, text in files.items()}


def rows(out):
    with (out / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def verdicts(path):
    results = json.loads(path.read_text())
    return results["score"], results["tests"]


def all_verdicts(out):
    return {path.stem: verdicts(path) for path in (out / "results").glob("*.json")}


def slow_class(size):
    """Distinct submissions, slow enough that a run can be interrupted."""
    pause = "\nimport time; time.sleep(0.2)"
    return {f"s{n:02}/tally.py": f"{(RIGHT, WRONG_SLOPE)[n % 2]}{pause} # {n}" for n in range(size)}
