"""The calls that open and save cases and results, which all three logics have."""

from typing import Any

from prereglib.errors import InputError
from prereglib.scene import cases, inputs, picking, settings, source, videos
from prereglib.scene.jobs import Task, runner
from prereglib.scene.logic.base import BaseLogic
from prereglib.scene.logic.calls import File, absolute, idle, needs, optional


def _saveable() -> None:
    if (footage := source.footage()) is None:
        return
    if footage.kind == "live":
        raise InputError("A live source cannot be saved as a case. Record it as a sequence first.")
    source.required_rig()
    videos.require_files()


class CaseLogic(BaseLogic):
    @needs(idle)
    def openCase(self, path: File, wait: bool = True) -> Any:
        """Replace the extension's inputs and results with a case file's, building its organ model if need be."""
        task = Task("opening:open_case", {"path": absolute(path)}, {"done": cases.put_case})
        return runner.start("openCase", task, wait)

    @needs(idle)
    def openDemo(self, folder: File | None = None, wait: bool = True, **phantom: Any) -> Any:
        """Generate the phantom as a case and open it. `phantom` are fields of `PhantomSettings`."""
        task = Task("opening:open_demo", {"folder": optional(folder), "settings": phantom}, {"done": cases.put_case})
        return runner.start("openDemo", task, wait)

    @needs(idle)
    def openResults(self, folder: File, case: File | None = None, wait: bool = True) -> Any:
        """Replace the extension's inputs and results with what `prereg run` wrote.

        With the case that was run, the pictures and marks come too, and the result can be corrected.
        """
        arguments = {"folder": absolute(folder)}
        if case:
            task = Task("opening:open_run", arguments | {"case": absolute(case)}, {"done": cases.put_run})
        else:
            task = Task("opening:open_result", arguments, {"done": cases.put_result})
        return runner.start("openResults", task, wait)

    @needs(idle, picking.require_up_to_date, _saveable)
    def saveCase(self, folder: File, wait: bool = True) -> Any:
        """Write the scene's inputs as a case that `prereg run` repeats. Returns the path of its case.toml."""
        arguments = {"folder": absolute(folder), "follows": settings.get().follows, "output": settings.get().output}
        if source.footage() is None:
            task = Task("saving:write_case", arguments | {"job": inputs.anatomy_job(), "inputs": None})
        else:
            gathered = inputs.gather()
            task = inputs.task(gathered, "saving:write_case", arguments | {"job": gathered.job})
        return runner.start("saveCase", task, wait)
