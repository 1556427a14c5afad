"""The files through which the application and its worker pass objects.

None stays open between calls, because Windows cannot remove a file that is open or mapped, and these hold a patient's
pictures. The system's file cache makes them about as quick as shared memory.
"""

import os
import pickle
from pathlib import Path
from typing import Any, Self

_LENGTH_BYTES = 8
_EMPTY, _FULL = b"0", b"1"


class Events:
    """A growing list, which one process appends to and the other reads in order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read_bytes = 0

    def append(self, content: object) -> None:
        data = pickle.dumps(content, protocol=5)
        with self.path.open("ab") as file:
            file.write(len(data).to_bytes(_LENGTH_BYTES))
            file.write(data)

    def next(self) -> Any:
        """The oldest entry not yet read, or None until one has been written whole."""
        if not self.path.exists():
            return None
        with self.path.open("rb") as file:
            written = file.seek(0, os.SEEK_END)
            file.seek(self._read_bytes)
            end = self._read_bytes + _LENGTH_BYTES + int.from_bytes(file.read(_LENGTH_BYTES))
            if written < end:
                return None
            self._read_bytes = end
            return pickle.load(file)


class Slot:
    """Room for one object, such as a frame. One process puts and the other takes.

    The first byte says whose turn it is. The rest is overwritten in place, so frames barely touch the disk.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    @classmethod
    def made(cls, path: Path) -> Self:
        path.write_bytes(_EMPTY)
        return cls(path)

    def put(self, content: object) -> None:
        """It is dropped if the last one has not been taken."""
        with self._path.open("r+b") as file:
            if file.read(1) == _EMPTY:
                pickle.dump(content, file, protocol=5)
                file.flush()
                file.seek(0)
                file.write(_FULL)

    def take(self) -> Any:
        """What is on offer, or None."""
        with self._path.open("r+b") as file:
            if file.read(1) == _EMPTY:
                return None
            content = pickle.load(file)
            file.seek(0)
            file.write(_EMPTY)
        return content


def plain_path(text: str) -> Path:
    """What a worker pickles a path as. Python 3.13 would name a module of `pathlib` that Slicer's 3.12 lacks."""
    return Path(text)
