"""Reaching a Dask cluster, or starting one on this machine."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import nearwise
from nearwise._core.optional import require

# Long enough for a busy scheduler to answer, and short enough for a mistyped address to fail soon.
_CONNECT_SECONDS = 10


@contextmanager
def connect(scheduler: str) -> Iterator[None]:
    """Run Dask's work on "threads", on "local" worker processes, or at a scheduler's address."""
    dask = require("dask", "dask")
    require("dask.array", "dask")
    if scheduler == "threads":
        with dask.config.set(scheduler="threads"):
            yield
        return
    if scheduler != "local" and ":" not in scheduler:
        raise ValueError(
            f"The scheduler must be 'threads', 'local', or an address such as tcp://host:8786; "
            f"got {scheduler!r}."
        )
    distributed = require("distributed", "dask")
    with ExitStack() as stack:
        if scheduler == "local":
            client = stack.enter_context(distributed.Client(stack.enter_context(local_cluster())))
        else:
            try:
                client = stack.enter_context(
                    distributed.Client(scheduler, timeout=_CONNECT_SECONDS)
                )
            except (OSError, ValueError) as error:
                raise ValueError(
                    f"No Dask scheduler answers at {scheduler} ({error}). Check the address, or "
                    "use 'local' for this machine's cores."
                ) from error
            _check_workers(client, scheduler)
        try:
            yield
        except distributed.KilledWorker as error:
            raise ValueError(
                "Workers died again and again on one task, most likely for lack of memory. Give "
                "them more, or write the Parquet files with smaller row groups."
            ) from error


@contextmanager
def local_cluster(**options: Any) -> Iterator[Any]:
    """One single-threaded worker process for each core, reachable only from this machine."""
    # Dask retires a worker that is absent 15 seconds after it died, even if it is just starting
    # again. Nothing takes its place, and a fit with no workers left would wait for ever.
    keep_workers = {"distributed.deploy.lost-worker-timeout": "365 days"}
    with (
        require("dask", "dask").config.set(keep_workers),
        require("distributed", "dask").LocalCluster(
            host="127.0.0.1",
            threads_per_worker=1,
            # Without a dashboard the scheduler still serves HTTP, and would warn if 8787 is taken.
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
            **options,
        ) as cluster,
    ):
        yield cluster


def _check_workers(client: Any, address: str) -> None:
    """Tasks name private functions, so the workers need this very version."""
    if not client.nthreads():
        print(f"Waiting for a worker to join {address}.", file=sys.stderr)
        client.wait_for_workers(1)

    def version() -> str:  # Nested, so that it travels by value to workers without nearwise.
        try:
            import nearwise
        except ImportError:
            return "none"
        return nearwise.__version__

    for worker, found in client.run(version).items():
        if found != nearwise.__version__:
            raise ValueError(
                f"The worker at {worker} needs nearwise {nearwise.__version__}, and has {found}. "
                "Install it on every worker."
            )
