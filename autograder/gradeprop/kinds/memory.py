"""`memory=MB`: the most that a case may hold at once, from its first call of the solution."""

import contextlib
import sys
import tracemalloc
import types
from pathlib import Path
from typing import Any

from gradeprop.errors import MisuseError, ProbeError
from gradeprop.kinds.match import Call, Declaring, Function, Match, torch_probe
from gradeprop.model import codec


class Memory(Match):
    """Allocations are counted, since the size of a process differs from run to run."""

    name = "memory"
    has_large_cases = True
    _megabytes = 0.0

    @classmethod
    def declare(cls, declaring: Declaring) -> Any:
        limit = declaring.options["memory"]
        if type(limit) not in (int, float) or not limit > 0:
            raise MisuseError("`memory` is a number of MB")
        if "speed" in declaring.options:
            raise MisuseError("counting memory slows the code, so give `speed` a check of its own")
        return float(limit)

    def observe(
        self, function: Function, inputs: dict[str, Any], blob: bytes
    ) -> tuple[Any, dict[str, Any]]:
        modules = len(sys.modules)
        observed = self._measured(function, inputs, blob)
        if self._megabytes > self.settings["memory"] and len(sys.modules) > modules:
            # What a library takes when it is first imported is no part of the work.
            return self._measured(function, codec.decode_live(blob), blob)
        return observed

    def inspect(self, call: Call) -> None:
        if (held := self._megabytes) > (limit := self.settings["memory"]):
            problem = f"Your code held about {float(f'{held:.2g}'):g} MB at once"
            raise ProbeError("over_memory", f"{problem}, and the limit is {limit:g} MB.")
        super().inspect(call)

    def stricter(self) -> dict[str, Any] | None:
        return {"memory": self.settings["memory"] / 2}

    def _measured(
        self, function: Function, inputs: dict[str, Any], blob: bytes
    ) -> tuple[Any, dict[str, Any]]:
        # One of these is the solution's folder as its files spell it, whatever links lead there.
        folders, before = (str(Path.cwd()), sys.path[0]), sys.getprofile()
        tensors = torch_probe("allocations").TensorBytes() if "torch" in sys.modules else None

        def start(frame: types.FrameType, event: str, argument: object) -> None:
            file = frame.f_code.co_filename
            if event == "call" and file.startswith(folders) and "site-packages" not in file:
                sys.setprofile(before)
                tracemalloc.start()

        sys.setprofile(start)
        try:
            with tensors or contextlib.nullcontext():
                return super().observe(function, inputs, blob)
        finally:
            sys.setprofile(before)
            peak = max(tracemalloc.get_traced_memory()[1], tensors.peak if tensors else 0)
            tracemalloc.stop()
            self._megabytes = peak / 2**20
