"""Which input tells a student most."""

import functools

import numpy as np

from gradeprop.model import codec
from gradeprop.model.recording import Case, RecordedCheck
from gradeprop.model.trees import is_real, leaves

# An input with more values than this is not read, whatever else speaks for it.
_READABLE = 80


@functools.lru_cache(maxsize=512)
def telling_order(check: RecordedCheck) -> list[int]:
    """The public cases: varied before uniform, ordinary before degenerate, and then by size."""
    edges = [
        {found.edge for found in check.edges if n in found.cases} for n in range(len(check.cases))
    ]

    def rank(index: int) -> tuple[object, ...]:
        case = check.cases[index]
        parts = [leaf for _, leaf in leaves(codec.decode(case.inputs))]
        size = sum(len(p) if isinstance(p, str | bytes) else np.size(p) for p in parts)
        axes = max(map(np.ndim, parts), default=0)
        is_strided = any(map(codec.is_strided, parts))
        return (
            _is_uniform(case),
            bool(edges[index]),
            any(map(_is_special, parts)),
            size > _READABLE,
            is_strided,
            axes,
            size,
        )

    return sorted(set(range(len(check.cases))) - set(check.secret_cases), key=rank)


def _is_uniform(case: Case) -> bool:
    """With one number for an answer, a wrong sign looks like a doubling, or a square."""
    arrays = [x for _, x in leaves(codec.decode(case.expected)) if isinstance(x, np.ndarray)]
    vectors = [
        np.abs(array, dtype=float) for array in arrays if array.ndim and array.dtype.kind == "f"
    ]
    return bool(vectors) and all(len(np.unique(v[v > 0].round(6))) < 2 for v in vectors)


def _is_special(part: object) -> bool:
    """At 0 and 1, too many formulas agree."""
    return is_real(part) and bool(np.isin(np.abs(np.asarray(part)), (0, 1)).all())
