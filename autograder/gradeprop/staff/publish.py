"""Writing an assignment's stubs and zips."""

import re
import sys
import zipfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec

from gradeprop.errors import GradepropError, Problems
from gradeprop.feedback.text import CONTACT_STAFF
from gradeprop.files import as_source, digest, read_source, unzipped, write_atomically, zipped
from gradeprop.judge.replays import strided_cases
from gradeprop.model.config import Exercise
from gradeprop.model.edges import MODIFIED, STRIDES, default_price
from gradeprop.model.manifest import (
    FOLDER,
    GRADER_FILE,
    MANIFEST_FILE,
    PYTHONS,
    Manifest,
    fingerprint,
)
from gradeprop.model.recording import RECORDING_FILE, Recording, decode_recording
from gradeprop.model.report import total
from gradeprop.model.solution import Files, files_of
from gradeprop.recorder.build import Built, build
from gradeprop.recorder.changes import changes_between
from gradeprop.recorder.course import Assignment
from gradeprop.staff import requirements
from gradeprop.staff.leaks import named_files, require_no_solutions
from gradeprop.staff.notebook_edition import Texts, notebook_edition
from gradeprop.staff.requirements import engine_wheel

# Two TAs' builds both add a line to the list of handouts, and git should keep the two.
_GIT_ATTRIBUTES = b"handouts.txt merge=union\ndrawn/* binary\n"


class Published(NamedTuple):
    folder: Path
    grader: Recording
    # Against the autograder.zip that was there before. None if there was none.
    changed_checks: dict[str, str] | None


def publish(assignment: Assignment, out: Path) -> Published:
    folder = out / assignment.name
    assignment.require_unseen(folder)
    problems = Problems()
    with problems.gathering():
        named = named_files(assignment)
    with problems.gathering(), ThreadPoolExecutor() as meanwhile:
        # These are remembered, and recording leaves this process idle.
        meanwhile.submit(lambda: (engine_wheel(), requirements.image_pins(["torch"])))
        built = build(assignment)
    problems.raise_if_any()
    handout, manifest = handout_files(assignment, built, named)
    autograder = autograder_files(built.grader)
    require_no_solutions(assignment.root, "handout.zip", handout)
    require_no_solutions(assignment.root, "autograder.zip", autograder, is_public=False)

    _write_stubs(assignment, files_of(built.public.stubs, assignment.name))
    previous = _previous(folder / "autograder.zip")
    inside_folder = {f"{assignment.name}/{name}": content for name, content in handout.items()}
    solution = built.sources.own_files(built.reference.solution()) | built.sources.uploads
    if not (attributes := assignment.staff_folder / ".gitattributes").exists():
        write_atomically(attributes, _GIT_ATTRIBUTES)
    write_atomically(assignment.history_file, "\n".join([*manifest.history, ""]).encode())
    write_atomically(folder / "handout.zip", zipped(inside_folder))
    notebook = _notebook_name(assignment.name, named)
    write_atomically(folder / notebook, handout[notebook])
    write_atomically(folder / "autograder.zip", zipped(autograder, SCRIPTS), private=True)
    write_atomically(folder / "solution.zip", zipped(solution), private=True)
    return Published(
        folder, built.grader, changes_between(previous, built.grader) if previous else None
    )


def _write_stubs(assignment: Assignment, stubs: Files) -> None:
    for name, content in stubs.items():
        path = assignment.public_folder / name
        if path.exists() and path.read_bytes() != content:
            # Someone may have worked in the generated file.
            write_atomically(assignment.cache_folder / f"replaced_{name}", path.read_bytes())
        write_atomically(path, content)


def _previous(path: Path) -> Recording | None:
    try:
        return decode_recording(unzipped(path.read_bytes())[RECORDING_FILE], path)
    except (OSError, KeyError, zipfile.BadZipFile, GradepropError, msgspec.DecodeError):
        return None


SCRIPTS = ("setup.sh", "run_autograder")
WORKFLOW = ".github/workflows/checks.yml"

_PYTHON = "{}.{}".format(*sys.version_info)
_COMMON_SECTION = b"<!-- gradeprop: testing and submitting -->"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("zip_templates")),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


def handout_files(
    assignment: Assignment, built: Built, named: dict[str, bytes]
) -> tuple[dict[str, bytes], Manifest]:
    public = built.public
    config, (wheel_name, wheel) = public.config, engine_wheel()
    needs = requirements.distributions_of((*config.packages, *config.experiment_packages))
    # Only torch is pinned: other pins may not exist for a student's version of Python.
    pinned = [f"{n}=={requirements.installed_version(n)}" if n == "torch" else n for n in needs]
    files = dict(named)
    own_needs = requirements.added_by(
        assignment.public_folder / "requirements.txt", config.packages
    )
    files["requirements.txt"] = _lines([f"./{FOLDER}/{wheel_name}", *pinned, *own_needs])
    torch = next((pin for pin in pinned if pin.startswith("torch==")), None)
    if config.github_workflow:
        minutes = 10 + round(config.limits.total_seconds / 60)  # Ten are for installing.
        files[WORKFLOW] = _render("checks.yml", python=_PYTHON, torch=torch, minutes=minutes)
    values = _values_for_students(built, named) | {"needs": needs, "torch": torch}
    readme = files.get("README.md", f"# {config.title}\n".encode())
    if _COMMON_SECTION not in readme:
        readme += b"\n" + _COMMON_SECTION
    files["README.md"] = readme.replace(_COMMON_SECTION, _render("handout_section.md", **values))
    lesson = readme.replace(_COMMON_SECTION, _render("points_section.md", **values))
    modules = dict(zip((*config.packages, *config.experiment_packages), needs))
    set_up = _render(
        "notebook_set_up.py",
        name=public.name,
        needs=modules,
        own_needs=requirements.without_options(own_needs),
    )
    guide, ending = (_render(f"notebook_{part}.md", **values) for part in ("guide", "ending"))
    texts = (as_source(text, Path("README.md")) for text in (set_up, guide, lesson, ending))
    files[_notebook_name(public.name, named)] = notebook_edition(public, Texts(*texts))
    files[f"{FOLDER}/{wheel_name}"] = wheel
    files[f"{FOLDER}/{RECORDING_FILE}"] = msgspec.msgpack.encode(public)
    files[f"{FOLDER}/{GRADER_FILE}"] = built.libraries
    manifest = Manifest(
        name=public.name,
        version=public.handout_version,
        stubs=public.stubs,
        files={name: fingerprint(content) for name, content in files.items()},
        history=_history(assignment, digest([public.handout_version.encode(), wheel])),
    )
    return files | {
        **files_of(public.stubs, public.name),
        MANIFEST_FILE: msgspec.json.encode(manifest),
    }, manifest


def _values_for_students(built: Built, named: Files) -> dict[str, object]:
    public = built.public
    stubs = files_of(public.stubs, public.name)
    return {
        "name": public.name,
        "config": public.config,
        "stubs": [name for name, text in stubs.items() if b"NotImplementedError" in text]
        or [f"{public.name}.py"],
        "notebook": _notebook_name(public.name, named),
        "script": next((n for n in named if n.endswith(".py") and b"__main__" in named[n]), None),
        "has_dtype_checks": any(check.kinds.get("dtype") for check in built.grader.checks),
        "pythons": ["{}.{}".format(*version) for version in (min(PYTHONS), max(PYTHONS))],
        "points": _changed_points(built.grader),
        "edges": _edges_by_price(built.grader),
    }


def _notebook_name(name: str, named: Files) -> str:
    """The course may hand out a NAME.ipynb of its own."""
    return f"{name}-exercises.ipynb" if f"{name}.ipynb" in named else f"{name}.ipynb"


def autograder_files(grader: Recording) -> dict[str, bytes]:
    wheel_name, wheel = engine_wheel()
    pins = requirements.image_pins(grader.config.packages)
    values = {
        "name": grader.name,
        "python": _PYTHON,
        "torch": pins.pop("torch", None),
        "wheel": wheel_name,
        "contact_staff": CONTACT_STAFF,
    }
    return {
        **{name: _render(name, **values) for name in (*SCRIPTS, "Dockerfile")},
        "requirements.txt": _lines([f"{name}=={version}" for name, version in pins.items()]),
        wheel_name: wheel,
        RECORDING_FILE: msgspec.msgpack.encode(grader),
    }


def _history(assignment: Assignment, latest: str) -> list[str]:
    """By this `update` tells an older handout. Both sides of a conflict in git are taken."""
    path = assignment.history_file
    earlier = re.findall(r"(?m)^[0-9a-f]{12}$", read_source(path)) if path.exists() else []
    return earlier if earlier[-1:] == [latest] else [*earlier, latest]


def _changed_points(grader: Recording) -> dict[Exercise, float]:
    """Every exercise's points, if any is dropped, reweighted, written or a bonus."""
    exercises = grader.config.exercises
    if all(e.is_autograded and e.points is None and not e.bonus for e in exercises.values()):
        return {}
    return {
        exercise: total(
            [exercise.points or 0]
            if exercise.written
            else (c.points for c in grader.checks if c.exercise == name)
        )
        for name, exercise in exercises.items()
    }


def _edges_by_price(grader: Recording) -> dict[float, list[str]]:
    config, found = grader.config, defaultdict(list)
    names = {cases.edge for check in grader.checks for cases in check.edges} | {MODIFIED}
    for name in sorted(names | {STRIDES} if any(map(strided_cases, grader.checks)) else names):
        found[config.edges.get(name, default_price(config.total))].append(name)
    return dict(sorted(found.items()))


def _render(template: str, **values: object) -> bytes:
    return _TEMPLATES.get_template(f"{template}.jinja").render(values).encode()


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
