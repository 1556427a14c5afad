"""Small things that every form does with Qt's widgets."""

import contextlib
import html
from collections.abc import Iterator, Mapping
from typing import Any


@contextlib.contextmanager
def silenced(widget: Any) -> Iterator[None]:
    """Changes made within are not the user's, so the widget must not report them."""
    before = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(before)


def tool_tip(text: str) -> str:
    """Qt guesses whether a tool tip is HTML, so make it HTML that shows the text as it is."""
    return f"<p>{html.escape(text)}</p>"


def offer(combo: Any, labels: Mapping[str, str]) -> None:
    """Fills a combo box with a label for each value. Its `currentData` is then the chosen value."""
    combo.clear()
    for value, label in labels.items():
        combo.addItem(label, value)


def choose(combo: Any, value: str) -> None:
    """Selects one of the values on offer, or else the first."""
    combo.currentIndex = max(combo.findData(value), 0)
