"""The sound parts of a faulty case file, so that their files can be checked in the same pass."""

import copy
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from prereglib.io import limits
from prereglib.io.case import AnnotationEntry, Case

ATTEMPTS = 3


def salvage_case(tables: dict[str, Any], path: Path) -> tuple[Case, set[str]]:
    """The case without its faulty keys, and the sections that lost some. Any section may be None, `anatomy` too."""
    sections: dict[str, Any] = {"anatomy": None}
    broken: set[str] = set()
    for name in ("anatomy", "camera", "video", "images"):
        if name in tables:
            sections[name], whole = _salvage(Case.model_fields[name].annotation, tables[name], path)
            broken |= set() if whole else {name}
    listed = tables.get("annotations", [])
    entries = [
        _salvage(AnnotationEntry, table, path, droppable=("mask", "shapes"))
        for table in (listed if isinstance(listed, list) else [listed])[: limits.ANNOTATIONS]
    ]
    if not all(whole for _, whole in entries):
        broken.add("annotations")
    # Entries keep their numbers in messages, so an empty one stands in for each that is beyond saving.
    sections["annotations"] = [entry or AnnotationEntry.model_construct() for entry, _ in entries]
    if tables.keys() - Case.model_fields.keys() or ("video" in tables and "images" in tables):
        broken |= {"annotations", "camera"}
    case = Case.model_construct(**sections)
    case._path = path.absolute()
    return case, broken


def _salvage(kind: Any, table: Any, path: Path, droppable: tuple[str, ...] | None = None) -> tuple[Any, bool]:
    """The table as a `kind` or None, and whether it was valid as it stood."""
    table, adapter = copy.copy(table), TypeAdapter(kind)
    for attempt in range(ATTEMPTS):
        try:
            return adapter.validate_python(table, context={"folder": path.parent}), attempt == 0
        except ValidationError as error:
            faults = [fault for fault in error.errors() if fault["loc"] and fault["type"] != "missing"]
        keys = {f["loc"][0] for f in faults}
        if not keys or not isinstance(table, dict):
            break
        if droppable and keys & set(kind.model_fields) - set(droppable):
            break
        table = {key: value for key, value in table.items() if key not in keys}
    return None, False
