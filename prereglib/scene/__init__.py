"""MRML nodes to and from the library's objects, and the logic of the three modules. Imports slicer, never Qt."""

from importlib import import_module

_MODULES = {
    "ShapeCatalogLogic": "catalog_logic",
    "ContourRegistrationLogic": "registration_logic",
    "PreopIntraopSegLogic": "tracking_logic",
}


def __getattr__(name: str) -> type:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
