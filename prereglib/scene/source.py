"""Where the pictures come from: a video's files, stills, sequences or live volumes.

A scene names a video and never holds its frames.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from prereglib.errors import InputError
from prereglib.geometry.camera import Rig
from prereglib.io.case import VideoSection
from prereglib.io.recording import Images, Recording
from prereglib.io.video import picture_files
from prereglib.io.video_index import DEFAULT_FPS
from prereglib.scene import camera, pictures, state
from prereglib.scene.state import Node
from prereglib.workflow.worker_inputs import Footage, in_use, open_files, open_footage

EYES = ("left", "right")
_BLANK_LEVEL = 64
_CHECKED_BYTES = 2**16
_OURS = "PreReg.Picture"
_SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "min": 60.0}

_open: dict[str, Recording] = {}


def footage() -> Footage | None:
    """The pictures in use, unless there are none or one of their nodes has been deleted."""
    stored = state.value("source")
    if not stored:
        return None
    found = Footage(**stored)
    wanted = found.count if found.kind == "stills" else 1
    if found.kind == "video" or found.blank or all(len(state.nodes(f"{e}Input")) == wanted for e in found.eyes):
        return found
    return None


def required() -> Footage:
    if (found := footage()) is None:
        raise InputError("Open a video or a picture in ContourRegistration.")
    return found


def rig() -> Rig | None:
    """The calibration of the eyes in use, if there is one and it is for pictures of this size."""
    found, stored = footage(), camera.rig.get()
    if found is None or stored is None or [stored["left"].width, stored["left"].height] != list(found.size):
        return None
    return {eye: stored[eye] for eye in eyes()}


def eyes() -> list[str]:
    """A calibration of one eye leaves the other out."""
    found, stored = footage(), camera.rig.get()
    return [eye for eye in (found.eyes if found else ()) if stored is None or eye in stored]


def input_nodes() -> list[Node]:
    return [node for eye in EYES for role in ("Input", "Live") for node in state.nodes(eye + role)]


def missing_paths() -> list[str]:
    """The video's files that are gone, or that are no longer the ones that were opened."""
    found = footage()
    if found is None or _key(found) in _open:
        return []
    return [path for path, known in zip(found.paths, found.checksums, strict=True) if _checksum(path) != known]


def require_files() -> None:
    required()
    if missing := missing_paths():
        raise InputError(f"Locate the video: {missing[0]} has moved or changed.")


def recording() -> Recording:
    require_files()
    found = required()
    if _key(found) not in _open:
        close()
        _open[_key(found)] = open_footage(found, camera.rig.get(), _read_nodes, times_s())
    return _open[_key(found)]


def images(frame: int) -> Images:
    """A frame's pictures, which are plain grey while the video is missing."""
    found = required()
    if found.blank or missing_paths():
        return {eye: np.full((found.size[1], found.size[0], 3), _BLANK_LEVEL, np.uint8) for eye in eyes()}
    return recording().frame(frame)


def times_s() -> np.ndarray | None:
    """The times of frames that are in the scene."""
    found = required()
    if found.kind == "sequence":
        return _sequence_times_s(state.node("leftInput"))
    return None if found.kind == "video" else np.arange(found.count) / DEFAULT_FPS


def close() -> None:
    while _open:
        _open.popitem()[1].close()


def use_section(video: VideoSection, excluded: Sequence = ()) -> None:
    options = video.model_dump(exclude={"left", "right"}, exclude_defaults=True)
    use_video([path for path in (video.left, video.right) if path], options, excluded)


def use_video(paths: Sequence[str | Path], options: Mapping[str, Any], excluded: Sequence = ()) -> None:
    found, opened = _opened(paths, options)
    _use(replace(found, excluded=excluded), {}, opened)


def relocate_video(paths: Sequence[str | Path], options: Mapping[str, Any]) -> None:
    """Find the scene's video elsewhere. `options` apply only to an exported scene, which knows nothing of its files."""
    old = required()
    known = all(old.checksums)
    new, opened = _opened(paths, old.options if known else options)
    same = (new.count, list(new.size)) == (old.count, list(old.size)) and set(old.eyes) <= set(new.eyes)
    if not same or (known and list(new.checksums) != list(old.checksums)):
        opened.close()
        raise InputError(
            f"{' and '.join(new.paths)} is not the video that this scene was made from, which has {old.count} frames "
            f"of {old.size[0]}×{old.size[1]} in {len(old.eyes)} eyes. To start on another video, open it."
        )
    _use(replace(new, identity=old.identity, excluded=old.excluded), {}, opened)


def use_stills(stills: Sequence[Images], excluded: Sequence = ()) -> None:
    """Copy pictures into the scene."""
    use_volumes({eye: [_new_picture(each[eye], eye) for each in stills] for eye in stills[0]}, excluded)


def use_volumes(volumes: Mapping[str, Sequence[Node]], excluded: Sequence = ()) -> None:
    if not volumes["left"] or len({len(nodes) for nodes in volumes.values()}) > 1:
        raise InputError("Give at least one left picture, and a right one for each of them or for none.")
    stills = [_read(dict(zip(volumes, pair, strict=True))) for pair in zip(*volumes.values(), strict=True)]
    sizes = {_size(still) for still in stills}
    if len(sizes) > 1:
        raise InputError(f"The pictures differ in size: {', '.join(f'{w}×{h}' for w, h in sorted(sizes))}.")
    identity = [state.digest(still["left"]) for still in stills]
    _use(Footage("stills", identity, len(stills), sizes.pop(), list(volumes), excluded=excluded), volumes)


def use_blank(count: int, size: tuple[int, int], used_eyes: Sequence[str]) -> None:
    _use(Footage("stills", ["blank"] * count, count, size, used_eyes, blank=True), {})


def use_sequences(sequences: Mapping[str, Node]) -> None:
    counts = [node.GetNumberOfDataNodes() if node.IsA("vtkMRMLSequenceNode") else 0 for node in sequences.values()]
    if not min(counts) or len(set(counts)) > 1:
        raise InputError(f"The sequences have {counts} items. Each eye needs a sequence of as many pictures.")
    first = _read({eye: node.GetNthDataNode(0) for eye, node in sequences.items()})
    fps = Recording(_read_nodes, _sequence_times_s(sequences["left"]), _size(first), tuple(first)).fps
    found = Footage("sequence", [state.digest(first["left"], counts[0])], counts[0], _size(first), list(first), fps)
    _use(found, {eye: [node] for eye, node in sequences.items()})


def use_live(volumes: Mapping[str, Node]) -> None:
    """Freeze the live volumes' present pictures as frame 0, which is the one to mark."""
    frozen = _read(volumes)
    found = Footage("live", [state.digest(frozen["left"])], 1, _size(frozen), list(frozen), DEFAULT_FPS)
    _use(found, {eye: [_new_picture(picture, eye)] for eye, picture in frozen.items()})
    for eye, node in volumes.items():
        state.set_nodes(f"{eye}Live", [node])


def live_volumes() -> dict[str, Node]:
    found = required()
    volumes = {eye: state.node(f"{eye}Live") for eye in found.eyes}
    if None in volumes.values():
        raise InputError("Choose the live volumes.")
    return volumes


def live_images() -> Images:
    newest = _read(live_volumes())
    if list(_size(newest)) != list(required().size):
        raise InputError("The live pictures have changed in size. Calibrate for the new size, and mark them again.")
    return newest


def use_rig(new: Rig) -> None:
    """Store a calibration. It tells whether a packed video's eyes were squeezed, and so may change their size."""
    camera.rig.set(new)
    found = footage()
    if found is not None and found.options.get("layout", "single") != "single" and not missing_paths():
        use_video(found.paths, found.options, found.excluded)


def forget_own_pictures(kept: Sequence[Node] = ()) -> None:
    state.remove(*(node for node in input_nodes() if node.GetAttribute(_OURS) and node not in kept))


def use_footage(found: Footage) -> None:
    """Name a video without opening it."""
    _use(found, {})


def _use(found: Footage, inputs: Mapping[str, Sequence[Node]], opened: Recording | None = None) -> None:
    close()
    old = footage()
    forget_own_pictures([node for nodes in inputs.values() for node in nodes])
    for eye in EYES:
        state.set_nodes(f"{eye}Input", inputs.get(eye, ()))
        state.set_nodes(f"{eye}Live", ())
    state.set_value("source", asdict(found))
    state.set_value("videoLayout", found.options.get("layout") or "single")
    state.set_value("swapEyes", found.options.get("swap_eyes", False))
    if old is None or list(old.identity) != list(found.identity):
        state.set_value("frame", 0)
    if opened is not None:
        _open[_key(required())] = in_use(opened, required(), camera.rig.get())


def _key(found: Footage) -> str:
    return state.digest(vars(found), camera.rig.digest, [node.GetID() for node in input_nodes()])


def _opened(paths: Sequence[str | Path], options: Mapping[str, Any]) -> tuple[Footage, Recording]:
    names = [str(Path(path).expanduser().absolute()) for path in paths]
    opened = open_files(names, options, camera.rig.get())
    checksums = [_checksum(name) for name in names]
    arrangement = [options.get(key) or 0 for key in ("swap_eyes", "right_offset_frames", "ignore_rotation")]
    identity = [state.digest(checksums, opened.size, opened.eyes, len(opened), arrangement)]
    found = Footage("video", identity, len(opened), opened.size, opened.eyes, opened.fps, names, checksums, options)
    return found, opened


def _checksum(name: str) -> str | None:
    """Recognises a file, or a folder of pictures, wherever it is moved. It reads only the two ends."""
    path = Path(name)
    try:
        files = picture_files(path) if path.is_dir() else [path]
        with files[0].open("rb") as first, files[-1].open("rb") as last:
            size = last.seek(0, 2)
            last.seek(max(size - _CHECKED_BYTES, 0))
            ends = np.frombuffer(first.read(_CHECKED_BYTES) + last.read(), np.uint8)
    except (OSError, InputError):
        return None
    return state.digest(len(files), size, ends)


def _read_nodes(frame: int) -> Images:
    found = required()
    if found.blank:
        return images(frame)
    if found.kind != "sequence":
        return _read({eye: state.nodes(f"{eye}Input")[frame] for eye in found.eyes})
    sequences = {eye: state.node(f"{eye}Input") for eye in found.eyes}
    if any(node.GetNumberOfDataNodes() != found.count for node in sequences.values()):
        raise InputError(f"{sequences['left'].GetName()} no longer has {found.count} frames. Choose it again.")
    read = _read({eye: node.GetNthDataNode(frame) for eye, node in sequences.items()})
    if list(_size(read)) != list(found.size):
        raise InputError(f"Frame {frame} of {sequences['left'].GetName()} is not of the first frame's size.")
    return read


def _read(volumes: Mapping[str, Node]) -> Images:
    read = {eye: pictures.read_picture(node) for eye, node in volumes.items()}
    if len({picture.shape for picture in read.values()}) > 1:
        raise InputError(f"{' and '.join(node.GetName() for node in volumes.values())} differ in size.")
    return read


def _size(read: Images) -> tuple[int, int]:
    return read["left"].shape[1], read["left"].shape[0]


def _new_picture(picture: np.ndarray, eye: str) -> Node:
    node = state.new_node("vtkMRMLVectorVolumeNode", f"{eye.capitalize()} picture")
    node.SetAttribute(_OURS, eye)
    pictures.set_picture(node, picture)
    return node


def _sequence_times_s(sequence: Node) -> np.ndarray:
    count, scale = sequence.GetNumberOfDataNodes(), _SECONDS_PER_UNIT.get(sequence.GetIndexUnit())
    if scale is None or sequence.GetIndexType() != sequence.NumericIndex:
        return np.arange(count) / DEFAULT_FPS
    times = np.array([float(sequence.GetNthIndexValue(item)) for item in range(count)])
    return scale * (times - times[0])
