"""Prints the tables of docs/performance.md. Every ratio comes from this one run."""

import argparse
import itertools
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from bench import edits, forms, one_submission, report, student_waits, whole_class
from bench.setting import ROOT, bench_assignment
from gradeprop.recorder.course import assignments_of

PARTS = ("class", "edits", "cold", "forms", "scaling", "report", "student")
WATCHED = [
    ("cross_entropy", "softmax", "softmax"),
    ("cross_entropy", "cross_entropy", "cross_entropy"),
    ("attention", "attention", "scaled_dot_product_attention"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="assignments; all by default")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--sample", type=int, default=24, help="submissions for each baseline")
    parser.add_argument("--otter", action="store_true", help="time Otter-Grader on the class too")
    parser.add_argument("--once", action="store_true", help="time the class once, not twice")
    options = parser.parse_args()
    # The baselines get one thread each too: more only slows them, on such small tensors.
    os.environ.update(OMP_NUM_THREADS="1", PYTHONPATH=str(ROOT / "tools"))
    single_files = (found for found in assignments_of(ROOT) if found.reference_file.exists())
    names = options.names or [assignment.name for assignment in single_files]
    parts = options.only or PARTS
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        scratches = (Path(folder, str(number)) for number in itertools.count())
        if "class" in parts:
            table(
                whole_class.HEADER,
                (
                    whole_class.throughput(
                        bench_assignment(n),
                        next(scratches),
                        options.sample,
                        options.otter,
                        once=options.once,
                    )
                    for n in names
                ),
            )
        if "edits" in parts:
            table(
                edits.HEADER,
                (edits.after_edits(bench_assignment(n), next(scratches)) for n in names),
            )
        if "cold" in parts:
            table(
                one_submission.HEADER,
                (one_submission.cold(bench_assignment(n), next(scratches)) for n in names),
            )
        if "forms" in parts:
            chosen = options.names or forms.ASSIGNMENTS
            table(forms.HEADER, (forms.costs(bench_assignment(n), next(scratches)) for n in chosen))
        if "scaling" in parts:
            print(
                *whole_class.scaling(bench_assignment("cross_entropy"), next(scratches)), sep="\n"
            )
        if "report" in parts:
            table(report.HEADER, report.growth(bench_assignment("cross_entropy"), next(scratches)))
        if "student" in parts:
            for name, exercise, function in WATCHED:
                print(
                    student_waits.watch_against_pytest(
                        bench_assignment(name), exercise, function, next(scratches)
                    )
                )
            print(*student_waits.help_against_torch())


def table(header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
