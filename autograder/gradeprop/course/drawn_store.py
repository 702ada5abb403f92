"""A check's drawn inputs, kept in the course so that nothing but its strategy changes them."""

from pathlib import Path

import msgspec

from gradeprop.authoring.checks import Check
from gradeprop.course.drawing import PUBLIC_SEED, draw
from gradeprop.course.slicing import Slicer
from gradeprop.errors import AuthoringError
from gradeprop.files import digest, write_atomically
from gradeprop.records.recording import check_format

FORMAT = 1


class Drawn(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    strategy: str
    public: list[bytes]
    seed: str = ""
    secret: list[bytes] = []
    # Inputs that expose a mistake, or tell two apart. None records a search that found nothing.
    witnesses: dict[str, bytes | None] = {}
    observer: str = ""


def load_or_draw(path: Path, check: Check, slicer: Slicer, seed: str) -> Drawn:
    strategy = _digest(f"{slicer.strategy_source(check.name)}\n{check.examples}")
    drawn = _load(path)
    if drawn is None or drawn.strategy != strategy:
        drawn = Drawn(strategy=strategy, public=draw(check, PUBLIC_SEED, check.examples))
    if drawn.seed != _digest(seed):
        drawn.seed, drawn.secret = _digest(seed), draw_secret(check, drawn, seed)
    if drawn.observer != (observer := _digest(slicer.source_for([check.name]))):
        # The check now observes something else, so a search that failed may succeed.
        found = {key: blob for key, blob in drawn.witnesses.items() if blob}
        drawn.observer, drawn.witnesses = observer, dict(found)
    return drawn


def draw_secret(check: Check, drawn: Drawn, seed: str) -> list[bytes]:
    return draw(check, f"secret/{seed}", check.examples, besides=set(drawn.public))


def save(path: Path, drawn: Drawn) -> None:
    content = msgspec.msgpack.encode(drawn, order="deterministic")
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)


def _load(path: Path) -> Drawn | None:
    if not path.exists():
        return None
    try:
        check_format(path.read_bytes(), FORMAT, path)
        return msgspec.msgpack.decode(path.read_bytes(), type=Drawn)
    except msgspec.DecodeError as error:
        problem = f"the file is damaged ({error}); restore it, or delete it to draw new inputs"
        raise AuthoringError(path, problem) from None


def _digest(text: str) -> str:
    return digest([text.encode()])
