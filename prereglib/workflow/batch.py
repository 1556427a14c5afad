"""Many cases at once, on dask.distributed. The library is imported only where a case runs."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from prereglib.errors import InputError
from prereglib.extras import require_extra
from prereglib.io.results_folder import file_name, source_of, staged_outputs
from prereglib.io.schema import relative_path
from prereglib.progress import Progress, silent
from prereglib.threads import thread_count, thread_environment

if TYPE_CHECKING:
    from distributed import Client

_COHORT_FILES = ("cohort.csv", "cohort.html")
_WORKER_BYTES = 1.5 * 2**30
_LOOPBACK = "127.0.0.1"
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.memory.monitor-interval": "10s",
    "distributed.scheduler.work-stealing-interval": "1s",
}
"""Dask watches itself a hundred times a second, which takes time from cases that last for many seconds."""


@dataclass(frozen=True)
class CaseOutcome:
    case_path: Path
    folder: Path
    error: str = ""
    """Why the case failed, or empty."""
    skipped: bool = False
    """Its result was there already, from the same inputs."""
    figures: dict[str, object] = field(default_factory=dict)
    """Its row of the cohort table."""


def run_batch(
    cases: Iterable[str | Path],
    output: str | Path,
    *,
    workers: int | None = None,
    threads: int = 1,
    scheduler: str | None = None,
    preset: str | None = None,
    cache: bool = True,
    on_case: Callable[[CaseOutcome], None] | None = None,
    progress: Progress = silent,
) -> list[CaseOutcome]:
    """Run each case into a folder of its own under `output`, then write the cohort's table and report.

    A broken case does not stop the others. Without a `scheduler` address, worker processes start on this machine,
    so a script must call this under `if __name__ == "__main__"`.
    """
    require_extra("batch", "distributed", "cryptography")
    from distributed import KilledWorker, as_completed

    output = Path(output).absolute()
    folders = _folders(cases, output)
    outcomes = {}
    with staged_outputs(output, "cohort", expected=_COHORT_FILES) as staging:
        with _client(scheduler, workers, threads, len(folders)) as client:
            paths = {
                client.submit(_run_one, path, folder, preset, cache, threads, pure=False): path
                for path, folder in folders.items()
            }
            progress("Cases", 0, len(paths))
            from prereglib.workflow.cohort import write_cohort

            for future in as_completed(paths, loop=client.loop):
                path = paths[future]
                if future.cancelled():
                    raise InputError("the connection to the scheduler was lost; run again to do the remaining cases")
                if (error := future.exception()) is not None:
                    cause = "its worker died each time it ran" if isinstance(error, KilledWorker) else _cause(error)
                    outcomes[path] = CaseOutcome(path, folders[path], cause)
                else:
                    outcomes[path] = future.result()
                if on_case:
                    on_case(outcomes[path])
                progress("Cases", len(outcomes), len(paths))
        write_cohort(staging, {folder.name: outcomes[path].figures for path, folder in folders.items()})
    return [outcomes[path] for path in folders]


def _folders(cases: Iterable[str | Path], output: Path) -> dict[Path, Path]:
    """Each case's folder. A path may name the patient, so it is the case's `name` or else a digest of the path."""
    from prereglib.io.case import read_case_tables

    names = {}
    for case in map(Path, cases):
        path = case.parent.resolve() / case.name
        try:
            name = read_case_tables(path).get("name")
        except InputError:
            name = None  # The case's own run reports the fault.
        names[path] = file_name(name.strip()) if isinstance(name, str) else ""
    if not names:
        raise InputError("there are no cases to run")
    taken = [name.casefold() for name in (*names.values(), *_COHORT_FILES)]
    folders = {}
    for path, name in names.items():
        digest = hashlib.sha256(os.fsencode(relative_path(path, output))).hexdigest()[:10]
        folders[path] = output / (name if name and taken.count(name.casefold()) == 1 else f"{name or 'case'}-{digest}")
    return folders


@contextmanager
def _client(scheduler: str | None, workers: int | None, threads: int, case_count: int) -> Iterator["Client"]:
    import dask.config
    from distributed import Client, LocalCluster
    from distributed.system import MEMORY_LIMIT

    if scheduler:
        try:
            client = Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"no scheduler answers at {scheduler}: {error}") from None
        with client:
            yield client
        return
    fitting = max(1, min(thread_count() // threads, int(MEMORY_LIMIT / _WORKER_BYTES)))
    # Whoever reaches a Dask port can run code as this user. Throw-away certificates keep other local users out.
    with (
        dask.config.set(_QUIET),
        LocalCluster(
            n_workers=min(workers or fitting, case_count),
            threads_per_worker=1,
            processes=True,
            host=_LOOPBACK,
            security=True,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            env=thread_environment(threads),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _run_one(path: Path, folder: Path, preset: str | None, cache: bool, threads: int) -> CaseOutcome:
    os.environ.update(thread_environment(threads))
    from prereglib.io.results_file import load_result
    from prereglib.workflow.cohort import cohort_figures
    from prereglib.workflow.load import case_key, open_case
    from prereglib.workflow.run import run_case

    try:
        case = open_case(path, preset)
        if cache and source_of(folder) == case_key(case):
            return CaseOutcome(path, folder, skipped=True, figures=cohort_figures(load_result(folder)))
        # A case whose worker died starts afresh, so that no figure depends on when it died.
        return CaseOutcome(path, folder, figures=cohort_figures(run_case(case, folder, cache=cache, resume=False)))
    except Exception as error:
        return CaseOutcome(path, folder, _cause(error))


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
