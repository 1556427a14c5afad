"""Observing nodes once each, and telling the user's changes from our own."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

import slicer

from prereglib.errors import InputError
from prereglib.scene import coordinates
from prereglib.scene.state import Node

_tags: dict[tuple[Node, int, Callable], int] = {}
_quiet: list[None] = []


def observe(node: Node | None, event: int, callback: Callable[[Node], None]) -> None:
    """Call back with the node on an event, unless we caused it or the scene is being loaded or closed.

    Nor is it news that the point about to be placed has followed the mouse.
    """

    def notify(*_: object) -> None:
        if _quiet or slicer.mrmlScene.IsImporting() or slicer.mrmlScene.IsClosing():
            return
        if not (event == slicer.vtkMRMLMarkupsNode.PointModifiedEvent and coordinates.previews(node)):
            callback(node)

    if node is not None and (node, event, callback) not in _tags:
        # A low priority lets Slicer's own logic act first, as a sequence's must on its proxies.
        _tags[node, event, callback] = node.AddObserver(event, notify, -1.0)


def release(node: Node | None = None) -> None:
    """Stop observing one node, or all."""
    for key in [key for key in _tags if node in (None, key[0])]:
        key[0].RemoveObserver(_tags.pop(key))


@contextmanager
def quietly() -> Iterator[None]:
    """Change nodes without our own observers hearing of it."""
    _quiet.append(None)
    try:
        yield
    finally:
        _quiet.pop()


def is_quiet() -> bool:
    return bool(_quiet)


def logged(callback: Callable) -> Callable:
    """No caller waits on an observer, so its errors go to Slicer's log."""

    @wraps(callback)
    def call(*arguments: object) -> None:
        try:
            callback(*arguments)
        except InputError as error:
            logging.getLogger(__name__).error(error)

    return call
