"""CTK's path boxes."""

from pathlib import Path
from typing import Any

import ctk


def typed_path(edit: Any) -> Path | None:
    """The path in a box, without the quotes that Windows' "Copy as path" adds."""
    text = edit.currentPath.strip().strip('"')
    return Path(text).expanduser() if text else None


def browse_for_files(*edits: Any) -> None:
    for edit in edits:
        edit.filters = ctk.ctkPathLineEdit.Files | ctk.ctkPathLineEdit.Readable


def browse_for_folders(*edits: Any) -> None:
    for edit in edits:
        edit.filters = ctk.ctkPathLineEdit.Dirs
