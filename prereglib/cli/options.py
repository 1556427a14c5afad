"""Options and progress bars that the subcommands share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from prereglib.progress import Progress
from prereglib.threads import thread_environment

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
INPUT_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

threads_option = click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    metavar="N",
    expose_value=False,
    callback=lambda context, parameter, count: os.environ.update(thread_environment(count)),
    help="Hold every library to N threads.  [default: all cores]",
)
output_folder_option = click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder to write."
)
output_file_option = click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The file to write."
)
cache_option = click.option(
    "--no-cache", "cache", flag_value=False, default=True, help="Do the work before surgery afresh."
)
preset_option = click.option(
    "--preset",
    type=click.Choice(["default", "paper"]),
    help="Use our best methods or the published ones, whatever the case says.",
)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A `Progress` that shows the current step on standard error, if that is a terminal."""
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # It needs no thread of its own while `miniters` is fixed.
    with tqdm(
        disable=None, leave=False, miniters=1, bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}]"
    ) as bar:
        current = None

        def show(step: str, done: int, total: int) -> None:
            nonlocal current
            if (step, total) != current:
                current = step, total
                bar.set_description(step, refresh=False)
                bar.reset(total)
            bar.update(done - bar.n)

        yield show
