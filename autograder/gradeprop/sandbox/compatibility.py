"""Keeping honest code working under confinement."""

import ctypes
import itertools
import mmap
import multiprocessing.connection
import multiprocessing.context
import multiprocessing.heap
import multiprocessing.managers
import multiprocessing.reduction
import multiprocessing.synchronize
import os
import socket
import stat
import sys
import tempfile
import types
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

_SEMAPHORE_BYTES = 64


def reach_libraries_by_descriptor() -> None:
    """Python may be installed under a folder that only root can enter, such as root's home.

    A path through /proc/self/fd starts inside that folder, so imports still work after the change
    of user, and the folder's permissions stay as they are.
    """
    closed = [
        entry for entry in sys.path if Path(entry).is_dir() and not _is_reachable(Path(entry))
    ]
    detours = {entry: f"/proc/self/fd/{os.open(entry, os.O_PATH)}" for entry in closed}

    def detoured(path: str) -> str:
        roots = (root for root in detours if f"{path}/".startswith(f"{root}/"))
        root = max(roots, key=len, default=None)
        return detours[root] + path.removeprefix(root) if root else path

    sys.path[:] = map(detoured, sys.path)
    for module in list(sys.modules.values()):
        search_path = getattr(module, "__dict__", {}).get("__path__")
        if isinstance(search_path, list):
            search_path[:] = map(detoured, search_path)


def keep_multiprocessing_private() -> None:
    """multiprocessing wants /dev/shm, which all submissions would share. Give it its own memory.

    Every start method becomes a fork.
    """
    contexts = multiprocessing.context._concrete_contexts  # type: ignore[attr-defined]
    contexts.update(spawn=contexts["fork"], forkserver=contexts["fork"])
    multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    module: Any = multiprocessing.synchronize
    native, libc, pages = module._multiprocessing.SemLock, ctypes.CDLL(None), []

    def unnamed_semaphore(kind: int, value: int, maximum: int, *_: object) -> object:
        pages.append(mmap.mmap(-1, _SEMAPHORE_BYTES))
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages[-1]))
        libc.sem_init(ctypes.c_void_p(address), 1, value)
        return native._rebuild(address, kind, maximum, None)

    module._multiprocessing = types.SimpleNamespace(SemLock=unnamed_semaphore)


def keep_tensors_private() -> None:
    """torch hands tensors to other processes through /dev/shm and a socket, as a DataLoader's
    workers do with each batch. Send copies instead, and share through a scratch file.
    """
    import torch

    def share(storage: Any) -> None:
        if storage.nbytes() and not storage.is_shared():
            with tempfile.TemporaryFile() as file:
                file.truncate(storage.nbytes())
                shared = storage._new_shared_fd_cpu(file.fileno(), storage.nbytes())
            storage._swap_data_ptr_(shared.copy_(storage))

    def by_value(storage: Any) -> tuple[Any, ...]:
        content = torch.empty(0, dtype=torch.uint8).set_(storage).numpy().tobytes()
        return _storage_of, (content,)

    storages: Any = torch.UntypedStorage
    storages._new_shared = classmethod(lambda kind, size, *, device="cpu": kind(size))
    storages._share_fd_cpu_ = storages._share_filename_cpu_ = share
    multiprocessing.reduction.register(storages, by_value)


def _storage_of(content: bytes) -> Any:
    import torch

    if not content:
        return torch.UntypedStorage()
    return torch.frombuffer(bytearray(content), dtype=torch.uint8).clone().untyped_storage()


def _is_reachable(folder: Path) -> bool:
    return all(parent.stat().st_mode & stat.S_IXOTH for parent in folder.resolve().parents)


_MANAGERS_AT_ONCE = 8


def let_managers_connect() -> None:
    """To connect is to send one end of a new pair down a line that every fork has inherited."""
    lines = {f"line-{number}": socket.socketpair() for number in range(_MANAGERS_AT_ONCE)}
    addresses, start = itertools.cycle(lines), multiprocessing.managers.BaseManager.start

    class Listener:
        def __init__(self, address: str, *_: object) -> None:
            self._line, self._last_accepted = lines[address][0], None
            self._address = f"{address} {os.getpid()}"

        def accept(self) -> Connection:
            _, [descriptor], _, _ = socket.recv_fds(self._line, 1, 1)
            return Connection(descriptor)

        def close(self) -> None:
            """The line stays open for the next manager."""

    def connect(address: str) -> Connection:
        line, pid = address.split()
        os.kill(int(pid), 0)  # A manager that has ended would never answer.
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(lines[line][1], [b"."], [theirs.fileno()])
        return Connection(ours.detach())

    def start_on_a_line(manager: Any, *args: Any, **kwargs: Any) -> None:
        manager._address = next(addresses)
        start(manager, *args, **kwargs)

    vars(multiprocessing.connection).update(SocketListener=Listener, SocketClient=connect)
    multiprocessing.managers.BaseManager.start = start_on_a_line  # type: ignore[assignment,method-assign]
