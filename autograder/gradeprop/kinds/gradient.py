"""`gradient=POINTS`: the gradients of the observation, under random upstream gradients."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gradeprop.errors import MisuseError
from gradeprop.kinds.match import Declaring, Function, Match, torch_probe
from gradeprop.model import codec
from gradeprop.model.compare import Gap
from gradeprop.model.messages import Fault
from gradeprop.model.precision import upstream_values
from gradeprop.model.report import Mismatch
from gradeprop.model.show import clipped
from gradeprop.model.trees import path_name


class GivesGradients(Match):
    """The wording for answers that map the names of inputs to their gradients."""

    def subject(self, name: str) -> str:
        return f"The gradient for `{name}`" if name else "The result"

    def values_to_show(self, mismatch: Mismatch, gap: Gap) -> tuple[Any, Any]:
        return gap.expected, gap.actual

    def describe_non_finite(self, subject: str, actual: Any) -> str:
        return (
            f"{super().describe_non_finite(subject, actual)} An overflow, a log of 0 or a 0 / 0 "
            "does that, even in a branch that torch.where discards."
        )


class Gradient(GivesGradients):
    """Its settings are the inputs that get no gradient."""

    name = "gradient"
    other_options = ("constants",)
    added_title = "its gradients are right"
    position = 1
    forbids_changed_inputs = False
    has_own_results = shares_calls = True

    @classmethod
    def declare(cls, declaring: Declaring) -> Any:
        if "gradient" not in declaring.options:
            return None
        if "torch" not in declaring.packages:
            raise MisuseError("gradient needs torch in `packages`")
        return list(declaring.options.get("constants", ()))

    def observe(
        self, function: Function, inputs: dict[str, Any], blob: bytes
    ) -> tuple[Any, dict[str, Any]]:
        gradients = torch_probe("gradients")
        found, unreached, count = gradients.gradients(function, inputs, self.settings["gradient"])
        if not unreached:
            return found, {"results": count}
        by_numpy = gradients.goes_through_numpy(function, codec.decode_live(blob))
        return found, {"detachment": "numpy" if by_numpy else "detached", "results": count}

    def observe_random(
        self, function: Function, inputs: dict[str, Any], blob: bytes, reseed: Callable[[], None]
    ) -> tuple[Any, dict[str, Any]]:
        """1 for each input that a gradient reaches. It must be the slope of the code's own draw."""
        gradients, constants = torch_probe("gradients"), self.settings["gradient"]
        found, unreached, _ = gradients.gradients(function, inputs, constants)
        if not unreached and self.settings["random"] is not False:
            gradients.require_own_slopes(function, blob, constants, reseed)
        reached = {name: float(name not in unreached) for name in found}
        return reached, {"detachment": "detached"} if unreached else {}

    def relaxed(self, fault: Fault) -> dict[str, Any] | None:
        """A straight-through estimator is meant to differ from the slope."""
        return {"random": False} if fault.kind == "wrong_slope" else None

    def describe(self, mismatch: Mismatch) -> Iterator[str]:
        if "random" in self.settings:
            yield self.headline(mismatch, self.gap_in(mismatch))
            return
        yield from super().describe(mismatch)
        start = "{}, {}, {}".format(*upstream_values(3))
        yield "These are gradients of (result * upstream).sum(), " + (
            f"for a random upstream that starts {start}."
            if mismatch.results == 1
            else f"added up over all {mismatch.results} results, each with its own random upstream."
        )

    def headline(self, mismatch: Mismatch, gap: Gap) -> str:
        if gap.aspect != "value" or not mismatch.detachment or np.any(gap.actual):
            return super().headline(mismatch, gap)
        if mismatch.detachment == "numpy":
            return self.describe_fault(Fault("numpy", "")).strip()
        return (
            f"No gradient reaches `{clipped(path_name(gap.path), 100)}`: the result is cut off "
            "from it, as by .detach(), .data, .item() or torch.tensor(...)."
        )
