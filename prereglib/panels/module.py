"""What a module's file needs when Slicer starts, perhaps before any package is installed."""

import pkgutil
from typing import Any

from prereglib.panels import desktop, layouts
from prereglib.panels.first_use import apply_worker_setting


def describe_module(parent: Any, title: str, help_text: str) -> None:
    """Fills in what Slicer shows about a module, and adds the extension's layouts."""
    parent.title = title
    parent.categories = ["IGT"]
    parent.dependencies = []
    parent.contributors = ["The PreRegExtension authors"]
    parent.helpText = help_text + " For research only; not for clinical use."
    parent.acknowledgementText = "Part of PreRegExtension."
    desktop.after_startup(layouts.register)


class DeferredLogic:
    """An instance also inherits from the class that `implementation` names, which is imported only then."""

    implementation: str

    def __new__(cls) -> Any:
        implementation = pkgutil.resolve_name(cls.implementation)
        return object.__new__(type(cls.__name__, (cls, implementation), {}))

    def __init__(self) -> None:
        super().__init__()
        apply_worker_setting(self)
