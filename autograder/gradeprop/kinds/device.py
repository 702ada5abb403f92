"""`device=POINTS`: the same cases on a simulated GPU and, unscored, on a real one."""

import textwrap
from collections.abc import Sequence
from typing import Any

from gradeprop.errors import MisuseError
from gradeprop.kinds.match import Declaring, Function, Match, torch_probe
from gradeprop.model.messages import Fault
from gradeprop.model.recording import RecordedCheck
from gradeprop.model.show import clipped


class Device(Match):
    name = "device"
    added_title = "it works on a GPU (simulated)"
    keeps = ("law",)
    position = 2
    forbids_changed_inputs = False
    sample = 8

    @classmethod
    def declare(cls, declaring: Declaring) -> Any:
        if "torch" not in declaring.packages:
            raise MisuseError("device needs torch in `packages`")
        return True

    def observe(
        self, function: Function, inputs: dict[str, Any], blob: bytes
    ) -> tuple[Any, dict[str, Any]]:
        observed, is_followed = torch_probe("devices").observe_simulated(function, inputs, blob)
        return observed, {"unsimulated": not is_followed}


def describe_device_fault(fault: Fault) -> str:
    """Any kind of check can meet one on a real GPU."""
    if not fault.own_device:
        return f"This would fail on a GPU. {clipped(fault.message, 420)}"
    return (
        "Your code ignores its input's device, and picks one by what the machine has:\n"
        f"{textwrap.indent(clipped(fault.own_device, 300), '  ')}\n"
        "A caller's tensors can be on the CPU or on a GPU, whatever the machine has. "
        "Use `x.device`."
    )


def simulated_checks(checks: Sequence[RecordedCheck]) -> list[RecordedCheck]:
    return [check for check in checks if Device.name in check.kinds]


def gpu_checks(checks: Sequence[RecordedCheck]) -> list[RecordedCheck]:
    """Unscored twins, for real hardware, of each simulated check's base and of its gradients."""
    bases = {check.base for check in simulated_checks(checks)}
    return [
        check.changed(
            id=f"{check.id}_gpu",
            title=f"{check.title.rstrip('.')}, on a real GPU.",
            points=0,
            base=check.id,
            on_gpu=True,
            mistakes=[],
        )
        for check in checks
        if check.id in bases or (check.base in bases and "gradient" in check.kinds)
    ]
