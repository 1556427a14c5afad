"""Find a hidden tumour in laparoscopic video from a segmented CT. For research, not clinical use.

    result = prereglib.run_case("case.toml", "result")
    result.frames[0].targets["tumour-centre"].position_mm

Each name loads its part of the library on first use.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "InputError": "errors",
    "run_case": "workflow.run",
    "run_job": "workflow.run",
    "run_demo": "workflow.demo",
    "run_batch": "workflow.batch",
    "export": "workflow.exports",
    "build_model": "workflow.model",
    "check_case": "workflow.check",
    "load_case": "io.case",
    "load_job": "workflow.load",
    "Job": "workflow.job",
    "Annotation": "registration.annotation",
    "register": "workflow.steps",
    "track": "workflow.steps",
    "new_result": "workflow.steps",
    "Follower": "workflow.steps",
    "Result": "io.results",
    "load_result": "io.results_file",
    "save_result": "io.results_file",
    "outline_mask": "workflow.outlines",
    "OutlinePrompt": "outlining.prompt",
    "train_network": "workflow.network",
    "Overlay": "review.overlay",
    "OverlayStyle": "review.overlay",
    "evaluate": "workflow.evaluate",
    "Evaluation": "review.evaluation",
    "write_report": "review.report",
    "calibrate": "workflow.calibrate",
    "Board": "calibration.board",
    "write_phantom": "phantom.write",
    "PhantomSettings": "phantom.settings",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
