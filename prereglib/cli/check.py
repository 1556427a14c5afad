"""`prereg check`."""

from pathlib import Path

import click

from prereglib.cli.options import INPUT_FILE, threads_option


@click.command()
@click.argument("cases", metavar="CASE...", type=INPUT_FILE, nargs=-1, required=True)
@threads_option
def check(cases: tuple[Path, ...]) -> None:
    """List every problem with each CASE (a TOML file), without registering or tracking it.

    The exit status is 1 if a case has an error, which would stop its run. Warnings and notes leave it at 0.
    """
    from prereglib.workflow.check import check_case

    failed = False
    for case in cases:
        problems = check_case(case)
        for problem in problems:
            click.echo(f"{problem.severity}: {problem.message}", err=problem.severity == "error")
        errors = sum(problem.severity == "error" for problem in problems)
        click.echo(f"{case}: {errors} error{'s' * (errors > 1)}." if errors else f"{case}: ready to run.")
        failed |= errors > 0
    click.get_current_context().exit(int(failed))
