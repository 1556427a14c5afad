"""Many cases at once, on dask.distributed. The library is imported only where a case runs."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from prereglib.errors import InputError
from prereglib.extras import require_extra
from prereglib.io.results_folder import file_name, source_of, staged_outputs
from prereglib.io.schema import relative_path
from prereglib.memory import keep_freed_memory
from prereglib.progress import Progress, silent
from prereglib.threads import thread_environment

if TYPE_CHECKING:
    from distributed import Client

_COHORT_FILES = ("cohort.csv", "cohort.html")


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
    from prereglib.workflow import cluster

    output = Path(output).absolute()
    folders = _folders(cases, output)
    run_one = partial(_run_one, preset=preset, cache=cache, threads=threads)
    workers = min(workers or cluster.workers_that_fit(threads), len(folders))
    outcomes = {}
    with staged_outputs(output, "cohort", expected=_COHORT_FILES) as staging:
        with cluster.remote_client(scheduler) if scheduler else cluster.local_client(workers, threads) as client:
            progress("Cases", 0, len(folders))
            for outcome in _outcomes(client, run_one, folders):
                outcomes[outcome.case_path] = outcome
                if on_case:
                    on_case(outcome)
                progress("Cases", len(outcomes), len(folders))
        from prereglib.workflow.cohort import write_cohort

        write_cohort(staging, {folder.name: outcomes[path].figures for path, folder in folders.items()})
    return [outcomes[path] for path in folders]


def _outcomes(
    client: "Client", run_one: Callable[[Path, Path], CaseOutcome], folders: dict[Path, Path]
) -> Iterator[CaseOutcome]:
    """Run the cases, and yield each one's outcome as it finishes."""
    from distributed import KilledWorker, as_completed

    paths = {client.submit(run_one, path, folder, pure=False): path for path, folder in folders.items()}
    blamed = []
    for future in as_completed(paths, loop=client.loop):
        path = paths[future]
        if future.cancelled():
            raise InputError("the connection to the scheduler was lost; run again to do the remaining cases")
        error = future.exception()
        if error is None:
            yield future.result()
        elif isinstance(error, KilledWorker) and len(folders) > 1:
            blamed.append(path)
        else:
            died = isinstance(error, KilledWorker)
            yield CaseOutcome(path, folders[path], "its worker died each time it ran" if died else _cause(error))
    # Dask blames a worker's death on the cases that were waiting there too. Run alone, only the culprit fails.
    for path in blamed:
        yield from _outcomes(client, run_one, {path: folders[path]})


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


def _run_one(path: Path, folder: Path, preset: str | None, cache: bool, threads: int) -> CaseOutcome:
    os.environ.update(thread_environment(threads))
    keep_freed_memory()  # Dask asks glibc for the opposite.
    from prereglib.io.results_file import load_result
    from prereglib.workflow.cohort import cohort_figures
    from prereglib.workflow.load import case_key, open_case
    from prereglib.workflow.run import run_case

    try:
        case = open_case(path, preset)
        if cache and (source := source_of(folder)) and source == case_key(case):
            return CaseOutcome(path, folder, skipped=True, figures=cohort_figures(load_result(folder)))
        # A case whose worker died starts afresh, so that no figure depends on when it died.
        return CaseOutcome(path, folder, figures=cohort_figures(run_case(case, folder, cache=cache, resume=False)))
    except Exception as error:
        return CaseOutcome(path, folder, _cause(error))


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
