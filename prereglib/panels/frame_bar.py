"""The slider through the recording, the eye being marked, and how far to trust the frame shown."""

import time

import qt

from prereglib.errors import InputError
from prereglib.panels import desktop, layouts
from prereglib.panels.controls import silenced
from prereglib.panels.panel import Panel
from prereglib.panels.status import BAD, DOUBTFUL, GOOD, show_text

_STATUS_STYLES = {"": "", "good": GOOD, "doubtful": DOUBTFUL, "lost": BAD}


class FrameBar:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui, self._logic = panel, panel.ui, panel.logic
        ui, logic = panel.ui, panel.logic
        self._sought_frame = 0
        self._played_from_frame, self._played_from_s = 0, 0.0
        self._seeker, self._player = qt.QTimer(), qt.QTimer()
        self._seeker.setSingleShot(True)

        section = panel.section(ui.frameBox)
        self._seeker.connect("timeout()", lambda: section.attempt(self._go_on_seeking))
        self._player.connect("timeout()", self._advance)
        section.only_when(logic.source)
        section.on_refresh(self._update)
        section.value(ui.frameSlider, self._slider_frame, self._drag_to)
        section.show_when(lambda: logic.frameCount() > 1 and logic.source() != "live", ui.scrubBox)
        section.show_when(lambda: logic.source() != "stills", ui.playButton)
        section.show_when(lambda: logic.source() == "live", ui.grabButton)
        section.show_when(lambda: len(logic.eyes()) > 1, ui.eyeCombo)
        section.choice(
            ui.eyeCombo,
            lambda: {eye: f"Mark the {eye} eye" for eye in logic.eyes()},
            lambda: logic.value("eye"),
            self._choose_eye,
        )
        section.button(ui.playButton, self._play_or_pause)
        section.button(ui.grabButton, logic.grabLiveFrame, "grabLiveFrame")
        section.button(ui.undoButton, logic.undoMark)
        section.button(ui.clearMarksButton, self._clear_marks)
        section.button(ui.viewsButton, lambda: layouts.reset_views(logic))

    def stop(self) -> None:
        """Stays on the frame shown."""
        self._player.stop()
        self._seeker.stop()

    def _update(self) -> None:
        ui, logic = self._ui, self._logic
        with silenced(ui.frameSlider):
            ui.frameSlider.maximum = max(logic.frameCount() - 1, 0)
        ui.playButton.text = "Pause" if self._player.isActive() else "Play"
        # While frames go by, the text must not move Cancel from under the mouse.
        moving = self._panel.is_busy() or self._player.isActive()
        ui.frameLabel.minimumHeight = ui.frameLabel.height if moving and ui.frameLabel.visible else 0
        worst = max(map(logic.status, logic.organs()), key=list(_STATUS_STYLES).index, default="")
        show_text(ui.frameLabel, logic.describeFrame(), _STATUS_STYLES[worst])

    def _choose_eye(self, eye: str) -> None:
        self._panel.placing.stop()
        self._logic.setValue("eye", eye)

    def _clear_marks(self) -> None:
        if desktop.confirm("Remove every mark on this frame?"):
            self._panel.placing.stop()
            self._logic.clearMarks()

    # Seeking: a far frame takes a while to decode, and the slider must follow the mouse meanwhile.

    def _slider_frame(self) -> int:
        return self._sought_frame if self._seeker.isActive() else self._logic.frame()

    def _drag_to(self, frame: float) -> None:
        self._player.stop()
        self._seek(round(frame))

    def _seek(self, frame: int) -> None:
        self._sought_frame = frame
        self._seeker.start(0)

    def _go_on_seeking(self) -> None:
        try:
            if not self._logic.seekFrame(self._sought_frame):
                self._seeker.start(0)
        except InputError:
            self.stop()
            raise

    # Playing

    def _play_or_pause(self) -> None:
        if self._player.isActive():
            self.stop()
            return
        at_end = self._logic.frame() >= self._logic.frameCount() - 1
        self._played_from_frame, self._played_from_s = 0 if at_end else self._logic.frame(), time.monotonic()
        self._player.start(round(1000 / self._logic.framesPerSecond()))

    def _advance(self) -> None:
        """Follows the clock, so a slow computer skips frames instead of playing in slow motion."""
        if self._seeker.isActive():
            return
        last = self._logic.frameCount() - 1
        played = int((time.monotonic() - self._played_from_s) * self._logic.framesPerSecond())
        frame = min(self._played_from_frame + played, last)
        if frame == last:
            self._player.stop()
        if frame >= 0:  # The scene may have been closed.
            self._seek(frame)
