"""A dask cluster in place of this machine's cores. Needs the `cluster` extra."""

import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import joblib

from weightbook.common.errors import WeightbookError

PATIENCE = 10  # seconds, for the scheduler to answer and then for its first worker


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Within this, `joblib.Parallel` sends its work to the dask scheduler at `address`."""
    if not find_spec("distributed"):
        raise WeightbookError("A cluster needs dask. Run `pip install distributed`.")
    import dask
    from distributed import Client, KilledWorker

    client = Client.__new__(Client)  # in two steps, since one that fails to connect must be closed too
    try:
        Client.__init__(client, address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        client.close()
        raise WeightbookError(f"No dask scheduler answers at {address}: {error}") from None
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        try:
            client.wait_for_workers(1, PATIENCE)
        except TimeoutError:
            raise WeightbookError(f"The dask scheduler at {address} has no workers.") from None
        if max(client.nthreads().values()) > 1:  # torch's thread count and numba's pool belong to a process
            raise WeightbookError(f"Start the workers of {address} with `--nthreads 1`, one for each core.")
        if set(client.run(sysconfig.get_python_version).values()) != {
            python := sysconfig.get_python_version()
        }:
            raise WeightbookError(
                f"Jobs travel as bytecode, so the workers of {address} need Python {python}."
            )
        try:
            with joblib.parallel_config(_backend(client)):
                yield
        except KilledWorker:
            raise WeightbookError("A job killed every worker that tried it. Is their memory short?") from None


def check(address: str) -> None:
    """Refuse a cluster that cannot serve now, and not at the first job."""
    with connected(address):
        pass


def _backend(client: Any) -> Any:
    from joblib._dask import DaskDistributedBackend

    class Backend(DaskDistributedBackend):
        def effective_n_jobs(self, n_jobs: int) -> int:
            return max(2, super().effective_n_jobs(n_jobs))  # with one worker, joblib would work here

        def submit(self, func: Any, callback: Any = None) -> Any:
            future = super().submit(func, callback)  # joblib would wait for ever for a job that dask gave up
            future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
            return future

    return Backend(client=client)
