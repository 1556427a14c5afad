"""The finished frames of a run that is under way, kept so that it can resume."""

from contextlib import suppress
from pathlib import Path

from prereglib.errors import InputError
from prereglib.io.atomic import write_bytes, write_text
from prereglib.io.results import FrameResult, Result
from prereglib.io.results_file import JOURNAL_NAME, RESULT_NAME, load_result, save_result
from prereglib.io.results_tables import TARGET_COLUMNS, target_rows, write_rows, write_table

_KEY_NAME = "inputs.key"
_NAMES = (RESULT_NAME, JOURNAL_NAME, "targets.csv")


class PartialRun:
    """The folder `partial` of an output folder. `key` stands for everything that the frames depend on."""

    def __init__(self, output: Path, key: str) -> None:
        self.folder, self._key, self._begun = output / "partial", key, False
        if not (self.folder / _KEY_NAME).exists() and any((self.folder / name).exists() for name in _NAMES):
            raise InputError(f"{self.folder} is not from an earlier run and would be overwritten; move it away")

    def earlier(self) -> Result | None:
        """What an interrupted run of the same inputs had found."""
        with suppress(OSError, InputError):
            if (self.folder / _KEY_NAME).read_bytes() == self._key.encode():
                return load_result(self.folder)
        return None

    def add(self, result: Result, found: FrameResult) -> None:
        """Keep a frame that has just been added to the result. Closing the files each time makes it survive a kill."""
        if not self._begun or found.marked:
            self._rewrite(result)
            return
        with (self.folder / JOURNAL_NAME).open("ab") as file:
            file.write(result.frames.row(found.frame))
        with (self.folder / "targets.csv").open("a", encoding="utf-8", newline="") as file:
            write_rows(file, target_rows(found))

    def discard(self) -> None:
        if (self.folder / _KEY_NAME).exists():
            for name in (*_NAMES, _KEY_NAME):
                (self.folder / name).unlink(missing_ok=True)
            with suppress(OSError):
                self.folder.rmdir()

    @property
    def begun(self) -> bool:
        """Whether this run has kept any frame."""
        return self._begun

    def _rewrite(self, result: Result) -> None:
        if not self._begun and self.earlier() is None:
            self.discard()
        write_text(self.folder / _KEY_NAME, self._key)
        save_result(self.folder / RESULT_NAME, result)
        write_bytes(self.folder / JOURNAL_NAME, b"")
        rows = (row for found in result.frames.values() for row in target_rows(found))
        write_table(self.folder / "targets.csv", TARGET_COLUMNS, rows)
        self._begun = True
