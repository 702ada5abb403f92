"""Writing the feedback files and the LMS's import, and saying who is left out of that."""

from collections import defaultdict
from pathlib import Path

from gradeprop.classroom.feedback_files import feedback_text
from gradeprop.classroom.kept import Entry
from gradeprop.classroom.lms_import import LmsImport
from gradeprop.classroom.marking import Marked
from gradeprop.classroom.marks import Marks, marks_of
from gradeprop.classroom.regrading import Graded
from gradeprop.errors import some_of
from gradeprop.files import write_atomically, zipped
from gradeprop.model.config import Config
from gradeprop.model.report import Report

IMPORT_FILE, FEEDBACK_FOLDER, FEEDBACK_ZIP = "lms-import.csv", "feedback", "feedback.zip"


def feedback_file(out: Path, entry: Entry) -> Path:
    return out / FEEDBACK_FOLDER / f"{entry.id}.txt"


def hand_back(
    config: Config, graded: Graded, marked: Marked, lms_import: LmsImport | None, out: Path
) -> list[str]:
    """Returns what to tell the TA."""
    for_the_lms, rows, left_out = {}, [], defaultdict(list)
    for entry, report in graded.reports():
        text, marks = feedback_text(entry, report, config), marks_of(entry, report, config)
        write_atomically(feedback_file(out, entry), text)
        if entry.origin.feedback_file:
            for_the_lms[entry.origin.feedback_file] = text
        reason = _why_unmarked(entry, report, marks)
        if reason and (lms_import or entry.has_no_time):
            left_out[reason].append(entry.id)
        elif lms_import and marks.final is not None:
            for member in marked.members[entry.id]:
                if objection := lms_import.objection(member, marks.final):
                    left_out[objection].append(entry.id)
                else:
                    rows.append((entry, member, marks.final))
    for name, content in [
        (FEEDBACK_ZIP, for_the_lms and zipped(for_the_lms)),
        (IMPORT_FILE, rows and lms_import and lms_import.csv(rows)),
    ]:
        if content:
            write_atomically(out / name, content)
        else:  # An earlier run's would pass for this one's.
            (out / name).unlink(missing_ok=True)
    said = [f"No mark for {some_of(ids, 30)}: {reason}." for reason, ids in left_out.items()]
    if graded.absent:
        names = (f"[{student.name}]" for student in graded.absent)
        said.append(f"No upload was found for {len(graded.absent)}: {some_of(names, 30)}.")
    if lms_import:
        said.append(f"Marks to import into {lms_import.heading!r}: {len(rows)}.")
    return said


def _why_unmarked(entry: Entry, report: Report, marks: Marks) -> str:
    if entry.mismatch:
        return entry.mismatch
    if report.ungraded:
        return "not fully graded"
    # Gradescope would have told the student at once. Here somebody should look before it is a 0.
    if report.problem:
        return "nothing in the upload could be graded"
    if all(check.status == "not started" for check in report.checks if not check.on_gpu):
        return "the upload has only the handout's stubs"  # As a clone does from the start.
    if entry.has_no_time:
        return "the time of the upload is unknown; give it as `submitted` in --extensions"
    missing = [name for name, mark in marks.by_hand.items() if mark is None]
    return f"not marked yet in {', '.join(missing)}" if missing else ""
