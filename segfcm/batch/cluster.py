"""A Dask cluster as an executor.

Each Dask thread hands its task to a process of `Workers`. A case that crashes would otherwise take
the Dask worker with it, and then each worker that the scheduler tries next.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from segfcm.batch.workers import Workers
from segfcm.errors import InputError, needs_extra
from segfcm.progress import notice
from segfcm.version import __version__

_workers = Workers()


class _DaskExecutor(Executor):
    def __init__(self, client: Any) -> None:
        self.inner = client.get_executor(pure=False)

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        # In a closure, since Dask searches plain arguments for tasks and rebuilds them.
        def segfcm_case(version: str = __version__) -> Any:
            return _call(version, function, arguments)

        return self.inner.submit(segfcm_case)


@contextmanager
def dask_executor(scheduler: Any) -> Iterator[Executor]:
    """An executor on the scheduler at an address, or on a `distributed` client or cluster."""
    with needs_extra("dask", "--scheduler"):
        from distributed import Client
    with ExitStack() as stack:
        try:
            client = scheduler
            if not isinstance(client, Client):
                client = stack.enter_context(Client(scheduler, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {scheduler} ({error}); check the address"
            ) from error
        if not client.nthreads():
            notice("Waiting for a Dask worker to join.")
        executor = _DaskExecutor(client)
        try:
            yield executor
        finally:
            with suppress(OSError, RuntimeError):  # The scheduler may be gone.
                executor.inner.shutdown(wait=False)
                client.run(_release, on_error="ignore")


def _call(version: str, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    if version != __version__:
        raise InputError(f"a Dask worker has segfcm {__version__}; install {version} there")
    return _workers.call(function, *arguments)


def _release() -> None:
    _workers.close()
