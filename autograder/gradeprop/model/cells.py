"""Which cell each line of a module came from, when the module was made of a notebook."""

import bisect
import re

# Each cell's lines follow this comment, so the module says where they are wherever it is sent.
_HEADING = re.compile(r"# %% cell (\d{1,6}|\[\d{1,6}\]) of (.{1,100})")
_START = b"\n# %% cell "


def heading(cell: str, notebook: str) -> str:
    name = "".join(c if c.isprintable() else " " for c in notebook[-100:])
    return f"# %% cell {cell} of {name}"


def is_heading(line: str) -> bool:
    return bool(_HEADING.fullmatch(line))


class CellMap:
    """It is false for a file that no notebook is behind, and then changes nothing."""

    def __init__(self, filename: str, content: bytes) -> None:
        self.filename = filename
        self.lines = content.decode(errors="replace").split("\n") if _START in content else []
        matches = enumerate(map(_HEADING.fullmatch, self.lines), 1)
        self._headings = {number: found for number, found in matches if found}
        self._starts = list(self._headings)

    def __bool__(self) -> bool:
        return bool(self._starts)

    def find(self, line: int) -> tuple[str, str, int] | None:
        """The notebook, the cell, and the line within that."""
        if not (after := bisect.bisect_left(self._starts, line)):
            return None
        found = self._headings[start := self._starts[after - 1]]
        return found[2], found[1], line - start

    def place(self, line: int) -> str:
        found = self.find(line)
        return "cell {1}, line {2}".format(*found) if found else f"line {line}"

    def located(self, text: str) -> str:
        """With cells for the places in Python's tracebacks and syntax errors."""

        def in_a_cell(match: re.Match[str]) -> str:
            found = self.find(int(match[1]))
            return "{}, cell {}, line {}".format(*found) if found else match[0]

        def opened(match: re.Match[str]) -> str:
            return f"{match[1]} in {self.place(int(match[2]))}"

        if not self:
            return text
        text = re.sub(rf"(?<![\w/]){re.escape(self.filename)}, line (\d{{1,9}})", in_a_cell, text)
        return re.sub(r"(definition|statement|parenthesis '.') on line (\d{1,9})", opened, text)
