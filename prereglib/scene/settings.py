"""The choices that a user makes in the panels or with `setValue`. Those that a case has too are in its own tables."""

import json
import os
from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field

from prereglib.catalog.settings import CatalogSettings
from prereglib.io.case import OutputSection
from prereglib.io.schema import Section, validated
from prereglib.registration.settings import RegistrationSettings
from prereglib.scene import state
from prereglib.scene.names import require_among
from prereglib.tracking.settings import TrackingSettings

Model = TypeVar("Model", bound=BaseModel)
Level = Annotated[int, Field(ge=0, le=255)]

_SHORT_NAMES = {
    "preset": ("preset", "registration", "tracking"),
    "seed": ("seed", "registration", "tracking"),
    "rigid": ("rigid", "registration"),
    "viewRangeDeg": ("view_range_deg", "registration"),
    "useStereo": ("stereo", "registration"),
    "rigidTracking": ("rigid", "tracking"),
    "motionPrior": ("motion_prior", "tracking"),
    "smooth": ("smooth", "tracking"),
    "marginMm": ("margin_mm", "output"),
}
"""The key that each stands for, and the tables that have it."""


class Settings(Section):
    catalog: CatalogSettings = CatalogSettings()
    registration: RegistrationSettings = RegistrationSettings()
    tracking: TrackingSettings = TrackingSettings()
    output: OutputSection = OutputSection()
    side: Literal["", "left", "right"] = ""
    follows: dict[str, str] = Field(default={})
    checkStereo: bool = True
    trainingSteps: int = Field(default=0, ge=0)
    clickModelFolder: Annotated[str, BeforeValidator(lambda it: os.fspath(it) if isinstance(it, Path) else it)] = ""
    # What is being marked
    organ: str = ""
    eye: Literal["left", "right"] = "left"
    landmark: str = ""
    patchSizePx: int = Field(default=24, ge=1, le=1000)
    # What is drawn
    overlay: bool = True
    opacity: float = Field(default=0.45, ge=0, le=1)
    hidden: list[str] = Field(default=[])
    colours: dict[str, tuple[Level, Level, Level]] = Field(default={})
    showUncertainty: bool = True
    depthShading: bool = True
    toolsInFront: bool = True
    caption: bool = True
    preview: str = ""
    watch: bool = True


NAMES = (*_SHORT_NAMES, *Settings.model_fields)


def get() -> Settings:
    return _parsed(json.dumps(state.value("settings")))


@lru_cache(maxsize=1)
def _parsed(text: str) -> Settings:
    """A panel asks for the settings dozens of times a frame."""
    return checked(Settings, json.loads(text))


def value(name: str) -> Any:
    """A setting as JSON would hold it. A table has only the keys that differ from their defaults."""
    if name in _SHORT_NAMES:
        key, table, *_ = _SHORT_NAMES[name]
        return getattr(getattr(get(), table), key)
    require_among(name, "setting", NAMES)
    found = getattr(get(), name)
    return found.model_dump(mode="json", exclude_defaults=True) if isinstance(found, BaseModel) else deepcopy(found)


def change(**changes: object) -> None:
    """Nothing changes if a value is refused."""
    stored = state.value("settings")
    for name, content in changes.items():
        require_among(name, "setting", NAMES)
        if name in _SHORT_NAMES:
            key, *tables = _SHORT_NAMES[name]
            stored |= {table: stored.get(table, {}) | {key: content} for table in tables}
        else:
            stored[name] = content
    state.set_value("settings", checked(Settings, stored).model_dump(mode="json", exclude_defaults=True))


def checked(kind: type[Model], content: Mapping[str, Any], title: str = "Settings") -> Model:
    """Refuses bad values in the words that a case file's would get."""
    return validated(kind, content, Path(title))
