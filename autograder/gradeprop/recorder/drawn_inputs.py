"""A check's drawn inputs, kept in the course so that nothing but its strategy changes them."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from gradeprop.errors import AuthoringError
from gradeprop.files import digest, write_atomically
from gradeprop.model.recording import format_of
from gradeprop.model.solution import Files, digest_of_files, within_reach
from gradeprop.recorder.drawing import PUBLIC_SEED, Drawer
from gradeprop.recorder.edges import EdgeFinder
from gradeprop.recorder.slicing import Slicer

FORMAT = 2
# In the keys of witnesses.
MUTANT, ORDINARY = ":mutant ", ", ordinary"


class Ordinary(msgspec.Struct, kw_only=True):
    """Inputs that meet no edge, beside those that were drawn by chance."""

    # A digest of what decides which inputs are ordinary.
    rules: str
    ignored: list[tuple[str, str]]
    public: list[bytes]
    secret: list[bytes] | None = None


class Drawn(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    strategy: str
    public: list[bytes]
    seed: str = ""
    secret: list[bytes] = []
    ordinary: Ordinary | None = None
    # By what each was searched for. None records a search that found nothing.
    witnesses: dict[str, bytes | None] = {}
    observer: str = ""


def load_or_draw(path: Path, drawer: Drawer, slicer: Slicer, helpers: Files, seed: str) -> Drawn:
    """`helpers` are the modules and the data that the strategy could use."""
    name, examples = drawer.declaration.name, drawer.declaration.examples
    # The first release's digests took in docstrings. Either one stands for the same code.
    sources = [slicer.strategy_source(name, docstrings=kept) for kept in (False, True)]
    used = within_reach([sources[0].encode()], helpers)
    strategies = [
        _digest(f"{s}\n{examples}{digest_of_files(used) if used else ''}") for s in sources
    ]
    observers = [_digest(slicer.source_for([name], docstrings=kept)) for kept in (False, True)]
    drawn = _load(path)
    if drawn is None or drawn.strategy not in strategies:
        drawn = Drawn(strategy=strategies[0], public=drawer.draw(PUBLIC_SEED, examples))
    if drawn.seed != _digest(seed):
        drawn.seed, drawn.secret = _digest(seed), draw_secret(drawer, drawn, seed)
        drawn.ordinary = drawn.ordinary and replace(drawn.ordinary, secret=None)
    if drawn.observer not in observers:
        # The check now observes something else, so a search that failed may succeed. Mutants are
        # too many for that at each edit.
        found = {key: blob for key, blob in drawn.witnesses.items() if blob or MUTANT in key}
        drawn.observer, drawn.witnesses = observers[0], dict(found)
    return drawn


def draw_secret(drawer: Drawer, drawn: Drawn, seed: str) -> list[bytes]:
    return drawer.draw(f"secret/{seed}", drawer.declaration.examples, besides=set(drawn.public))


def ordinary_inputs(drawn: Drawn, finder: EdgeFinder, rules: str, seed: str) -> Ordinary:
    """The stored ones, or else new ones. `finder` is set to ignore the same features."""
    if not drawn.ordinary or drawn.ordinary.rules != rules:
        public = finder.choose_ordinary()
        drawn.ordinary = Ordinary(rules=rules, ignored=sorted(finder.ignored), public=public)
        drawn.witnesses = {k: blob for k, blob in drawn.witnesses.items() if ORDINARY not in k}
    finder.ignored = set(drawn.ordinary.ignored)
    if drawn.ordinary.secret is None:
        drawn.ordinary.secret = secret_ordinary(drawn, finder, drawn.secret, seed)
    return drawn.ordinary


def secret_ordinary(
    drawn: Drawn, finder: EdgeFinder, secret: list[bytes], seed: str
) -> list[bytes]:
    public = [*drawn.public, *(drawn.ordinary.public if drawn.ordinary else ())]
    return finder.ordinary_beside([b for b in secret if b not in public], f"secret/{seed}", public)


def save(path: Path, drawn: Drawn) -> bytes:
    content = msgspec.msgpack.encode(drawn, order="deterministic")
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)
    return content


def _load(path: Path) -> Drawn | None:
    if not path.exists():
        return None
    try:
        format_of(content := path.read_bytes(), FORMAT, path)
        return replace(msgspec.msgpack.decode(content, type=Drawn), format=FORMAT)
    except msgspec.DecodeError as error:
        raise AuthoringError(
            path,
            f"the file is damaged, or has a conflict ({error}). Keep your last commit's with "
            f"`git checkout HEAD -- {path}`, or delete it to draw new inputs",
        ) from None


def _digest(text: str) -> str:
    return digest([text.encode()])
