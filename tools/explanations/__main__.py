"""Prints the table of docs/course.md, or new weights for the engine."""

import argparse
import multiprocessing
import pprint
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from bench.setting import ROOT

from explanations.fitting import fit, rows_of
from explanations.measuring import measure
from gradeprop.recorder.course import assignments_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("fresh", "tuning", "fit"), nargs="?", default="fresh")
    job = parser.parse_args().job
    # The samples are of the assignments that are one file.
    names = [found.name for found in assignments_of(ROOT) if found.reference_file.exists()]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, context, max_tasks_per_child=1) as pool:
        if job == "fit":
            pprint.pprint(fit([rows for some in pool.map(rows_of, names) for rows in some]))
        else:
            for outcome, count in sorted(
                sum(pool.map(partial(measure, job), names), Counter()).items()
            ):
                print(f"{count:5}  {outcome}")


if __name__ == "__main__":
    main()
