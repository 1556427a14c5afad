"""The calls that pair landmarks with clicks."""

from collections.abc import Sequence

from prereglib.scene import anatomy, marks, observers, pairing, settings, state, watching
from prereglib.scene.logic.results import ResultLogic
from prereglib.scene.names import require_among
from prereglib.scene.pairing import Pair


class LandmarkLogic(ResultLogic):
    def landmarkNames(self) -> list[str]:
        return list(anatomy.landmarks())

    def nextLandmark(self) -> str:
        """The landmark that the next click pairs. Empty when all are paired."""
        return pairing.next_landmark(set(pairing.clicks(settings.get().eye)))

    def skipLandmark(self) -> None:
        with state.changing(), observers.quietly():
            pairing.move_on(self.nextLandmark(), set(pairing.clicks(settings.get().eye)))
            watching.highlight()

    def pairLandmark(self, name: str, pixel: Sequence[float] | None, eye: str | None = None) -> None:
        """Say at which pixel of the frame shown a landmark is seen."""
        require_among(name, "landmark", self.landmarkNames())
        at_px = None if pixel is None else marks.checked_pixels([pixel])[0]
        with state.changing(), observers.quietly():
            node = self.marks("landmarks", eye=eye)
            marks.set_click(node, name, at_px)
            marks.history.append(node)
            settings.change(landmark="")
            watching.highlight()

    def unpairLandmark(self, name: str, eye: str | None = None) -> None:
        self.pairLandmark(name, None, eye)

    def landmarkPairs(self, eye: str | None = None) -> list[Pair]:
        """Each landmark with its click and residual, where it has them. Four clicks give residuals at once."""
        return pairing.pairs(eye or settings.get().eye)
