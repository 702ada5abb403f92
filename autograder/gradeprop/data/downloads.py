"""Downloads that are cached and checked against a known SHA-256."""

import hashlib
import logging
import os
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from gradeprop.errors import GradepropError

TIMEOUT_SECONDS = 30


def fetch(url: str, sha256: str) -> Path:
    """The file at `url`, downloaded on first use into the user's cache folder.

    If the environment variable GRADEPROP_DATA names a folder that holds a file with this
    checksum and suffix, at any depth, that file is used and nothing is downloaded.
    """
    name = PurePosixPath(unquote(urlsplit(url).path)).name
    return _local_copy(name, sha256) or _download(url, name, sha256)


def _local_copy(name: str, sha256: str) -> Path | None:
    if folder := os.environ.get("GRADEPROP_DATA"):
        for path in Path(folder).expanduser().rglob("*"):
            # A copy may be renamed: the address of Shakespeare's plays ends in "input.txt".
            if path.suffix == Path(name).suffix and path.is_file():
                with path.open("rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
                        return path
    return None


def _download(url: str, name: str, sha256: str) -> Path:
    try:
        import pooch
    except ImportError:
        raise _failure(url, name, "pooch is not installed (run `pip install pooch`)") from None

    pooch.get_logger().setLevel(logging.WARNING)
    try:
        path = pooch.retrieve(
            url,
            known_hash=f"sha256:{sha256}",
            fname=f"{sha256[:12]}-{name}",
            path=pooch.os_cache("gradeprop"),
            downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS),
        )
    except OSError as error:
        raise _failure(url, name, _cause(error)) from error
    except ValueError as error:
        raise _failure(url, name, "the file that arrived has the wrong checksum") from error
    return Path(path)


def _cause(error: OSError) -> str:
    # The errors of `requests` are OSErrors with a `response`, and their own text is a nested dump.
    if not hasattr(error, "response"):
        return f"the cache folder cannot be written ({error})"
    if error.response is None:
        return f"the connection failed ({type(error).__name__})"
    return f"the server answered with status {error.response.status_code}"


def _failure(url: str, name: str, cause: str) -> GradepropError:
    return GradepropError(
        f"Could not download {url}: {cause}.\n"
        "Try again, or give an experiment a file of your own with `--data PATH`, or put a copy of "
        f"{name} in a folder and set the environment variable GRADEPROP_DATA to that folder."
    )
