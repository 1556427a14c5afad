"""How long work reports to whoever started it."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the step's name, the units done and the units in all. Raising from it cancels the work."""


def silent(step: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
