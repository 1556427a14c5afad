"""Pictures in the scene as the source: stills, sequences and live volumes."""

from collections.abc import Mapping, Sequence

import numpy as np

from prereglib.errors import InputError
from prereglib.io.recording import Images, Recording
from prereglib.io.video_index import DEFAULT_FPS
from prereglib.scene import pictures, source, state
from prereglib.scene.state import Node
from prereglib.workflow.worker.footage import Footage

_SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "min": 60.0}


def copy_stills(stills: Sequence[Images], excluded: Sequence = ()) -> None:
    use_stills({eye: [_new_picture(each[eye], eye) for each in stills] for eye in stills[0]}, excluded)


def use_stills(volumes: Mapping[str, Sequence[Node]], excluded: Sequence = ()) -> None:
    if not volumes["left"] or len({len(nodes) for nodes in volumes.values()}) > 1:
        raise InputError("Give at least one left picture, and a right one for each of them or for none.")
    stills = [_read(dict(zip(volumes, pair, strict=True))) for pair in zip(*volumes.values(), strict=True)]
    sizes = {_size(still) for still in stills}
    if len(sizes) > 1:
        raise InputError(f"The pictures differ in size: {', '.join(f'{w}×{h}' for w, h in sorted(sizes))}.")
    identity = [state.digest(still) for still in stills]
    source.use(Footage("stills", identity, len(stills), *sizes.pop(), list(volumes), excluded=excluded), volumes)


def use_sequences(sequences: Mapping[str, Node]) -> None:
    counts = [node.GetNumberOfDataNodes() if node.IsA("vtkMRMLSequenceNode") else 0 for node in sequences.values()]
    if not min(counts) or len(set(counts)) > 1:
        raise InputError(f"The sequences have {counts} items. Each eye needs a sequence of as many pictures.")
    first = _read({eye: node.GetNthDataNode(0) for eye, node in sequences.items()})
    fps = Recording(read_frame, _sequence_times_s(sequences["left"]), _size(first), tuple(first)).fps
    found = Footage("sequence", [state.digest(first, counts[0])], counts[0], *_size(first), list(first), fps)
    source.use(found, {eye: [node] for eye, node in sequences.items()})


def use_live(volumes: Mapping[str, Node]) -> None:
    """Freeze the live volumes' present pictures as frame 0, which is the one to mark."""
    frozen = _read(volumes)
    found = Footage("live", [state.digest(frozen)], 1, *_size(frozen), list(frozen), DEFAULT_FPS)
    source.use(found, {eye: [_new_picture(picture, eye)] for eye, picture in frozen.items()})
    for eye, node in volumes.items():
        state.set_nodes(f"{eye}Live", [node])


def live_volumes() -> dict[str, Node]:
    volumes = {eye: state.node(f"{eye}Live") for eye in source.required().eyes}
    if None in volumes.values():
        raise InputError("Choose the live volumes.")
    return volumes


def live_images() -> Images:
    """Of the eyes in use."""
    newest = _read(live_volumes())
    if _size(newest) != source.required().size:
        raise InputError("The live pictures have changed in size. Calibrate for the new size, and mark them again.")
    return {eye: newest[eye] for eye in source.eyes()}


def read_frame(frame: int) -> Images:
    found = source.required()
    if found.kind != "sequence":
        read = _read({eye: state.nodes(f"{eye}Input")[frame] for eye in found.eyes})
        if state.digest(read) != found.identity[frame]:  # Its marks and results would be another picture's.
            raise InputError(f"{state.nodes('leftInput')[frame].GetName()} holds another picture now. Choose it again.")
        return read
    sequences = {eye: state.node(f"{eye}Input") for eye in found.eyes}
    if any(node.GetNumberOfDataNodes() != found.count for node in sequences.values()):
        raise InputError(f"{sequences['left'].GetName()} no longer has {found.count} frames. Choose it again.")
    read = _read({eye: node.GetNthDataNode(frame) for eye, node in sequences.items()})
    if _size(read) != found.size:
        raise InputError(f"Frame {frame} of {sequences['left'].GetName()} is not of the first frame's size.")
    return read


def times_s() -> np.ndarray | None:
    """None for a video, whose files have its times."""
    found = source.required()
    if found.kind == "sequence":
        return _sequence_times_s(state.node("leftInput"))
    return None if found.kind == "video" else np.arange(found.count) / DEFAULT_FPS


def _read(volumes: Mapping[str, Node]) -> Images:
    read = {eye: pictures.read_picture(node) for eye, node in volumes.items()}
    if len({picture.shape for picture in read.values()}) > 1:
        raise InputError(f"{' and '.join(node.GetName() for node in volumes.values())} differ in size.")
    return read


def _size(read: Images) -> tuple[int, int]:
    return read["left"].shape[1], read["left"].shape[0]


def _new_picture(picture: np.ndarray, eye: str) -> Node:
    node = state.new_node("vtkMRMLVectorVolumeNode", f"{eye.capitalize()} picture")
    node.SetAttribute(source.OWN_PICTURE, eye)
    pictures.set_picture(node, picture)
    return node


def _sequence_times_s(sequence: Node) -> np.ndarray:
    count, scale = sequence.GetNumberOfDataNodes(), _SECONDS_PER_UNIT.get(sequence.GetIndexUnit())
    if scale is None or sequence.GetIndexType() != sequence.NumericIndex:
        return np.arange(count) / DEFAULT_FPS
    times = np.array([float(sequence.GetNthIndexValue(item)) for item in range(count)])
    return scale * (times - times[0])
