"""MRML nodes to and from the library's objects, and the logic of the three modules. Imports slicer, never Qt."""

from importlib import import_module

_MODULES = {
    "ShapeCatalogLogic": "catalog",
    "ContourRegistrationLogic": "registration",
    "PreopIntraopSegLogic": "tracking",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> type:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.logic.{_MODULES[name]}"), name)
