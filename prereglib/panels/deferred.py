"""Lets a module define its Logic class before the packages behind it are installed."""

import pkgutil
from typing import Any

from prereglib.panels import desktop


def apply_worker_setting(logic: Any) -> None:
    python = desktop.setting("WorkerPython")
    logic.setWorkerPython(python or None, desktop.startup_environment() if python else None)


class DeferredLogic:
    """An instance also inherits from the class that `implementation` names, which is imported only then."""

    implementation: str

    def __new__(cls) -> Any:
        return object.__new__(type(cls.__name__, (cls, pkgutil.resolve_name(cls.implementation)), {}))

    def __init__(self) -> None:
        super().__init__()
        apply_worker_setting(self)
