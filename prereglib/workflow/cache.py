"""Keeping work that can be done before surgery. Entries are replaced atomically, so runs may share the folder."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from pydantic import BaseModel

from prereglib.errors import InputError
from prereglib.io.model_file import DAMAGE, Arrays, read_arrays, write_arrays

PACKAGE = Path(__file__).parents[1]
CACHE_BYTES = 4 * 2**30
"""Past this size, the entries that have gone unused for longest are dropped."""
SUFFIX = ".prereg-cache.npz"
CONTENTS = "cache_contents"


def cache_folder() -> Path:
    return Path(os.environ.get("PREREG_CACHE_DIR") or user_cache_path("PreRegExtension", appauthor=False))


def cache_key(*parts: object, code: Sequence[str]) -> str:
    """A digest of everything that a result depends on.

    Parts are paths (whose content counts, not their name), arrays, settings and JSON values, nested in any way.
    `code` lists the files, folders or patterns inside the package that do the building.
    """
    sources = {source for entry in code for found in PACKAGE.glob(entry) for source in (found, *found.rglob("*.py"))}
    files = sorted(source for source in sources if source.is_file())
    return hashlib.sha256(json.dumps([parts, files], default=_digestible).encode()).hexdigest()[:40]


def cached(kind: str, key: str, build: Callable[[], Arrays], *, use_cache: bool = True) -> Arrays:
    """What `build` gives, from the cache if it is there undamaged. A cache that cannot be written only costs time."""
    if not use_cache:
        return build()
    path = cache_folder() / f"{kind}-{key}{SUFFIX}"
    with suppress(OSError, KeyError, *DAMAGE):
        arrays = read_arrays(path)
        # A zip's CRCs cover each array, but not the list of them.
        if arrays.pop(CONTENTS).tolist() == [key, *arrays]:
            with suppress(OSError):
                path.touch()
            return arrays
    arrays = build()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_arrays(path, {**arrays, CONTENTS: np.array([key, *arrays])})
        _trim(path.parent)
    return arrays


def _trim(folder: Path) -> None:
    total = 0
    for entry in sorted(folder.glob(f"*{SUFFIX}"), key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > CACHE_BYTES:
            entry.unlink(missing_ok=True)


def _digestible(part: object) -> object:
    """What stands for a part that JSON cannot hold."""
    if isinstance(part, BaseModel):
        return part.model_dump()
    if isinstance(part, np.ndarray | np.generic):
        return [part.dtype.str, part.shape, hashlib.sha256(part.tobytes()).hexdigest()]
    if not isinstance(part, Path):
        raise TypeError(f"a cache key cannot cover a {type(part).__name__}")
    try:
        if part.is_dir():
            return {file.name: file for file in sorted(part.iterdir()) if file.is_file()}
        with part.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{part}: {error.strerror}") from None
