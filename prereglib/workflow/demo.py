"""The whole job on a phantom whose truth is known."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from prereglib.errors import InputError
from prereglib.extras import require_extra
from prereglib.io.case import load_case, save_case
from prereglib.io.results import Result
from prereglib.io.results_folder import source_of, staged_outputs
from prereglib.phantom.settings import PhantomSettings
from prereglib.progress import Progress, silent
from prereglib.review.evaluation import Evaluation
from prereglib.workflow.cache import cache_key
from prereglib.workflow.evaluate import evaluate
from prereglib.workflow.run import run_case

_SCENES = {
    "kidney": PhantomSettings(),
    "liver": PhantomSettings("liver", width=1280, height=720, stereo=False, evidence=("mask",)),
}


@dataclass(frozen=True)
class Demo:
    case_path: Path
    result_folder: Path
    result: Result
    evaluation: Evaluation
    """The result against the phantom's truth."""


def run_demo(output: str | Path, organ: Literal["kidney", "liver"] = "kidney", *, progress: Progress = silent) -> Demo:
    """Write a phantom to `output/case` and run it into `output/result`.

    The kidney is tracked through a stereo clip. The liver is registered to a still from its outline alone, with an
    LCENN that is trained for it first.
    """
    if organ not in _SCENES:
        raise InputError(f"there is no demo of {organ!r}; choose {' or '.join(_SCENES)}")
    if organ == "liver":
        require_extra("network", "torch", "safetensors")
    output = Path(output)
    case_path = demo_case(output / "case", _SCENES[organ], progress)
    result = run_case(case_path, output / "result", progress=progress)
    return Demo(case_path, output / "result", result, evaluate(result, case_path.parent / "truth"))


def demo_case(folder: Path, settings: PhantomSettings, progress: Progress = silent) -> Path:
    """A phantom's case file in a folder, rendered unless it is there already."""
    source = cache_key(asdict(settings), code=["phantom", "workflow/demo.py"])
    if source_of(folder) != source:
        from prereglib.phantom.write import write_phantom

        with staged_outputs(folder, "demo case", source=source, expected=["case.toml"]) as staging:
            write_phantom(staging, settings, progress)
            if settings == _SCENES["liver"]:
                case = load_case(staging / "case.toml")
                registration = case.registration.model_copy(update={"train_network": True})
                save_case(case.model_copy(update={"registration": registration}), case.path)
    return folder / "case.toml"
