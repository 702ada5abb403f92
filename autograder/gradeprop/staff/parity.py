"""Real parity, and the simulated device's verdicts held against a real one's."""

import contextlib
from dataclasses import dataclass, field

from gradeprop.feedback.text import advice, evidence
from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import Submission
from gradeprop.kinds.device import simulated_checks
from gradeprop.model.messages import NO_GPU
from gradeprop.model.recording import find_check
from gradeprop.recorder.build import build
from gradeprop.recorder.course import Assignment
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
    built, found = build(assignment), Parity()
    recording, right = built.grader, right_sources(built)
    simulated = simulated_checks(recording.checks)
    slips = {mistake.name for check in simulated for mistake in check.mistakes}
    wrong = {m.name: built.source_with(m) for m in built.mistakes if m.name in slips}
    with contextlib.closing(TrustedLauncher(recording.setup)) as launcher:
        for name, source in [*right.items(), *wrong.items()] if simulated else []:
            with Judge(recording, launcher, Submission(built.solution_of(source)), device) as judge:
                if name in right:
                    _require_passing(judge, name, found)
                if not found.has_device:
                    break
                for check in simulated:
                    real = judge.result(find_check(judge.checks, f"{check.base}_gpu"))
                    if real.status == "not run":
                        continue
                    found.verdicts += 1
                    if (status := judge.result(check).status) != real.status:
                        disagreement = f"{check.id} {status}, but on the device it {real.status}"
                        found.problems.append(f"{name}: {disagreement}\n{evidence(real)}".strip())
    return found


def _require_passing(judge: Judge, name: str, found: Parity) -> None:
    for result in (judge.result(check) for check in judge.checks if check.on_gpu):
        if NO_GPU in advice(result):
            found.has_device = False
            return
        found.right_checks += result.status != "not run"
        if result.status in ("failed", "grader error"):
            details = "\n".join([*advice(result), evidence(result)])
            found.problems.append(f"the right solution {name!r} fails {result.id}\n{details}")
