"""A Dask cluster to run cases on: one of this machine's cores, or the user's own."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import dask.config
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from prereglib.errors import InputError
from prereglib.threads import thread_count, thread_environment

_WORKER_BYTES = 1.5 * 2**30
_LOOPBACK = "127.0.0.1"
_LOCAL_SETTINGS = {
    # Dask watches itself a hundred times a second, which takes time from cases that last for many seconds.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.memory.monitor-interval": "10s",
    "distributed.scheduler.work-stealing-interval": "1s",
    # Its web servers start even without a dashboard, and would show its logs to the machine's other users.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def remote_client(scheduler: str) -> Client:
    try:
        return Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"no scheduler answers at {scheduler}: {error}") from None


def workers_that_fit(threads: int) -> int:
    """How many workers of so many threads this machine has the cores and the memory for."""
    return max(1, min(thread_count() // threads, int(MEMORY_LIMIT / _WORKER_BYTES)))


@contextmanager
def local_client(workers: int, threads: int) -> Iterator[Client]:
    # Whoever reaches a Dask port can run code as this user. Throw-away certificates keep other local users out.
    with (
        _environment_restored(),
        dask.config.set(_LOCAL_SETTINGS),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host=_LOOPBACK,
            security=True,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            env=thread_environment(threads),
            preload=[__name__],
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def dask_setup(worker: object) -> None:
    """Dask calls this in each local worker. Ctrl-C reaches them too, but only the command should answer it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Dask hands variables such as OMP_NUM_THREADS to its workers by adding them to this process's own."""
    before = set(os.environ)
    try:
        yield
    finally:
        for name in set(os.environ) - before:
            del os.environ[name]
