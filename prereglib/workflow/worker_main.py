"""The script that the worker's Python runs.

It loads the library from beside itself, so that Python needs only the library's dependencies. The library's parent
folder stays off the path, since it may hold packages built for another Python.
"""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("prereglib", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["prereglib"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["prereglib"])
    importlib.import_module("prereglib.workflow.worker_link").serve(Path(sys.argv[1]))
