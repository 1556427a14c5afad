"""Every call that needs the desktop application. Each follows the source of Slicer 5.10 and 5.12 named beside it."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
from vtkmodules.vtkCommonCore import vtkCommand

NAME = "PreRegExtension"


# Base/Python/slicer/util.py


def load_form(path: Path | str) -> tuple[Any, Any]:
    """The widget that a .ui file describes, and an object with each of its named children as an attribute."""
    widget = slicer.util.loadUI(str(path))
    return widget, slicer.util.childWidgetVariables(widget)


def open_module(name: str) -> Any:
    """Switches to a scripted module and returns its Widget."""
    slicer.util.selectModule(name)
    return slicer.util.getModuleWidget(name)


def confirm(question: str) -> bool:
    return bool(slicer.util.confirmOkCancelDisplay(question, NAME, textFormat=qt.Qt.PlainText))


def pip_install(arguments: Sequence[str]) -> None:
    """Runs `pip install` in Slicer's Python. Raises CalledProcessError if it fails."""
    slicer.util.pip_install(list(arguments))


def startup_environment() -> dict[str, str]:
    """The environment from before Slicer added its libraries, which would break any other Python."""
    return dict(slicer.util.startupEnvironment())


def temporary_folder() -> Path:
    return Path(slicer.app.temporaryPath) / NAME


# Qt's own dialogs, as in Modules/Scripted/ExtensionWizard. PythonQt returns the path alone, or "" for Cancel.


def _chosen(path: str) -> Path | None:
    if not path:
        return None
    store_setting("LastFolder", str(Path(path).parent))
    return Path(path)


def ask_file(title: str, name_filter: str = "All files (*)") -> Path | None:
    return _chosen(qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, setting("LastFolder"), name_filter))


def ask_new_file(title: str, suggested_name: str) -> Path | None:
    """Asks where to save a file of the same type as `suggested_name`."""
    suggested = Path(setting("LastFolder")) / suggested_name
    path = _chosen(
        qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), title, str(suggested), "*" + suggested.suffix)
    )
    if path is None or path.suffix.lower() == suggested.suffix:
        return path
    # Some systems' dialogs add no suffix, and so have not asked about the file that will really be written.
    path = path.with_name(path.name + suggested.suffix)
    return path if not path.exists() or confirm(f"Replace {path.name}?") else None


def ask_folder(title: str) -> Path | None:
    return _chosen(qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title, setting("LastFolder")))


def ask_empty_folder(title: str, name: str) -> Path | None:
    """The folder that the user picks if it is empty, or else a new one in it: `name`, `name-2` and so on."""
    picked = ask_folder(title)
    if picked is None or not any(picked.glob("*")):
        return picked
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(picked / each for each in names if not (picked / each).exists())


def open_in_browser(path: Path) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))


def setting(name: str) -> str:
    """One of the extension's settings for this computer; these are not saved with a scene."""
    return str(qt.QSettings().value(f"{NAME}/{name}", ""))


def store_setting(name: str, value: str) -> None:
    qt.QSettings().setValue(f"{NAME}/{name}", value)


# Libs/MRML/Widgets/qMRMLLayoutManager.h


def layout() -> int | None:
    manager = slicer.app.layoutManager()
    return None if manager is None else manager.layout


def set_layout(identifier: int) -> None:
    manager = slicer.app.layoutManager()
    if manager is not None:  # There is none under --no-main-window.
        manager.setLayout(identifier)


def add_layouts(descriptions: dict[int, str]) -> None:
    """Adds layouts, given in Slicer's layout XML under their numbers."""
    manager = slicer.app.layoutManager()
    if manager is None:
        return
    node = manager.layoutLogic().GetLayoutNode()
    for identifier, description in descriptions.items():
        if not node.IsLayoutDescription(identifier):
            node.AddLayoutDescription(identifier, description)


def fit_views() -> None:
    manager = slicer.app.layoutManager()
    if manager is not None:
        manager.resetSliceViews()
        manager.resetThreeDViews()


def show_in_slice_view(name: str, volume: Any) -> None:
    logic = slicer.app.layoutManager().sliceWidget(name).sliceLogic()
    logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
    logic.GetSliceNode().SetOrientationToAxial()
    logic.FitSliceToAll()


# Modules/Scripted/SegmentEditor/SegmentEditor.py


def edit_segmentation(segmentation: Any, source_volume: Any) -> None:
    # Entered with nothing chosen, it would take the CT's segmentation and give it some view's volume as its source.
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(source_volume)
    slicer.util.selectModule("SegmentEditor")


# Utilities/Templates/Modules/Scripted/TemplateKey.py and Modules/Scripted/SampleData/SampleData.py


def after_startup(action: Callable[[], None]) -> None:
    """Runs `action` once all modules are loaded: at once for a module that is dropped on a running Slicer."""
    window = slicer.util.mainWindow()
    if window is not None and window.visible:
        action()
    else:
        slicer.app.connect("startupCompleted()", action)


def add_sample(name: str, thumbnail: Path, load: Callable[[], None]) -> None:
    """Adds a button to Sample Data that calls `load` and downloads nothing."""
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category=NAME,
        sampleName=name,
        uris=[],
        fileNames=[],
        thumbnailFileName=str(thumbnail),
        customDownloader=lambda source: load(),
    )


# Base/QTCore/qSlicerScriptedFileReader.h


def report_read_error(reader: Any, message: str) -> None:
    """Has Add Data show `message`; `reader` is a scripted file reader's `parent`."""
    reader.userMessages().AddMessage(vtkCommand.ErrorEvent, message)
