"""A check under a law whose reference is random. `build` notices that, and adds this kind."""

import functools
import zlib
from typing import Any

from gradeprop.kinds.match import Function, Match
from gradeprop.model.entropy import repeatable, seed_everything


class Random(Match):
    """Its settings are a number that the seed of each case depends on, beside its inputs.

    False counts as 0, and spares a gradient the test of its slope.
    """

    name = "random"
    shares_calls = has_landmarks = False

    def observe(
        self, function: Function, inputs: dict[str, Any], blob: bytes
    ) -> tuple[Any, dict[str, Any]]:
        reseed = functools.partial(seed_everything, zlib.crc32(blob, int(self.settings["random"])))
        with repeatable():
            reseed()
            if found := self.observe_random(function, inputs, blob, reseed):
                return found
            return super().observe(function, inputs, blob)
