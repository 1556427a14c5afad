"""The calls that choose the pictures and move through them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from prereglib.errors import InputError
from prereglib.io.case import ImagesSection, VideoSection
from prereglib.io.recording import open_stills
from prereglib.io.video import picture_files
from prereglib.scene import frames, results, settings, source, state, videos, volumes, watching
from prereglib.scene.logic.calls import File, absolute, idle, needs, optional
from prereglib.scene.logic.cases import CaseLogic
from prereglib.scene.state import Node


class PictureLogic(CaseLogic):
    @needs(idle)
    def openVideo(self, left: File, right: File | None = None, **options: Any) -> None:
        """One or two files or folders of pictures. The options are the keys of a case's `[video]`, in camelCase."""
        with watching.editing():
            videos.use(_video(left, right, **options))

    @needs(idle)
    def relocateVideo(self, left: File, right: File | None = None, **options: Any) -> None:
        """Say where the scene's video now is. Marks and results are kept, so another video is refused.

        The options of `openVideo` are needed only for an exported scene or a result, which know nothing of the files.
        """
        with watching.editing():
            videos.relocate(_video(left, right, **options), results.main())

    @needs(idle)
    def openPictures(
        self,
        left: File | Sequence[File],
        right: File | Sequence[File] | None = None,
        layout: str = "single",
        swapEyes: bool = False,
    ) -> None:
        """Stills of one moment: a file, a list of files or a folder for each eye. They are saved with the scene."""
        given = {"left": _files(left), "right": _files(right), "layout": layout, "swap_eyes": swapEyes}
        files = settings.checked(ImagesSection, given, "Pictures")
        with open_stills(files.left, files.right, layout=files.layout, swap_eyes=files.swap_eyes) as stills:
            read = [images for _, images in stills.frames()]
        with watching.editing():
            volumes.copy_stills(read)

    @needs(idle)
    def useVolumes(self, left: Node | Sequence[Node], right: Node | Sequence[Node] | None = None) -> None:
        """Stills that are in the scene already."""
        listed = {eye: each if isinstance(each, Sequence) else [each] for eye, each in _by_eye(left, right).items()}
        with watching.editing():
            volumes.use_stills(listed)

    @needs(idle)
    def useSequences(self, left: Node, right: Node | None = None) -> None:
        """A sequence of pictures for each eye, as a video."""
        with watching.editing():
            volumes.use_sequences(_by_eye(left, right))

    @needs(idle)
    def useLiveVolumes(self, left: Node, right: Node | None = None) -> None:
        """Volumes that something else keeps up to date, as OpenIGTLink does. Their present frame is grabbed."""
        with watching.editing():
            volumes.use_live(_by_eye(left, right))

    @needs(idle, volumes.live_volumes)
    def grabLiveFrame(self) -> None:
        """Freeze the newest live frame, to be marked in place of the last."""
        self.useLiveVolumes(*volumes.live_volumes().values())

    def describeSource(self) -> str:
        if (footage := source.footage()) is None:
            return ""
        parts = [f"{footage.width}×{footage.height}", "stereo" if len(footage.eyes) > 1 else "one eye"]
        if footage.kind == "stills":
            parts.insert(0, f"{footage.count} picture{'s' * (footage.count > 1)}")
        elif footage.kind != "live":
            parts.insert(0, f"{footage.count} frames at {footage.fps:.4g} a second")
        name = " and ".join(Path(path).name for path in footage.paths) or footage.kind.capitalize()
        return f"{name}: {', '.join(parts)}."

    def eyes(self) -> list[str]:
        return source.eyes()

    def videoPaths(self) -> list[str]:
        return list(footage.paths) if (footage := source.footage()) else []

    def videoOptions(self) -> dict[str, Any]:
        """The options of `openVideo` with which the video was opened, where they are not the defaults."""
        options = footage.options if (footage := source.footage()) else {}
        return {to_camel(key): value for key, value in options.items()}

    def missingVideos(self) -> list[str]:
        """Those of `videoPaths` that have moved or changed since they were opened."""
        return videos.missing_paths()

    def frameCount(self) -> int:
        return footage.count if (footage := source.footage()) else 0

    def framesPerSecond(self) -> float:
        return footage.fps if (footage := source.footage()) else 0.0

    def frame(self) -> int:
        return state.value("frame")

    def showFrame(self, frame: int) -> None:
        watching.show(_checked(frame), frames.images(_checked(frame)))

    def seekFrame(self, frame: int) -> bool:
        """`showFrame` in steps of a few hundredths of a second. Repeat it, with any frame, until it returns True."""
        arrived = frames.seek(_checked(frame))
        if arrived is not None:
            watching.show(*arrived)
        return arrived is not None and arrived[0] == frame


def _checked(frame: int) -> int:
    if frame not in range(count := source.required().count):
        raise InputError(f"There is no frame {frame}. The frames are 0 to {count - 1}.")
    return int(frame)


def _video(
    left: File,
    right: File | None,
    layout: str = "single",
    swapEyes: bool = False,
    fps: float | None = None,
    rightOffsetFrames: int = 0,
    ignoreRotation: bool = False,
) -> VideoSection:
    given = {"left": absolute(left), "right": optional(right), "layout": layout, "swap_eyes": swapEyes, "fps": fps}
    given |= {"right_offset_frames": rightOffsetFrames, "ignore_rotation": ignoreRotation}
    return settings.checked(VideoSection, given, "Video")


def _by_eye(left: Any, right: Any) -> dict[str, Any]:
    if left is None:
        raise InputError("Choose the left eye's node.")
    return {"left": left} | ({"right": right} if right else {})


def _files(given: File | Sequence[File] | None) -> list[Path]:
    if not given:
        return []
    if isinstance(given, str | Path):
        return picture_files(absolute(given)) if absolute(given).is_dir() else [absolute(given)]
    return [absolute(path) for path in given]
