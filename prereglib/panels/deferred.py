"""Lets a module define its Logic class before the packages behind it are installed."""

import functools
import pkgutil
from typing import Any

from prereglib.panels import desktop


@functools.cache
def _completed(declared: type["DeferredLogic"]) -> type:
    return type(declared.__name__, (declared, pkgutil.resolve_name(declared.implementation)), {})


def apply_worker_setting(logic: Any) -> None:
    python = desktop.setting("WorkerPython")
    logic.setWorkerPython(python or None, desktop.startup_environment() if python else None)


class DeferredLogic:
    """An instance also inherits from the class that `implementation` names, which is imported only then."""

    implementation: str

    def __new__(cls) -> Any:
        return object.__new__(_completed(cls))

    def __init__(self) -> None:
        super().__init__()
        apply_worker_setting(self)
