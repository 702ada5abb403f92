"""One small class, as each LMS hands it to a TA, and `regrade` without its start-up time."""

import contextlib
import csv
import io
import os
import subprocess
from concurrent.futures import Future
from unittest import mock

from classroom import WRONG_SLOPE
from harness import RIGHT, write_files
from typer.main import get_command

from gradeprop.classroom import command
from gradeprop.classroom.pools import finish
from gradeprop.cli.app import app
from gradeprop.sandbox.trusted_launcher import TrustedLauncher

PDF = b"%PDF-1.7"
USES_HELPER = "from my_helper import *"
# The first student has a helper and a write-up, the second tried twice, the third is late.
NAMES = ["Student One", "Student_Two Example", "学生 Três"]
ABSENT = "Student Four"

CANVAS = {
    "onestudent_101_9001_tally.py": USES_HELPER,
    "onestudent_101_9002_my_helper-1.py": RIGHT,
    "onestudent_101_9003_write up_1_2.pdf": PDF,
    "examplestudent_two_102_9004_tally-2.py": WRONG_SLOPE,
    "três学生_LATE_103_9005_tally.py": RIGHT,
}
CANVAS_GRADEBOOK = """\
Student,ID,SIS User ID,SIS Login ID,Section,Quiz (70),Tallies (71),Current Score
,,,,,,Manual Posting,
    Points Possible,,,,,5.00,100.00,(read only)
"One, Student",101,0011,s1@example.edu,A,4.00,,80
"Example, Student_Two",102,0012,s2@example.edu,A,3.00,,60
"Três, 学生",103,0013,s3@example.edu,B,,,
"Four, Student",104,0014,s4@example.edu,B,,,
"Student, Test",105,,8f3a,A,,,
"""

MOODLE = {
    "Student One_501_assignsubmission_file/tally.py": USES_HELPER,
    "Student One_501_assignsubmission_file/my_helper.py": RIGHT,
    "Student One_501_assignsubmission_file/write up.pdf": PDF,
    "Student One_501_assignsubmission_onlinetext/onlinetext.html": "<p>Hello</p>",
    "Student Two Example_502_assignsubmission_file_/tally.py": WRONG_SLOPE,
    "学生 Três_503_assignsubmission_file_tally.py": RIGHT,
}
MOODLE_WORKSHEET = """\
Identifier,"Full name","ID number","Email address",Status,Grade,"Maximum Grade",\
"Last modified (submission)","Last modified (grade)","Feedback comments"
"Participant 501","Student One",0011,s1@example.edu,"Submitted for grading -  - ",,100.00,\
"Monday, 1 March 2027, 11:59 PM",-,Keep this
"Participant 502","Student_Two Example",0012,s2@example.edu,"Submitted for grading",,100.00,\
"Monday, 1 March 2027, 9:00 AM",-,
"Participant 503","学生 Três",0013,s3@example.edu,"Submitted for grading - 1 day late",,100.00,\
"Wednesday, 3 March 2027, 12:30 AM",-,
"Participant 504","Student Four",0014,s4@example.edu,"No submission",,100.00,-,-,
"""


def attempt(name, username, time, files, title="HW_1 Tallies"):
    """Blackboard's receipt, and the files. It spells what is not ASCII in its own way."""
    start = f"{title}_{username}_attempt_{time}"
    stored = {file: f"{start}_{file.encode('ascii', 'replace').decode()}" for file in files}
    receipt = f"Name: {name} ({username})\r\nAssignment: {title}\r\n\r\nFiles:\r\n"
    receipt += "".join(
        f"\tOriginal filename: {a}\r\n\tFilename: {b}\r\n" for a, b in stored.items()
    )
    return {f"{start}.txt": receipt} | {stored[file]: text for file, text in files.items()}


WITH_HELPER = {"tally.py": USES_HELPER, "my_helper.py": RIGHT, "write up.pdf": PDF}
BLACKBOARD = (
    attempt(NAMES[0], "s_1", "2027-03-01-23-58-00", WITH_HELPER)
    | attempt(NAMES[1], "s_2", "2027-02-27-10-00-00", {"tally.py": RIGHT})
    | attempt(NAMES[1], "s_2", "2027-02-28-10-00-00", {"tally.py": WRONG_SLOPE})
    | attempt(NAMES[1], "s_2", "2027-03-09-10-00-00", {"essay.pdf": PDF})
    | attempt(NAMES[2], "s_3", "2027-03-03-00-30-00", {"tally.py": RIGHT})
)
BLACKBOARD_GRADEBOOK = """\
"Last Name"\t"First Name"\t"Username"\t"Student ID"\t"Last Access"\t"Total [Total Pts: up to 105 \
Score] |80"\t"Tallies [Total Pts: 100 Score] |81"
"One"\t"Student"\t"s_1"\t"0011"\t"2027-03-01 23:59:00"\t""\t"Needs Grading"
"Example"\t"Student_Two"\t"s_2"\t"0012"\t""\t""\t"Needs Grading"
"Três"\t"学生"\t"s_3"\t"0013"\t""\t""\t"Needs Grading"
"Four"\t"Student"\t"s_4"\t"0014"\t""\t""\t""
""".encode("utf-16")

CLASSROOM_ROSTER = """\
"identifier","github_username","github_id","name"
"Student One","one","1",""
"Student_Two Example","student-one","2","nickname"
"学生 Três","Three","3",""
"Student Four","","",""
"""


def clones(folder):
    def commit(name, time, files):
        clone = write_files(folder / f"hw-1-{name}", files)
        who = {
            f"GIT_{role}_{key}": "x"
            for role in ("AUTHOR", "COMMITTER")
            for key in ("NAME", "EMAIL")
        }
        settings = {"GIT_COMMITTER_DATE": time, "GIT_CONFIG_GLOBAL": os.devnull}
        script = "git init -q --template= && git add . && git commit -qm work"
        subprocess.run(script, shell=True, cwd=clone, env=os.environ | who | settings, check=True)

    commit("one", "2027-03-02T04:58:00Z", WITH_HELPER)
    commit("one", "2027-03-20T00:00:00Z", {".github/feedback.md": "From the staff"})
    commit("student-one", "2027-02-27T10:00:00Z", {"tally.py": RIGHT})
    commit("student-one", "2027-02-28T10:00:00Z", {"tally.py": WRONG_SLOPE})
    commit("three", "2027-03-03T14:30:00+09:00", {"tally.py": RIGHT})
    return folder


def table(path):
    return list(csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


class TrustingPool:
    """The tests' own code needs no confinement, and is graded once for each build."""

    size = 1

    def __init__(self):
        self.done, self.launchers = {}, {}

    def start(self, recording, *_):
        self.recording = recording
        return self

    def submit(self, task):
        recording = self.recording
        if (key := (recording.build, repr(task.submission))) not in self.done:
            if recording.build not in self.launchers:
                self.launchers[recording.build] = TrustedLauncher(recording.setup)
            self.done[key] = finish(recording, self.launchers[recording.build], task)[1]
        future = Future()
        future.set_result(self.done[key])
        return future

    def close(self):
        """It serves the next run too."""

    def regrade(self, course, *arguments):
        with (
            contextlib.chdir(course),
            contextlib.redirect_stdout(output := io.StringIO()),
            mock.patch.multiple(command, _pool=self.start, require_confinement=mock.Mock()),
        ):
            get_command(app).main(["regrade", "tally", *map(str, arguments)], standalone_mode=False)
        return output.getvalue()
