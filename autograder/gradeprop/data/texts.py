"""Running text from whatever the user points at."""

from pathlib import Path

from gradeprop.data.files import check_size, decode
from gradeprop.data.tables import TABLE_SUFFIXES, read_texts
from gradeprop.errors import GradepropError


def read_text(path: str | Path) -> str:
    """A text file, or the texts of a table or of a folder's .txt files, joined by newlines.

    Files are UTF-8, and 100 MB at most in all. A folder is read at every depth, in order of name.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        text = "\n".join(map(decode, _text_files(path)))
    elif path.suffix.lower() in TABLE_SUFFIXES:
        text = "\n".join(read_texts(path))
    else:
        text = decode(path)
    if not text.strip():
        raise GradepropError(f"{path} holds no text. Name a file that does.")
    return text


def _text_files(folder: Path) -> list[Path]:
    files = sorted(
        path
        for path in folder.rglob("*.[tT][xX][tT]")
        if path.is_file()
        # macOS and Jupyter leave hidden companions and copies of every file.
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not files:
        raise GradepropError(f"{folder} holds no .txt file. Name a file, or a folder of them.")
    check_size(folder, sum(path.stat().st_size for path in files))
    return files
