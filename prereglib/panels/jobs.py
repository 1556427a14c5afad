"""Polls the worker's job from Qt's event loop; a thread would starve inside Slicer."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import qt

from prereglib.panels.status import BAD, DOUBTFUL

if TYPE_CHECKING:
    from prereglib.panels.section import Section

_POLL_MS = 30


class JobWatcher:
    def __init__(self) -> None:
        self._watched: tuple[Any, Section, Callable[[Any], object] | None] | None = None
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._poll)

    @property
    def job(self) -> Any:
        return self._watched[0] if self._watched else None

    def watch(self, job: Any, section: "Section", then: Callable[[Any], object] | None = None) -> None:
        self.stop()
        self._watched = job, section, then
        section.status.show_job(job)
        self._timer.start(_POLL_MS)

    def stop(self) -> None:
        self._timer.stop()
        if self._watched:
            self._watched[1].status.show_job(None)
        self._watched = None

    def _poll(self) -> None:
        if self._watched is None:
            return
        job, section, then = self._watched
        if job.poll():
            section.status.show_job(job)
            return
        self.stop()
        if job.cancelled:
            section.status.say("Cancelled.", DOUBTFUL)
        elif job.error:
            section.status.say(job.error, BAD)
        elif then:
            section.attempt(then, job.value)
        section.panel.refresh_soon()
