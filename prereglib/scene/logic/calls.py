"""What the logics' calls have in common: the state that each needs, and their paths."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from prereglib.errors import InputError
from prereglib.scene.jobs import runner

File = str | Path
Check = Callable[[], object]
"""Raises `InputError` with what the user has yet to do."""
Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def needs(*checks: Check) -> Callable[[Callable[Arguments, Value]], Callable[Arguments, Value]]:
    """Run these checks before a call, in the order in which the user is told. `waitingFor` runs them alone."""

    def decorate(call: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
        @wraps(call)
        def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
            require(checked)
            return call(*arguments, **options)

        vars(checked)["needs"] = checks
        return checked

    return decorate


def require(call: Callable) -> None:
    for check in getattr(call, "needs", ()):
        check()


def idle() -> None:
    if runner.busy:
        raise InputError("Wait for the work under way, or cancel it.")


def absolute(path: File) -> Path:
    """The worker keeps the folder in which it was started, whatever the console's becomes."""
    return Path(path).expanduser().absolute()


def optional(path: File | None) -> Path | None:
    return absolute(path) if path else None
