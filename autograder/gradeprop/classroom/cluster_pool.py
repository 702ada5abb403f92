"""Grading on a Dask cluster. Everything travels through the scheduler: no file is shared."""

import concurrent.futures
import ipaddress
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import distributed

from gradeprop.classroom.pools import Finished, PoolOptions, ProcessGrader, Task
from gradeprop.errors import GradepropError
from gradeprop.files import engine_digest
from gradeprop.model.recording import Recording

_CONNECT_SECONDS = 20
_FIRST_WORKER_SECONDS = 120


class _Graders(distributed.WorkerPlugin):
    """Dask gives this to every worker, also to one that joins or restarts later."""

    def __init__(self, recording: Recording, private: Sequence[Path]) -> None:
        self._recording, self._private, self._engine = recording, private, engine_digest()

    def setup(self, worker: Any) -> None:
        if engine_digest() != self._engine:
            raise GradepropError(f"{worker.address} has another gradeprop; install the same one")
        security = worker.security
        secrets = [worker.local_directory, security.tls_worker_key, security.tls_worker_cert]
        # A key can also be given as its own text.
        own = [Path(path) for path in secrets if path and "\n" not in path]
        self._private = [*self._private, *own]
        self._by_thread: dict[int, ProcessGrader] = {}

    def teardown(self, worker: Any) -> None:
        for grader in self._by_thread.values():
            grader.close()

    def grader(self) -> ProcessGrader:
        return self._by_thread.setdefault(
            threading.get_ident(), ProcessGrader(self._recording, self._private)
        )


class ClusterPool:
    def __init__(self, recording: Recording, private: Sequence[Path], options: PoolOptions) -> None:
        address = options.scheduler or ""
        self._client = _connect(address, options)
        self._plugin = f"gradeprop-{self._client.id}"
        keys = [path.resolve() for path in (options.tls_cert, options.tls_key) if path]
        try:
            self._client.wait_for_workers(1, _FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise GradepropError(
                f"{address} has no workers; start one with `dask worker`"
            ) from None
        self._client.register_plugin(_Graders(recording, [*private, *keys]), name=self._plugin)
        self._executor = self._client.get_executor(pure=False)
        self.size = sum(self._client.nthreads().values())

    def submit(self, task: Task) -> concurrent.futures.Future[Finished]:
        return self._executor.submit(_grade, self._plugin, task)

    def close(self) -> None:
        with self._client:
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._plugin)


def _grade(plugin: str, task: Task) -> Finished:
    graders: Any = distributed.get_worker().plugins[plugin]
    return graders.grader().grade(task)


def _connect(address: str, options: PoolOptions) -> distributed.Client:
    if not is_safe_address(address):
        raise GradepropError(
            f"{address} is not a tls:// address. Dask trusts whoever connects, and this run sends "
            "it the expected answers, so plain TCP is accepted on loopback only."
        )
    files = {
        "tls_ca_file": options.tls_ca_file,
        "tls_client_cert": options.tls_cert,
        "tls_client_key": options.tls_key,
    }
    given: dict[str, Any] = {name: str(path) for name, path in files.items() if path}
    try:
        security = distributed.Security(**given, require_encryption=address.startswith("tls://"))
        return distributed.Client(address, security=security, timeout=_CONNECT_SECONDS)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        cause = error.__cause__ or error
        raise GradepropError(f"cannot connect to the scheduler at {address}: {cause}") from None


def is_safe_address(address: str) -> bool:
    if address.startswith("tls://"):
        return True
    try:
        host = urlsplit(address if "://" in address else f"//{address}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
