"""The `prereg` command: its table of subcommands, and how failures reach the user."""

from importlib import import_module
from typing import Any

import click

from prereglib.errors import InputError

# Name: (module and attribute under prereglib.cli, line in --help). A module is imported only when its command is used,
# and imports the library inside its functions, so that --help is quick and --threads is set in time.
COMMANDS = {
    "demo": ("demo:demo", "Make a phantom with known truth, and run the whole job on it."),
    "run": ("run:run", "Build the organ model, register it and track it through a case."),
    "model": ("model:model", "Build a case's organ model before surgery, with pictures of it."),
    "batch": ("batch:batch", "Run many cases, on this machine's cores or on a cluster."),
    "export": ("export:export", "Write a result's poses, meshes, transforms, masks, overlay or scene."),
    "check": ("check:check", "List every problem with a case, without running it."),
    "calibrate": ("calibrate:calibrate", "Calibrate the scope from a clip or pictures of a board."),
    "evaluate": ("evaluate:evaluate", "Measure a result against your own truth."),
    "train": ("train:train", "Train LCENN for one patient, or across a folder of them."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, attribute = COMMANDS[cmd_name][0].split(":")
        return getattr(import_module(f"prereglib.cli.{module}"), attribute)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # Click ends quietly when a pager or `head` closes the output.
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
        except MemoryError as error:
            raise click.ClickException("Out of memory.") from error
        except KeyboardInterrupt as interrupt:
            click.echo(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]), err=True)
            ctx.exit(130)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="PreRegExtension", prog_name="prereg")
def main() -> None:
    """Find a hidden tumour in laparoscopic video from a segmented CT. For research, not clinical use."""
