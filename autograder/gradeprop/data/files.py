"""The one place where a user's file becomes text."""

from pathlib import Path

from gradeprop.errors import GradepropError

# The experiments hold all their data in memory and run for minutes at most.
MAX_BYTES = 100_000_000

SAVE_AS_UTF8 = 'Save it as UTF-8 text (in a spreadsheet, as "CSV UTF-8").'


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise GradepropError(
            f"{path} holds {size:,} bytes, and the limit is {MAX_BYTES:,}. Use a part of it."
        )


def decode(path: Path) -> str:
    """The text of a UTF-8 file, with no byte-order mark and with every line ending as "\\n"."""
    try:
        check_size(path, path.stat().st_size)
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise GradepropError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise GradepropError(f"{path}, line {line}: this is not UTF-8. {SAVE_AS_UTF8}") from None
    if "\0" in text:
        raise GradepropError(f"{path} has NUL bytes, so it is not plain text. {SAVE_AS_UTF8}")
    return text
