"""What a student is told of the lines that were skipped."""

from collections.abc import Sequence

from gradeprop.model.cells import CellMap
from gradeprop.model.messages import MAX_FOLLOWERS, MAX_SKIPPED, Fault, Skipped
from gradeprop.model.report import StopCause

_GUARD = 'Put such work under `if __name__ == "__main__":`.'
_STOPS = {
    "time": "It was still running after the {seconds:.3g} seconds that an import may take. {guard}",
    "memory": "It used more than {megabytes} MB of memory. {guard}",
    "processes": "It started too many processes. {guard}",
    "disk": "It wrote too much to disk. {guard}",
    "garbled": "It wrote to the grader's own channel.",
}


def stop_as_fault(cause: StopCause, seconds: float, megabytes: int) -> Fault:
    """For a top-level statement during which the worker was lost."""
    sentence = _STOPS.get(cause, "It ended the Python process.")
    return Fault("exception", sentence.format(seconds=seconds, megabytes=megabytes, guard=_GUARD))


def notes_on(skipped: Sequence[Skipped], cells: CellMap) -> list[str]:
    """A worker sends no more than `MAX_SKIPPED`, so that many may not be all."""
    notes = list(dict.fromkeys(cells.located(_note(one, cells)) for one in skipped))
    if len(notes) < MAX_SKIPPED:
        return notes
    return [*notes[: MAX_SKIPPED - 1], "More code was skipped. Fix the lines above to see it."]


def _note(skipped: Skipped, cells: CellMap) -> str:
    lines = [
        f"Skipped the code at {skipped.file}, line {skipped.line}, and graded the rest.",
        f"  {skipped.code}",
        f"  {skipped.cause}" + f" (at {skipped.within})" * bool(skipped.within),
    ]
    if followers := skipped.followers:
        places = f"line{'s' * (len(followers) > 1)} {', '.join(map(str, followers))}"
        if cells and skipped.file == cells.filename:
            places = "; ".join(map(cells.place, followers))
        lines.append(f"  Skipped with it: {places}{' and on' * (len(followers) == MAX_FOLLOWERS)}.")
    if skipped.defined_twice:
        lines.append(f"  Your other definition of `{skipped.defined_twice}` was used.")
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)
