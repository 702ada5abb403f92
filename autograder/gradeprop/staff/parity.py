"""Real parity, and the simulated device's verdicts held against a real one's."""

import contextlib
from dataclasses import dataclass, field

from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import submission_of_source
from gradeprop.model.messages import NO_GPU
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment
from gradeprop.recorder.mistakes import load_variants
from gradeprop.sandbox.trusted_launcher import TrustedLauncher
from gradeprop.staff.verify import right_sources


@dataclass
class Parity:
    has_device: bool = True
    right_checks: int = 0
    verdicts: int = 0
    problems: list[str] = field(default_factory=list)


def parity(assignment: Assignment, device: str) -> Parity:
    """Right solutions must pass on `device`. Mistakes that the simulation catches must fail."""
    recording, found = build(assignment).grader, Parity()
    simulated = [check for check in recording.checks if check.probe == "device"]
    right = right_sources(assignment)
    slips = {mistake.name for check in simulated for mistake in check.mistakes}
    wrong = {v.mistake.name: v.source for v in load_variants(assignment) if v.mistake.name in slips}
    with contextlib.closing(TrustedLauncher(recording.setup)) as launcher:
        for name, source in [*right.items(), *wrong.items()] if simulated else []:
            with Judge(
                recording, launcher, submission_of_source(source, recording), device
            ) as judge:
                if name in right:
                    _require_passing(judge, name, found)
                if not found.has_device:
                    break
                for check in simulated:
                    real = judge.result(recording.find_check(f"{check.base}_gpu"))
                    if real.status == "not run":
                        continue
                    found.verdicts += 1
                    if (status := judge.result(check).status) != real.status:
                        disagreement = f"{check.id} {status}, but on the device it {real.status}"
                        found.problems.append(f"{name}: {disagreement}\n{real.evidence}".strip())
    return found


def _require_passing(judge: Judge, name: str, found: Parity) -> None:
    for result in (judge.result(check) for check in judge.checks if check.on_gpu):
        if NO_GPU in result.advice:
            found.has_device = False
            return
        found.right_checks += result.status != "not run"
        if result.status in ("failed", "grader error"):
            details = "\n".join([*result.advice, result.evidence])
            found.problems.append(f"the right solution {name!r} fails {result.id}\n{details}")
