"""What differs between two builds of an assignment, for `build` and `update` to list."""

from pathlib import Path

from gradeprop.model.recording import Recording
from gradeprop.recorder.slicing import Slicer

# Where changes to the whole assignment are listed, in place of a check's id.
SETTINGS = "assignment.toml"

Aspects = dict[str, object]

# An aspect that moves with one of these is not worth naming.
_FOLLOWS = {"answers": ["inputs"], "float bound": ["inputs", "answers"]}


def changes_between(earlier: Recording, later: Recording) -> dict[str, str]:
    """What is different about each check that is, by id."""
    old, new = _aspects(earlier), _aspects(later)
    changes = {id: _difference(old[id], new[id]) if id in old else "new" for id in new}
    removed = {id: "removed" for id in old if id not in new}
    return {id: change for id, change in (changes | removed).items() if change}


def _aspects(recording: Recording) -> dict[str, Aspects]:
    config, setup = recording.config, recording.setup
    laws, observers, stand_ins = (
        Slicer({Path(): source}) for source in (recording.laws, setup.observers, setup.stand_ins)
    )
    found: dict[str, Aspects] = {}
    for check in recording.checks:
        earlier = config.prerequisites(check.exercise)
        standing_in = [name for parent in earlier for name in recording.stand_ins.get(parent, ())]
        found[check.id] = {
            "rule": check.title,
            "points": check.points,
            "visibility": check.hidden,
            "code": (observers.source_for([check.function]), check.constants),
            "law": laws.source_for([check.law or ""]),
            "bans": sorted(config.exercises[check.exercise].banned),
            "stand-ins": (earlier, stand_ins.source_for(standing_in)),
            "inputs": [case.inputs for case in check.cases],
            "answers": [case.expected for case in check.cases],
            "float bound": [(case.bound, case.bounds) for case in check.cases],
            "limit": (check.speed, check.leaderboard),
            "hints": ([mistake.hint for mistake in check.mistakes], check.timeout_hint),
        }
    found[SETTINGS] = {
        "packages": (config.packages, config.preload),
        "limits": config.limits,
        "policy": config.policy,
        "given modules": recording.given,
    }
    return found


def _difference(old: Aspects, new: Aspects) -> str:
    changed = [name for name in new if old[name] != new[name]]
    return ", ".join(name for name in changed if not set(_FOLLOWS.get(name, ())) & set(changed))
