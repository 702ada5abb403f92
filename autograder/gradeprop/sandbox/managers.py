"""multiprocessing.Manager without a listening socket, which a worker may not open."""

import itertools
import multiprocessing.connection
import multiprocessing.managers
import os
import socket
from multiprocessing.connection import Connection
from typing import Any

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
