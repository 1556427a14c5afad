"""The parts of the desktop application that the modules touch. `slicer.util` itself is slicer-core's real copy."""

import collections
import importlib
import sys
import types
from pathlib import Path

import slicer
from PySide6 import QtCore, QtWidgets

from slicer_host import pythonqt, scripted, views, widgets

MODULES = ("ShapeCatalog", "ContourRegistration", "PreopIntraopSeg")
CHECKOUT = Path(__file__).parents[2]


def _module(name, **members):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    return module


class SegmentEditor:
    """Only remembers what it was given."""

    def __init__(self):
        self.segmentation = self.volume = None

    def setSegmentationNode(self, node):
        self.segmentation = node

    def setSourceVolumeNode(self, node):
        self.volume = node


class Module:
    """qSlicerScriptedLoadableModule: makes the Widget when it is first asked for."""

    def __init__(self, path):
        self.path, self.name = str(path), path.stem
        self.widget = None
        sys.path.append(str(path.parent))
        self.source = importlib.import_module(self.name)

    def widgetRepresentation(self):
        return self

    def self(self):
        if self.widget is None:
            parent = QtWidgets.QWidget()
            QtWidgets.QVBoxLayout(parent)
            self.widget = getattr(self.source, self.name + "Widget")(pythonqt.wrap(parent))
            self.widget.setup()
        return self.widget


class Application:
    """`slicer.app`, which is also its own main window, module manager and module selector.

    Tests queue the user's replies to dialogs in `answers`: a path, "" for Cancel, or a bool for a question.
    """

    objectName, visible, applicationName = "qSlicerMainWindow", False, "Slicer"

    def __init__(self, folder, module_files=None, base_classes=lambda: scripted):
        self._qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication(["Slicer", "-platform", "offscreen"])
        self._qt.setOrganizationName("SlicerTestHost")
        self._qt.setStyle("Fusion")
        QtCore.QSettings.setDefaultFormat(QtCore.QSettings.IniFormat)
        QtCore.QSettings.setPath(QtCore.QSettings.IniFormat, QtCore.QSettings.UserScope, str(folder))
        self.temporaryPath = str(folder)
        self.answers, self.questions, self.opened_urls, self.samples, self.pip_calls = (
            collections.deque(),
            [],
            [],
            [],
            [],
        )
        self.current = None
        self.segment_editor = SegmentEditor()
        self._at_startup = []

        self._install()
        slicer.ScriptedLoadableModule = sys.modules["slicer.ScriptedLoadableModule"] = base_classes()
        module_files = module_files or [CHECKOUT / name / f"{name}.py" for name in MODULES]
        self.modules = {path.stem: Module(path) for path in module_files}

        from prereglib.scene import headless  # Only now, because it is for the modules to find the library.

        headless.start_scene()
        self._logic = headless.application_logic()
        self._layouts = views.LayoutManager()
        for name, module in self.modules.items():
            setattr(slicer.modules, name.lower(), module)
            module.instance = getattr(module.source, name)(module)
        for action in self._at_startup:
            action()

    def _install(self):
        host = self

        class MessageBox(QtWidgets.QMessageBox):
            def __init__(self, parent):
                super().__init__()

            def exec_(self):
                assert self.textFormat() == QtCore.Qt.PlainText
                return self.StandardButton.Ok if host._ask(self.text()) else self.StandardButton.Cancel

        def ask_path(parent, title, folder, name_filter=""):
            return str(self._ask(title))

        qt = sys.modules["qt"] = pythonqt.qt_module()
        qt.QUiLoader = pythonqt.Class(widgets.UiLoader)
        qt.QFileDialog = types.SimpleNamespace(
            getOpenFileName=ask_path, getSaveFileName=ask_path, getExistingDirectory=ask_path
        )
        qt.QDesktopServices = types.SimpleNamespace(openUrl=lambda url: self.opened_urls.append(url.toLocalFile()))
        ctk = {name: pythonqt.Class(kind) for name, kind in widgets.STAND_INS.items() if name.startswith("ctk")}
        _module("ctk", ctkMessageBox=pythonqt.Class(MessageBox), **ctk)
        samples = types.SimpleNamespace(registerCustomSampleDataSource=lambda **source: self.samples.append(source))
        _module("SampleData", SampleDataLogic=samples)
        slicer.packaging = _module("slicer.packaging", pip_install=self.pip_calls.append)
        slicer.qSlicerScriptedLoadableModuleWidget = Module
        slicer.app = self

    def _ask(self, question):
        self.questions.append(question)
        assert self.answers, f"Nobody expected to be asked: {question}"
        return self.answers.popleft()

    def close_panels(self):
        """Unloads the Widgets as quitting does, so that the next ones start afresh."""
        for module in self.modules.values():
            if module.widget is not None:
                module.widget.cleanup()
                pythonqt.unwrap(module.widget.parent).close()
                for selector in pythonqt.unwrap(module.widget.parent).findChildren(widgets.qMRMLNodeComboBox):
                    selector.setMRMLScene(None)
                module.widget = None
        self.current = None

    # What slicer.util and prereglib.panels.desktop call

    def connect(self, signature, action):
        assert signature in ("startupCompleted()", "moduleAboutToBeUnloaded(QString)")
        if signature == "startupCompleted()":
            self._at_startup.append(action)

    def topLevelWidgets(self):
        return [self]

    def moduleSelector(self):
        return self

    moduleManager = moduleSelector

    def module(self, name):
        if name == "SegmentEditor":
            return types.SimpleNamespace(widgetRepresentation=lambda: types.SimpleNamespace(editor=self.segment_editor))
        return self.modules[name]

    def selectModule(self, name):
        if name == self.current:
            return
        if self.current in self.modules:
            self.modules[self.current].widget.exit()
            self.modules[self.current].widget.parent.hide()
        self.current = name
        assert name != "SegmentEditor" or self.segment_editor.segmentation, "It would choose nodes by itself."
        if name in self.modules:
            self.modules[name].self().parent.show()
            self.modules[name].widget.enter()

    def layoutManager(self):
        return self._layouts

    def applicationLogic(self):
        return self._logic

    def processEvents(self):
        self._qt.processEvents()

    def testingEnabled(self):
        return False

    def startupEnvironment(self):
        return pythonqt.wrap(QtCore.QProcessEnvironment.systemEnvironment())
