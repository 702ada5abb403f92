"""Files that are each valid for one key. One that is stale or damaged counts as absent."""

from pathlib import Path
from typing import Any

import msgspec

from gradeprop.files import digest, write_atomically

_SEAL_LENGTH = 32


def load(path: Path, key: str, kind: Any) -> Any:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    seal, body = content[:_SEAL_LENGTH], content[_SEAL_LENGTH:]
    return msgspec.msgpack.decode(body, type=kind) if seal == _seal(key, body) else None


def save(path: Path, key: str, value: object) -> None:
    body = msgspec.msgpack.encode(value)
    write_atomically(path, [_seal(key, body), body], private=True)


def _seal(key: str, body: bytes) -> bytes:
    return digest([key.encode(), body], _SEAL_LENGTH).encode()
