"""Reading small files, with errors that name them."""

import json
from pathlib import Path
from typing import Any

from prereglib.errors import InputError
from prereglib.io import limits


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
        if (size := path.stat().st_size) > limit_bytes:
            raise InputError(f"{path} has {size / 2**20:.1f} MB; the limit for such a file is {limit_bytes >> 20} MB")
        if size == 0:
            raise InputError(f"{path} is empty")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def read_text(path: Path, limit_bytes: int = limits.TEXT_BYTES) -> str:
    try:
        text = read_bytes(path, limit_bytes).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it again with the encoding UTF-8")
    # Slicer leaves stray carriage returns inside the rows of some files.
    return text.replace("\r", "" if "\n" in text else "\n")


def read_counted(path: Path, marks: str, what: str, limit: int, limit_bytes: int = limits.TEXT_BYTES) -> str:
    """Text in which the characters `marks`, one for each value or row, are within a limit."""
    text = read_text(path, limit_bytes)
    if (count := sum(map(text.count, marks))) > limit:
        raise InputError(f"{path} has {count:,} {what}; the limit is {limit:,}")
    return text


def read_settings(path: Path) -> str:
    """The text of a case or calibration file, whose parsers are slow."""
    return read_counted(path, ",\n", "values", limits.SETTINGS_VALUES, limits.SETTINGS_BYTES)


def read_json(path: Path) -> Any:
    text = read_counted(path, ",[{", "values", limits.VALUES)
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
