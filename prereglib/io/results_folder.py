"""An output folder, whose files are replaced all together or not at all.

The hidden folder `.prereg` lists the files that we wrote, which are the only ones that we ever replace or delete.
New files are written there first and then swapped in, and a swap that fails or is killed is undone.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath

from filelock import FileLock, Timeout

from prereglib.errors import InputError
from prereglib.io.atomic import write_text

_STATE = ".prereg"
_LIST = f"{_STATE}/files.json"
_LAST = "targets.csv"
"""Leaves first and arrives last, so that it is only ever seen among a complete result."""
_UNSAFE = re.compile(r'[<>:"/\\|?*%\x00-\x1f]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|$)).', re.IGNORECASE)


def file_name(name: str) -> str:
    """A user's name as one part of a path on any system. What cannot stand there is written as in a URL."""
    safe = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)
    if len(safe.encode()) > 120:
        return f"{safe[:24]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return safe


@contextmanager
def staged_outputs(
    folder: str | Path,
    owner: str,
    *,
    source: str | None = None,
    join: bool = False,
    expected: Iterable[str] = (),
    inputs: Iterable[Path] = (),
) -> Iterator[Path]:
    """An empty folder to fill, whose files take the place of the earlier ones in `folder` if the block succeeds.

    `owner` says what the folder is for, such as "result"; one owner's files are never replaced by another's. `source`
    is a digest of what the files are made from, and with `join`, earlier files from the same source stay. The
    `expected` names are checked at once against the user's own files, and the rest at the end. No input may be among
    the earlier files.
    """
    folder = Path(folder)
    made = [path for path in (folder / _STATE, folder) if not path.exists()]
    staging = folder / _STATE / "new"
    try:
        with _locked(folder):
            _undo_swap(folder)
            earlier = _read_list(folder / _LIST)
            if earlier.get("owner", owner) != owner and any((folder / name).exists() for name in earlier["files"]):
                raise InputError(f"{folder} already holds an earlier {earlier['owner']}; choose another folder")
            _refuse_foreign(folder, expected, earlier["files"])
            _refuse_inputs(folder.resolve(), inputs, earlier["files"])
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                yield staging
                new = _files_under(staging)
                _refuse_foreign(folder, new, earlier["files"])
                same = join and source == earlier.get("source")
                kept = set(earlier["files"]) - set(new) if same else set()
                listing = {"version": 1, "owner": owner, "source": source, "files": sorted([*new, *kept])}
                write_text(staging / _LIST, json.dumps(listing))
                _swap(folder, [name for name in earlier["files"] if name not in kept], new)
            finally:
                _undo_swap(folder)
                shutil.rmtree(staging, ignore_errors=True)
    finally:
        with suppress(OSError):
            if made and not (folder / _LIST).exists() and not staging.exists():
                (folder / _STATE / "lock").unlink(missing_ok=True)
                for path in made:
                    path.rmdir()


def source_of(folder: Path) -> str | None:
    """The `source` of the folder's files, if all of them are still there."""
    listing = _read_list(folder / _LIST)
    return listing.get("source") if all((folder / name).exists() for name in listing["files"]) else None


def undo_interrupted_swap(folder: Path) -> None:
    """Bring back the earlier files, if the process that was replacing them was killed."""
    if (folder / _STATE / "swap.json").exists():
        with _locked(folder):
            _undo_swap(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    (folder / _STATE).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _STATE / "lock").acquire(timeout=1)
    except Timeout:
        raise InputError(f"another run is writing to {folder}; wait for it, or choose another folder") from None
    with lock:
        yield


def _read_list(path: Path) -> dict:
    """The listed files, less any that a link or a changed list would place outside the output folder."""
    if not path.exists():
        return {"files": []}
    folder = path.parents[1].resolve()
    try:
        listing = json.loads(path.read_bytes())
        names = [name for name in listing["files"] if not PureWindowsPath(name).anchor]
        inside = {parent for parent in {Path(name).parent for name in names} if _within(folder / parent, folder)}
        return listing | {"files": [name for name in names if Path(name).parent in inside]}
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path} is damaged; choose another output folder") from None


def _within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder)


def _files_under(folder: Path) -> list[str]:
    """Less the `._` twins that macOS keeps on foreign disks, and moves by itself. No name of ours starts with a dot."""
    paths = (Path(root, name) for root, _, names in os.walk(folder) for name in names if not name.startswith("."))
    return [path.relative_to(folder).as_posix() for path in paths]


def _refuse_foreign(folder: Path, names: Iterable[str], ours: Iterable[str]) -> None:
    folded = {name.casefold() for name in ours}
    for name in names:
        if os.path.lexists(path := folder / name) and (name.casefold() not in folded or path.is_dir()):
            raise InputError(f"{path} is not from an earlier run and would be overwritten; choose another folder")


def _refuse_inputs(folder: Path, inputs: Iterable[Path], ours: Iterable[str]) -> None:
    if used := {path.resolve() for path in inputs} & {folder / name for name in ours}:
        raise InputError(f"{min(used)} is an input, and would be replaced; choose another output folder")


def _move(name: str, source: Path, destination: Path) -> None:
    (destination / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).replace(destination / name)


def _swap(folder: Path, old: list[str], new: list[str]) -> None:
    state = folder / _STATE
    shutil.rmtree(state / "old", ignore_errors=True)
    write_text(state / "swap.json", json.dumps({"files": [_LIST, *new]}))
    for name in sorted([_LIST, *old], key=lambda name: name != _LAST):
        if (folder / name).is_file():
            _move(name, folder, state / "old")
    for name in sorted([_LIST, *new], key=lambda name: name == _LAST):
        _move(name, state / "new", folder)
    (state / "swap.json").unlink()
    shutil.rmtree(state / "old", ignore_errors=True)
    _remove_empty_parents(folder, old)


def _undo_swap(folder: Path) -> None:
    state = folder / _STATE
    if not (state / "swap.json").exists():
        return
    new = _read_list(state / "swap.json")["files"]
    for name in new:
        if (folder / name).is_file() and not (state / "new" / name).exists():
            _move(name, folder, state / "new")
    for name in sorted(_files_under(state / "old"), key=lambda name: name == _LAST):
        _move(name, state / "old", folder)
    (state / "swap.json").unlink()
    _remove_empty_parents(folder, new)


def _remove_empty_parents(folder: Path, names: Iterable[str]) -> None:
    for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()
