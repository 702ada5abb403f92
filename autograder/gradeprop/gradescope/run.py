"""Grading one upload into results.json: the one path of `run_autograder` and `gradeprop grade`."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gradeprop.files import write_atomically
from gradeprop.gradescope.metadata import read_metadata
from gradeprop.gradescope.policy import Standing, needs_metadata, standing_of
from gradeprop.gradescope.results import results_json
from gradeprop.gradescope.results_file import ResultsFile
from gradeprop.grading.connection import Launcher
from gradeprop.grading.intake import read_submission
from gradeprop.grading.judge import grade, grader_error
from gradeprop.records.recording import Recording
from gradeprop.records.report import Report


def grade_upload(
    recording: Recording,
    start: Callable[[], Launcher],
    upload: Path,
    results: Path,
    metadata: Path | None,
) -> Report | None:
    """Whatever goes wrong, `results` is valid. None means that no attempt was left."""
    policy, standing, failure = recording.config.policy, Standing(), None
    if metadata and needs_metadata(policy):
        try:
            standing = standing_of(policy, read_metadata(metadata))
        except Exception as error:
            failure = grader_error(recording, error)
    if standing.is_refused:
        write_atomically(
            results, json.dumps(standing.carried_forward(policy)).encode(), private=True
        )
        return None
    render = partial(results_json, policy=policy, standing=standing)
    file = ResultsFile(results, render, grader_error(recording))
    try:
        report = failure or grade(
            recording, start(), read_submission(upload, recording), on_progress=file.update
        )
    except Exception as error:
        report = grader_error(recording, error)
    file.finish(report)
    return report
