"""The foot of a section: what its buttons wait for, the progress of its job, and how the last action ended."""

from pathlib import Path
from typing import Any

from prereglib.panels import desktop

_BAR_STEPS = 1000


def banner_style(colour: str) -> str:
    """A tint and a stripe in `colour` ("r, g, b"), which leave the text readable in Slicer's light and dark themes."""
    return f"background: rgba({colour}, 40); border-left: 4px solid rgb({colour}); padding: 4px;"


# From Okabe and Ito's palette for colour-blind readers.
GOOD, DOUBTFUL, BAD = banner_style("0, 158, 115"), banner_style("230, 159, 0"), banner_style("213, 94, 0")


def show_text(label: Any, text: str, style: str | None = None) -> None:
    """An empty label takes no room."""
    label.text = text
    label.visible = bool(text)
    if style is not None and label.styleSheet != style:
        label.styleSheet = style


def time_left(seconds: float) -> str:
    return f"{max(round(seconds), 1)} s left" if seconds < 90 else f"{round(seconds / 60)} min left"


class Status:
    def __init__(self) -> None:
        self.widget, self.ui = desktop.load_form(Path(__file__).parent / "ui" / "Status.ui")
        self.show_waiting("")
        self.show_job(None)
        self.say("")

    def show_waiting(self, text: str) -> None:
        show_text(self.ui.waitingLabel, text)

    def say(self, text: str, style: str = GOOD) -> None:
        show_text(self.ui.messageLabel, text, style)

    def show_job(self, job: Any) -> None:
        self.ui.progressBox.visible = job is not None
        if job is None:
            self.ui.cancelButton.enabled = True
            return
        self.ui.progressBar.maximum = _BAR_STEPS if job.total else 0
        self.ui.progressBar.value = round(_BAR_STEPS * job.done / job.total) if job.total else 0
        left = "" if job.secondsLeft is None else f", {time_left(job.secondsLeft)}"
        self.ui.stepLabel.text = job.step + left if self.ui.cancelButton.enabled else "Cancelling…"
