"""The task that runs any of the library's functions."""

import inspect
from contextlib import chdir
from pathlib import Path
from typing import Any

import prereglib
from prereglib.workflow.worker.link import Link


def call(link: Link, name: str, arguments: tuple, options: dict[str, Any], folder: Path) -> object:
    """Relative paths start from `folder`, which is the console's."""
    function = getattr(prereglib, name)
    link.progress(f"Running {name}", 0, 0)
    if "progress" in inspect.signature(function).parameters:
        options = options | {"progress": link.progress}
    with chdir(folder):
        return function(*arguments, **options)
