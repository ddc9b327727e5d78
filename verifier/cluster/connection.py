"""Connects to a Dask scheduler, and checks that it has workers and that they run the same probverify."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from frontends.errors import InputError
from frontends.extras import require
from verifier.cluster.edition import edition

if TYPE_CHECKING:
    from distributed import Client

PATIENCE = 10.0
"""The seconds to wait for a scheduler's answer, and then for a first worker."""

_IMPORTING_SECONDS = 45.0
_REMEDY = "install the same probverify on the scheduler and on every worker, and restart them"


@contextmanager
def connected(address: str, patience: float = PATIENCE) -> Iterator["Client"]:
    """Yield a Dask client, without making it the default. Leaving closes it, which drops tasks that have not begun.

    Raises InputError if Dask is not installed or the address is malformed, and OSError if the cluster cannot be used.
    """
    client = _client(address, patience)
    try:
        _await_workers(client, address, patience)
        _check_editions(client, address)
        yield client
    finally:
        _close(client)


def run_within(
    client: "Client", seconds: float, *call: Any, stop: Callable[[], bool] = lambda: False, **options: Any
) -> Any:
    """Call `client.run`, but raise TimeoutError after `seconds` or once `stop()` is true, since a worker may hang."""

    async def run() -> Any:
        return await client.run(*call, **options)

    answers = asyncio.run_coroutine_threadsafe(run(), client.loop.asyncio_loop)
    deadline = time.monotonic() + seconds
    while not wait([answers], timeout=0.05).done:
        if stop() or time.monotonic() > deadline:
            answers.cancel()
            raise TimeoutError(f"a Dask worker gave no answer within {seconds:g} s; check that none hangs")
    return answers.result()


def _close(client: "Client") -> None:
    """Close the client, hiding the traceback that Dask logs if this cancels an attempt to reconnect."""

    def matters(record: logging.LogRecord) -> bool:
        return not record.exc_info or isinstance(record.exc_info[1], Exception)

    logger = logging.getLogger("distributed.client")
    logger.addFilter(matters)
    try:
        with suppress(OSError):
            client.close(timeout=2)
    finally:
        logger.removeFilter(matters)


def _client(address: str, patience: float) -> "Client":
    require("cluster")
    from distributed import Client
    from distributed.comm.addressing import get_address_host_port

    try:
        host, port = get_address_host_port(address)
    except (ValueError, NotImplementedError):
        host, port = "", 0
    if not (host and 0 < port < 1 << 16):
        raise InputError(f"{address!r} is not a scheduler's address; give one such as tcp://host:8786")
    try:
        return Client(address, timeout=patience, set_as_default=False)
    except OSError as error:
        raise OSError(
            f"no Dask scheduler answers at {address} within {patience:g} s; check the address, and that it runs"
        ) from error
    except (TypeError, RuntimeError) as error:  # as for tls:// without certificates
        raise OSError(f"cannot connect to the Dask scheduler at {address}: {one_line(error)}") from error


def _await_workers(client: "Client", address: str, patience: float) -> None:
    deadline = time.monotonic() + patience
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise OSError(
                f"the Dask scheduler at {address} has no workers after {patience:g} s; "
                f"start some with `dask worker {address}`"
            )
        time.sleep(0.1)


def _check_editions(client: "Client", address: str) -> None:
    editions = run_within(client, _IMPORTING_SECONDS, edition, on_error="return")
    theirs = {f"worker at {worker}": found for worker, found in editions.items()}
    try:  # the scheduler unpickles every task, so it imports our code too
        theirs[f"scheduler at {address}"] = client.run_on_scheduler(edition)
    except ImportError as error:
        theirs[f"scheduler at {address}"] = error
    ours = edition()
    for who, found in theirs.items():
        if isinstance(found, str) and found != ours:
            raise OSError(f"the Dask {who} has probverify {found}, and this is {ours}; {_REMEDY}")
        # An OSError only means that the worker has just left.
        if isinstance(found, Exception) and not isinstance(found, OSError):
            raise OSError(f"the Dask {who} cannot import probverify ({one_line(found)}); {_REMEDY}")


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())
