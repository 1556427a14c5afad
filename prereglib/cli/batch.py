"""`prereg batch`."""

from pathlib import Path

import click

from prereglib.cli.options import cache_option, output_folder_option, preset_option, progress_bars


@click.command()
@click.argument("cases", metavar="CASE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@output_folder_option
@click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="Cases at once.  [default: one a core]")
@click.option(
    "--threads", type=click.IntRange(1, 1024), metavar="N", default=1, show_default=True, help="For each case."
)
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler whose workers see the same files.")
@preset_option
@cache_option
def batch(
    cases: tuple[Path, ...],
    output: Path,
    workers: int | None,
    threads: int,
    scheduler: str | None,
    preset: str | None,
    cache: bool,
) -> None:
    """Run each CASE into a folder under OUTPUT, then write the cohort's table and report.

    Cases that are done and unchanged are skipped. A broken case is reported while the others finish.
    """
    from tqdm import tqdm

    from prereglib.workflow.batch import CaseOutcome, run_batch

    if scheduler and workers:
        raise click.UsageError("--workers is for this machine; a scheduler has workers of its own")

    def report(outcome: CaseOutcome) -> None:
        state = f"failed: {outcome.error}" if outcome.error else "unchanged" if outcome.skipped else "done"
        with tqdm.external_write_mode():
            click.echo(f"{outcome.case_path} -> {outcome.folder.name}: {state}", err=bool(outcome.error))

    with progress_bars() as progress:
        outcomes = run_batch(
            cases,
            output,
            workers=workers,
            threads=threads,
            scheduler=scheduler,
            preset=preset,
            cache=cache,
            on_case=report,
            progress=progress,
        )
    click.echo(f"Cohort: {output / 'cohort.html'}")
    if failed := sum(bool(outcome.error) for outcome in outcomes):
        raise click.ClickException(f"{failed} of {len(outcomes)} cases failed")
