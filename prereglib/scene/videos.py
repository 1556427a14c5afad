"""A video as the source. A scene names its files, recognises them wherever they move, and never holds their frames."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.io.case import VideoSection
from prereglib.io.eye_checks import check_eyes
from prereglib.io.results import Result
from prereglib.io.video import picture_files
from prereglib.io.video_index import DEFAULT_FPS
from prereglib.scene import camera, settings, source, state
from prereglib.workflow.worker.footage import Footage, open_files

_CHECKED_BYTES = 2**16


def use(video: VideoSection, excluded: Sequence = ()) -> None:
    source.use(replace(_described(*_paths_and_options(video)), excluded=excluded))


def use_unknown(result: Result) -> None:
    """The video of a result, which names no file."""
    left, eyes = result.rig["left"], list(result.rig)
    steps_s = np.diff(result.frames.records["time_s"])
    fps = 1 / float(np.median(steps_s)) if len(steps_s) else DEFAULT_FPS
    names, checksums = [f"the {eye} eye's video" for eye in eyes], [""] * len(eyes)
    source.use(Footage("video", ["exported"], result.frame_count, left.width, left.height, eyes, fps, names, checksums))


def relocate(video: VideoSection, result: Result | None) -> None:
    """Find the scene's video elsewhere. The section's options apply only if its files were never known."""
    old, (paths, options) = source.required(), _paths_and_options(video)
    if old.kind != "video":
        raise InputError("The pictures are in the scene, so there is no video to locate.")
    known = all(old.checksums)
    new = _described(paths, old.options if known else options)
    alike = (new.count, new.size) == (old.count, old.size) and set(old.eyes) <= set(new.eyes)
    if not alike or (known and list(new.checksums) != list(old.checksums)):
        raise InputError(
            f"{' and '.join(new.paths)} is not the video that this scene was made from, which has {old.count} frames "
            f"of {old.width}×{old.height} in {len(old.eyes)} eyes. To start on another video, open it."
        )
    if not known and result is not None:
        _check_own(new, result)
    source.use(replace(new, identity=old.identity, excluded=old.excluded))


def unpack_again() -> None:
    """After a new calibration, which tells whether a packed video's eyes were squeezed and so may change their size."""
    found = source.footage()
    if found is not None and found.options.get("layout", "single") != "single" and not missing_paths():
        source.use(replace(_described(found.paths, found.options), excluded=found.excluded))


def missing_paths() -> list[str]:
    """The video's files that are gone, or that are no longer the ones that were opened."""
    if (found := source.footage()) is None:
        return []
    return [path for path, known in zip(found.paths, found.checksums, strict=True) if _checksum(path) != known]


def require_files() -> None:
    source.required()
    if missing := missing_paths():
        raise InputError(f"Locate the video: {missing[0]} has moved or changed.")


def _check_own(video: Footage, result: Result) -> None:
    """With no checksum to go by, the pictures must be the result's, and its eyes in their order."""
    with open_files(video.paths, video.options, result.rig) as recording:
        result.check_recording(recording)
        if "right" in result.rig and settings.get().checkStereo:
            recording.calibration, recording.reference_frame = result.rig, min(result.fingerprints, default=0)
            check_eyes(recording, video.paths[0])


def _paths_and_options(video: VideoSection) -> tuple[list[str], dict[str, Any]]:
    paths = [str(path) for path in (video.left, video.right) if path]
    return paths, video.model_dump(exclude={"left", "right"}, exclude_defaults=True)


def _described(paths: Sequence[str], options: Mapping[str, Any]) -> Footage:
    checksums = [_checksum(path) for path in paths]
    arrangement = [options.get(key) or 0 for key in ("swap_eyes", "right_offset_frames", "ignore_rotation")]
    with open_files(paths, options, camera.rig.get()) as video:
        layout = video.packing.layout if video.packing else "single"
        identity = [state.digest(checksums, video.size, video.eyes, len(video), arrangement, layout)]
        return Footage("video", identity, len(video), *video.size, video.eyes, video.fps, paths, checksums, options)


def _checksum(name: str) -> str | None:
    """Recognises a file, or a folder of pictures. None if it cannot be read."""
    try:
        status = Path(name).stat()
        return _checksum_of_ends(Path(name), status.st_mtime_ns, status.st_size)
    except (OSError, InputError):
        return None


@lru_cache(maxsize=8)
def _checksum_of_ends(path: Path, *unchanged: int) -> str:
    files = picture_files(path) if path.is_dir() else [path]
    with files[0].open("rb") as first, files[-1].open("rb") as last:
        size = last.seek(0, 2)
        last.seek(max(size - _CHECKED_BYTES, 0))
        return state.digest(len(files), size, np.frombuffer(first.read(_CHECKED_BYTES) + last.read(), np.uint8))
