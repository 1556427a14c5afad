"""The base of each module's self-test, which runs in the desktop application as it does under pytest."""

import csv
import math
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from prereglib.panels import desktop, packages


class PhantomTest(ScriptedLoadableModuleTest):
    frames = 6

    def setUp(self) -> None:
        lacking = packages.missing()
        self.assertFalse(lacking, f"Open the module and install {packages.names(lacking)} first.")
        slicer.mrmlScene.Clear(0)
        self.folder = desktop.temporary_folder() / "self-test"

    def open_phantom(self, logic: Any) -> None:
        self.delayDisplay("Generating the phantom and building its catalog")
        logic.openDemo(self.folder, frames=self.frames, width=480, height=384)

    def target_error_mm(self, logic: Any, frame: int) -> float:
        """The mean distance of the Logic's targets from where the phantom put them."""
        found = logic.targets(frame)
        with (self.folder / "truth" / "targets.csv").open(encoding="utf-8", newline="") as file:
            errors = [
                math.dist(found[row["name"]].position_mm, [float(row[axis]) for axis in "xyz"])
                for row in csv.DictReader(file)
                if int(row["frame"]) == frame
            ]
        return sum(errors) / len(errors)
