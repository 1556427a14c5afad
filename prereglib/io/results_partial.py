"""The finished frames of a run that is under way, kept so that it can resume."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Self, TextIO

from prereglib.errors import InputError
from prereglib.io.atomic import write_bytes, write_text
from prereglib.io.results import FrameResult, Result
from prereglib.io.results_file import JOURNAL_NAME, PARTIAL_NAME, RESULT_NAME, load_result, save_result
from prereglib.io.results_tables import target_rows, write_rows, write_targets

_KEY_NAME = "inputs.key"
_TARGETS_NAME = "targets.csv"
_NAMES = (RESULT_NAME, JOURNAL_NAME, _TARGETS_NAME)


class PartialRun:
    """The folder `partial` of an output folder. `key` stands for everything that the frames depend on.

    Add frames inside a `with` block. The files stay open in it, since on Windows a spreadsheet that opened one
    between two frames would lock us out.
    """

    def __init__(self, output: Path, key: str) -> None:
        self.folder, self._key, self._stack = output / PARTIAL_NAME, key, ExitStack()
        self._files: tuple[BinaryIO, TextIO] | None = None
        if not (self.folder / _KEY_NAME).exists() and any((self.folder / name).exists() for name in _NAMES):
            raise InputError(f"{self.folder} is not from an earlier run and would be overwritten; move it away")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()

    @property
    def begun(self) -> bool:
        """Whether this run has kept any frame."""
        return self._files is not None

    def earlier(self) -> Result | None:
        """What an interrupted run of the same inputs had found."""
        with suppress(OSError, InputError):
            if self._has_our_key():
                return load_result(self.folder)
        return None

    def add(self, result: Result, found: FrameResult) -> None:
        """Keep a frame that has just been added to the result, so that it survives a kill."""
        if self._files is None:
            self._begin(result)
            return
        if found.marked:  # Registering adds residuals and notes.
            self._save_without_frames(result)
        journal, table = self._files
        journal.write(result.frames.row(found.frame))
        write_rows(table, target_rows(result, [found.frame]))
        journal.flush()
        table.flush()

    def discard(self) -> None:
        if (self.folder / _KEY_NAME).exists():
            for name in (*_NAMES, _KEY_NAME):
                (self.folder / name).unlink(missing_ok=True)
            with suppress(OSError):
                self.folder.rmdir()

    def _has_our_key(self) -> bool:
        return (path := self.folder / _KEY_NAME).exists() and path.read_bytes() == self._key.encode()

    def _begin(self, result: Result) -> None:
        if not self._has_our_key():
            self.discard()
        write_text(self.folder / _KEY_NAME, self._key)
        write_bytes(self.folder / JOURNAL_NAME, result.frames.records.tobytes())
        self._save_without_frames(result)
        write_targets(self.folder / _TARGETS_NAME, result, result.frames)
        self._files = (
            self._stack.enter_context((self.folder / JOURNAL_NAME).open("ab")),
            self._stack.enter_context((self.folder / _TARGETS_NAME).open("a", encoding="utf-8", newline="")),
        )

    def _save_without_frames(self, result: Result) -> None:
        save_result(self.folder / RESULT_NAME, replace(result))  # `replace` starts a new, empty table of frames.
