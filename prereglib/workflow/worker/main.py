"""The script that the worker's Python runs.

It loads the library from around itself, so that Python needs only the library's dependencies. The library's parent
folder stays off the path, since it may hold packages built for another Python.
"""

import importlib
import importlib.util
import sys
from pathlib import Path

if "prereglib" not in sys.modules:  # A batch's processes run this part too.
    spec = importlib.util.spec_from_file_location("prereglib", Path(__file__).parents[2] / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["prereglib"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["prereglib"])

if __name__ == "__main__":
    importlib.import_module("prereglib.workflow.worker.link").serve(Path(sys.argv[1]))
