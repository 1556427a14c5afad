"""Run the whole job on the phantom's scenes, and evaluate it against their truth. Needs no other data.

python Testing/benchmarks/phantom.py [SCENE ...] [--seeds 3] [--frames 90] [--preset paper]
"""

import argparse
import tempfile
from pathlib import Path
from typing import get_args

from prereglib import PhantomSettings, evaluate, run_case, write_phantom
from prereglib.phantom.settings import Scene

COLUMNS = ("error", "tumour", "dice", "followed", "good", "misleading", "covered", "radius", "frame_ms")


def measure(settings, preset, folder):
    """The figures for each organ's targets. `tumour` is the error at the centre of its buried tumour."""
    phantom = write_phantom(folder / "case", settings)
    result = run_case(phantom.case_path, folder / "result", preset=preset)
    evaluation = evaluate(result, folder / "case/truth")
    targets = evaluation.targets
    for organ in phantom.organs:
        errors = {name: error for name, error in targets.by_name.items() if phantom.organ_of[name] == organ}
        figures = {name: getattr(targets, name) for name in ("followed", "good", "misleading")}
        if errors:
            for column, field in ("error", "mean_mm"), ("covered", "covered"), ("radius", "radius95_mm"):
                figures[column] = sum(getattr(error, field) for error in errors.values()) / len(errors)
            figures["tumour"] = errors["buried-tumour-centre" if organ == "kidney" else "liver-tumour-centre"].mean_mm
        figures["dice"] = next((fit.dice for fit in evaluation.overlaps if fit.structure == organ), None)
        yield organ, figures | {"frame_ms": result.timing["frame_ms"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=get_args(Scene))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--frames", type=int, help="of a clip, or the number of stills")
    parser.add_argument("--preset", choices=["default", "paper"])
    options = parser.parse_args()
    print(f"{'scene, seed, organ':24}" + "".join(f"{column:>11}" for column in COLUMNS))
    for scene in options.scenes:
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as folder:
                for organ, figures in measure(
                    PhantomSettings(scene, seed, options.frames), options.preset, Path(folder)
                ):
                    cells = ("-" if figures.get(column) is None else f"{figures[column]:.2f}" for column in COLUMNS)
                    print(f"{f'{scene}, {seed}, {organ}':24}" + "".join(f"{cell:>11}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
