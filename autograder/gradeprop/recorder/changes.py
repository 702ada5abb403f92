"""What differs between two builds of an assignment, for `build` and `update` to list."""

import functools
from pathlib import Path

from gradeprop.kinds.registry import all_kinds
from gradeprop.model.recording import Code, Recording
from gradeprop.recorder.slicing import Slicer

# Where changes to the whole assignment are listed, in place of a check's id.
SETTINGS = "assignment.toml"

Aspects = dict[str, object]

# An aspect that moves with one of these is not worth naming.
_FOLLOWS = {
    "answers": ["inputs"],
    "edges": ["inputs"],
    "variants": ["inputs"],
    "float bound": ["inputs", "answers"],
}


def changes_between(earlier: Recording, later: Recording) -> dict[str, str]:
    """What is different about each check that is, by id."""
    old, new = _aspects(earlier), _aspects(later)
    changes = {id: _difference(old[id], new[id]) if id in old else "new" for id in new}
    removed = {id: "removed" for id in old if id not in new}
    return {id: change for id, change in (changes | removed).items() if change}


def _aspects(recording: Recording) -> dict[str, Aspects]:
    config = recording.config
    found: dict[str, Aspects] = {}
    for check in recording.checks:
        earlier = config.prerequisites[check.exercise]
        standing_in = [name for parent in earlier for name in recording.stand_ins.get(parent, ())]
        found[check.id] = {
            "rule": check.title,
            "points": check.points,
            "visibility": check.hidden,
            "code": _sliced(check.code),
            **{name: _comparable(check.kinds.get(name)) for name in all_kinds()},
            "bans": sorted(config.exercises[check.exercise].banned),
            "stand-ins": (earlier, _slicer(recording.stand_in_source).source_for(standing_in)),
            "inputs": [case.inputs for case in check.cases],
            "answers": [case.expected for case in check.cases],
            "float bound": [(case.bound, case.bounds) for case in check.cases],
            "edges": check.edges,
            "variants": [(other.follows, other.cases) for other in check.alternatives],
            "hints": ([mistake.hint for mistake in check.mistakes], check.timeout_hint),
        }
    found[SETTINGS] = {
        "packages": (config.packages, config.preload),
        "prices of edges": config.edges,
        "limits": config.limits,
        "policy": config.policy,
        "given files": recording.offered | recording.given,
    }
    return found


def _difference(old: Aspects, new: Aspects) -> str:
    changed = [name for name in new if old[name] != new[name]]
    return ", ".join(name for name in changed if not set(_FOLLOWS.get(name, ())) & set(changed))


def _comparable(settings: object) -> object:
    is_code = isinstance(settings, dict) and "source" in settings
    return _sliced(Code(**settings)) if is_code else settings  # type: ignore[arg-type]


def _sliced(code: Code) -> object:
    """Older recordings hold more than a function needs."""
    return _slicer(code.source).source_for([code.name]), code.files


@functools.lru_cache(maxsize=256)
def _slicer(source: str) -> Slicer:
    return Slicer({Path(): source})
