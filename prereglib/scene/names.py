"""Refusing a name that the user has mistyped."""

from collections.abc import Iterable

from prereglib.errors import InputError


def require_among(name: str, kind: str, known: Iterable[str]) -> None:
    if name not in (names := list(known)):
        raise InputError(f"There is no {kind} {name!r}. There are: {', '.join(names) or 'none'}.")
