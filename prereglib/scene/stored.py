"""Exact arrays that travel inside a saved scene.

Slicer rounds sequences and tables as it saves them, but keeps a volume's bytes. So the arrays are packed, without
pickles, into a hidden volume.
"""

import io
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
import slicer

from prereglib.errors import InputError
from prereglib.scene import state
from prereglib.scene.state import Node

_ROW_BYTES = 4096
"""VTK keeps eight bytes for each column of an image, so one long row would be slow and large."""

Arrays = Mapping[str, np.ndarray]
T = TypeVar("T")


def set_bytes(role: str, title: str, digest: str, content: np.ndarray) -> Node:
    """Put a two-dimensional array of bytes in a role's hidden volume."""
    node = state.output(role, "vtkMRMLScalarVolumeNode", title, hidden=True)
    # Slicer 5.10 saves hidden nodes by name, into one folder that all .mrml scenes beside it share.
    node.SetName(f"{title} {digest}")
    slicer.util.updateVolumeFromArray(node, content[None])
    node.AddDefaultStorageNode()
    node.GetStorageNode().SetUseCompression(False)  # Floats barely shrink, and trying takes seconds.
    return node


def get_bytes(node: Node) -> np.ndarray:
    """A view of what `set_bytes` put in a node."""
    state.require_version()
    if node.GetImageData() is None:
        raise InputError(f"{node.GetName()} is missing. A .mrml scene needs the Private folder that was beside it.")
    return slicer.util.arrayFromVolume(node)[0]


class Stored(Generic[T]):
    """One library object in the scene. It is unpacked once, and shared by all who ask."""

    def __init__(self, role: str, title: str, pack: Callable[[T], Arrays], unpack: Callable[[Any], T]) -> None:
        self._role, self._title, self._pack, self._unpack = role, title, pack, unpack
        self._held: tuple[Node, str, T] | None = None

    @property
    def digest(self) -> str:
        """The same for the same content, and empty for none."""
        node = state.node(self._role)
        return "" if node is None else node.GetAttribute("PreReg.Digest")

    def get(self) -> T | None:
        node = state.node(self._role)
        if node is None:
            self._held = None
            return None
        if self._held is None or self._held[:2] != (node, self.digest):
            content = get_bytes(node).ravel()[: int(node.GetAttribute("PreReg.Bytes"))]
            try:
                with np.load(io.BytesIO(content.tobytes()), allow_pickle=False) as archive:
                    arrays = dict(archive)
            except (zipfile.BadZipFile, ValueError) as error:
                raise InputError(f"{self._title} is damaged in this scene: {error}.") from error
            if _digest(arrays) != self.digest:
                raise InputError(f"{self._title} is not the one that was saved with this scene. Its file was replaced.")
            self._held = node, self.digest, self._unpack(arrays)
        return self._held[2]

    def set(self, content: T | None) -> None:
        if content is None:
            state.remove(state.node(self._role))
            return
        arrays: dict[str, Any] = dict(self._pack(content))
        packed, digest = io.BytesIO(), _digest(arrays)
        np.savez(packed, **arrays)
        size = packed.tell()
        packed.write(bytes(-size % _ROW_BYTES))
        rows = np.frombuffer(packed.getbuffer(), np.uint8).reshape(-1, _ROW_BYTES)
        node = set_bytes(self._role, self._title, digest, rows)
        node.SetAttribute("PreReg.Bytes", str(size))
        node.SetAttribute("PreReg.Digest", digest)
        self.hold(content)

    def hold(self, same: T) -> None:
        """From now on give this object, which equals the stored one."""
        self._held = state.node(self._role), self.digest, same

    def forget(self) -> None:
        """Let go of the unpacked object."""
        self._held = None


def _digest(arrays: Arrays) -> str:
    checksum = 0
    for array in arrays.values():
        checksum = zlib.crc32(array.tobytes(), checksum)
    return f"{checksum:08x}"
