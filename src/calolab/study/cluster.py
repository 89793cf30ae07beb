"""All that calolab asks of Dask."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calolab.errors import CalolabError, InputError
from calolab.study.workspace import fingerprint

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("calolab")


def connect(address: str) -> "Client":
    """To a scheduler's address, or to the one that wrote this .json file."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install distributed") from None
    where = {"scheduler_file": address} if address.endswith(".json") else {"address": address}
    if "scheduler_file" in where and not Path(address).is_file():
        raise InputError(f"{address} is no file; `dask scheduler --scheduler-file` writes one")
    try:
        client = Client(**where, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    if not client.nthreads():
        log.warning("The scheduler has no workers yet; waiting for some.")
    return client


def lead(client: "Client") -> int:
    """How many tasks to keep ready, with some for workers that are yet to start."""
    return int(2 * sum(client.nthreads().values()) + 16)


@contextmanager
def submitter(client: "Client") -> Iterator[Callable[..., Future[Any]]]:
    """Dask gives a dead worker's tasks to the others."""
    from distributed import KilledWorker

    pool = client.get_executor(pure=False)
    try:
        yield partial(pool.submit, _on_worker, fingerprint("."))
    except (KilledWorker, CancelledError) as error:
        raise CalolabError(f"the cluster lost a task; the same command goes on ({error})") from None
    finally:
        pool.shutdown(wait=False)


def _on_worker(code: str, task: Callable[[Any], Any], item: Any) -> Any:
    if fingerprint(".") != code:
        raise InputError("a worker has another version of calolab; give all the same one")
    return task(item)
