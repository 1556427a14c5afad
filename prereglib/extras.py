"""Optional dependencies."""

from importlib.util import find_spec

from prereglib.errors import InputError


def require_extra(extra: str, *modules: str) -> None:
    """Say how to install an extra if any of these modules of it is absent. Imports none of them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(f'This needs {" and ".join(missing)}: pip install "PreRegExtension[{extra}]"')
