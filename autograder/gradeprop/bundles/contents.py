"""The files of handout.zip and autograder.zip."""

import re
import sys
from pathlib import Path

import jinja2
import msgspec

from gradeprop.bundles import requirements
from gradeprop.bundles.wheel import engine_wheel
from gradeprop.course.build import Built
from gradeprop.course.layout import Assignment, read_source
from gradeprop.files import digest
from gradeprop.grading.judge import CONTACT_STAFF
from gradeprop.records.handout import (
    FOLDER,
    GRADER_FILE,
    MANIFEST_FILE,
    PYTHONS,
    Manifest,
    fingerprint,
)
from gradeprop.records.recording import RECORDING_FILE, Recording
from gradeprop.records.report import total

SCRIPTS = ("setup.sh", "run_autograder")

_COMMON_SECTION = b"<!-- gradeprop: testing and submitting -->"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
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
    section = _render(
        "handout_section.md",
        name=public.name,
        config=config,
        needs=needs,
        has_dtype_checks=any(check.keeps_digits for check in built.grader.checks),
        torch=next((pin for pin in pinned if pin.startswith("torch==")), None),
        pythons=["{}.{}".format(*version) for version in (min(PYTHONS), max(PYTHONS))],
        points=_changed_points(built.grader),
    )
    readme = files.get("README.md", f"# {config.title}\n".encode())
    if _COMMON_SECTION not in readme:
        readme += b"\n" + _COMMON_SECTION
    files["README.md"] = readme.replace(_COMMON_SECTION, section)
    files[f"{FOLDER}/{wheel_name}"] = wheel
    files[f"{FOLDER}/{RECORDING_FILE}"] = msgspec.msgpack.encode(public)
    files[f"{FOLDER}/{GRADER_FILE}"] = (assignment.cache_folder / GRADER_FILE).read_bytes()
    manifest = Manifest(
        name=public.name,
        version=public.handout_version,
        stubs=public.stubs,
        files={name: fingerprint(content) for name, content in files.items()},
        history=_history(assignment, digest([public.handout_version.encode(), wheel])),
    )
    return files | {
        f"{public.name}.py": public.stubs.encode(),
        MANIFEST_FILE: msgspec.json.encode(manifest),
    }, manifest


def autograder_files(grader: Recording) -> dict[str, bytes]:
    wheel_name, wheel = engine_wheel()
    pins = requirements.image_pins(grader.config.packages)
    values = {
        "name": grader.name,
        "python": "{}.{}".format(*sys.version_info),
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


def _changed_points(grader: Recording) -> dict[str, float | None]:
    """Every exercise's points, if assignment.toml has dropped or reweighted any."""
    exercises = grader.config.exercises
    if not any(exercise.drop or exercise.points is not None for exercise in exercises.values()):
        return {}
    return {
        exercise.title: None
        if exercise.drop
        else total(c.points for c in grader.checks if c.exercise == name)
        for name, exercise in exercises.items()
    }


def _render(template: str, **values: object) -> bytes:
    return _TEMPLATES.get_template(f"{template}.jinja").render(values).encode()


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
