"""The staff's command that learns a hint from the class."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, prompt

from gradeprop.cli.staff import Name


def hint(
    name: Name,
    out: Annotated[Path, Argument(help="The --out of a `regrade`.")],
    submission: Annotated[str, Argument(help="The id of a submission that has the bug.")],
    exercise: Annotated[str, Argument(help="Where the bug is, by name or number.")],
    text: Annotated[str | None, Option(help="The hint. Without this, you are asked.")] = None,
) -> None:
    """Staff: give a hint to everyone who has the same bug as one submission."""
    from gradeprop.classroom.hints import add_hint, find_example
    from gradeprop.recorder.course import find_assignment

    assignment = find_assignment(Path(), name)
    example = find_example(assignment, out, submission, exercise)
    added = add_hint(assignment, out, example, prompt("Hint") if text is None else text)
    path = os.path.relpath(added.path)
    print(
        f"{'Wrote' if added.is_new else 'Replaced'} {path}. It holds answers, and no code or name."
    )
    print("Those who give the same answers get the hint in:")
    for result in added.results:
        print(f"  {result.number} {result.title}")
    print(f"Next: regrade to see who gets it, `gradeprop build {name}`, and commit that file.")
