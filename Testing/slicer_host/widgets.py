"""Stand-ins for the widgets of CTK and Slicer that the panels use.

Every public name is in the real class's header; `Testing/check_against_slicer.py` compares them.
"""

from PySide6 import QtCore, QtUiTools, QtWidgets
from PySide6.QtCore import Property, Qt, Signal


def _stored(kind, name, default, then=None):
    """A Qt property that keeps its value, and calls the method named `then` after each write."""

    def write(self, value):
        setattr(self, "_" + name, value)
        if then:
            getattr(self, then)()

    return Property(kind, lambda self: getattr(self, "_" + name, default), write)


def _forwarded(kind, name):
    """A Qt property that is the same property of the inner spin box."""
    return Property(kind, lambda self: self._box.property(name), lambda self, value: self._box.setProperty(name, value))


def _row(parent, *widgets):
    layout = QtWidgets.QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(2)
    for widget in widgets:
        layout.addWidget(widget)


class ctkCollapsibleButton(QtWidgets.QWidget):
    _HEADER_PX = 26
    contentsCollapsed = Signal(bool)
    text = _stored(str, "text", "", "_arrange")
    collapsed = _stored(bool, "collapsed", False, "_arrange")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._header = QtWidgets.QPushButton(self)
        self._header.setStyleSheet("text-align: left; padding-left: 6px")
        self._header.clicked.connect(lambda: self.setProperty("collapsed", not self.collapsed))
        self.setContentsMargins(0, self._HEADER_PX, 0, 0)

    def _arrange(self):
        self._header.setText(("▸ " if self.collapsed else "▾ ") + self.text)
        self.setMinimumHeight(self._HEADER_PX if self.collapsed else 0)
        self.setMaximumHeight(self._HEADER_PX if self.collapsed else 2**24 - 1)
        self.contentsCollapsed.emit(self.collapsed)

    def resizeEvent(self, event):
        self._header.setGeometry(0, 0, self.width(), self._HEADER_PX)


class ctkSliderWidget(QtWidgets.QWidget):
    valueChanged = Signal(float)
    value = _forwarded(float, "value")
    minimum = _forwarded(float, "minimum")
    maximum = _forwarded(float, "maximum")
    singleStep = _forwarded(float, "singleStep")
    decimals = _forwarded(int, "decimals")
    suffix = _forwarded(str, "suffix")
    pageStep = _stored(float, "pageStep", 10.0)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._box = QtWidgets.QDoubleSpinBox()
        self._slider = QtWidgets.QSlider(Qt.Horizontal)
        _row(self, self._slider, self._box)
        self._box.valueChanged.connect(self.valueChanged)

    def paintEvent(self, event):
        self._slider.setValue(round(99 * (self.value - self.minimum) / (self.maximum - self.minimum or 1)))


class ctkPathLineEdit(QtWidgets.QWidget):
    Dirs, Files, Readable = 0x1, 0x2, 0x10
    DontResolveSymlinks = 0x2
    currentPathChanged = Signal(str)
    currentPath = Property(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))
    options = _stored(int, "options", 0)
    filters = _stored(int, "filters", 0x17)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit = QtWidgets.QLineEdit()
        _row(self, self._edit, QtWidgets.QToolButton(text="..."))
        self._edit.textChanged.connect(self.currentPathChanged)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it is disabled without a scene, and moves to a neighbour when its node is removed."""

    _signatures = ("currentNodeChanged(vtkMRMLNode*)", "nodeActivated(vtkMRMLNode*)")
    currentNodeChanged = Signal(object)
    nodeActivated = Signal(object)
    nodeTypes = _stored("QStringList", "nodeTypes", [])
    showChildNodeTypes = _stored(bool, "showChildNodeTypes", True)
    noneEnabled = _stored(bool, "noneEnabled", False)
    addEnabled = _stored(bool, "addEnabled", True)
    removeEnabled = _stored(bool, "removeEnabled", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._observers = None, []
        self._combo = QtWidgets.QComboBox()
        self._combo.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        _row(self, self._combo)
        self._combo.currentIndexChanged.connect(lambda: self.currentNodeChanged.emit(self.currentNode()))
        self._combo.activated.connect(lambda: self.nodeActivated.emit(self.currentNode()))
        self.setEnabled(False)

    def setMRMLScene(self, scene):
        for tag in self._observers:
            self._scene.RemoveObserver(tag)
        self._scene, self._observers = scene, []
        self.setEnabled(scene is not None)
        if scene is not None:
            events = (scene.NodeAddedEvent, scene.NodeRemovedEvent)
            self._observers = [scene.AddObserver(event, self._fill) for event in events]
            self._fill()

    def currentNode(self):
        identifier = self._combo.currentData()
        return self._scene.GetNodeByID(identifier) if identifier else None

    def setCurrentNode(self, node):
        self._fill()
        index = self._combo.findData(node.GetID()) if node else -1
        self._combo.setCurrentIndex(max(index, 0) if self.noneEnabled else index)

    def _accepts(self, node):
        matches = node.IsA if self.showChildNodeTypes else node.GetClassName().__eq__
        return any(map(matches, self.nodeTypes)) and not node.GetHideFromEditors()

    def _fill(self, *_):
        combo = self._combo
        before, index = combo.currentData(), combo.currentIndex()
        with QtCore.QSignalBlocker(combo):
            combo.clear()
            if self.noneEnabled:
                combo.addItem("None")
            for node in filter(self._accepts, self._scene.GetNodes()):
                combo.addItem(node.GetName(), node.GetID())
            kept = combo.findData(before) if before else -1
            combo.setCurrentIndex(kept if kept >= 0 else min(max(index, 0), combo.count() - 1))
        if combo.currentData() != before:
            self.currentNodeChanged.emit(self.currentNode())


class qMRMLTableView(QtWidgets.QTableWidget):
    def setMRMLTableNode(self, node):
        rows, columns = (node.GetNumberOfRows(), node.GetNumberOfColumns()) if node else (0, 0)
        self.setRowCount(rows)
        self.setColumnCount(columns)
        self.setHorizontalHeaderLabels([node.GetColumnName(column) for column in range(columns)])
        for row in range(rows):
            for column in range(columns):
                self.setItem(row, column, QtWidgets.QTableWidgetItem(node.GetCellText(row, column)))
        self.resizeColumnsToContents()


STAND_INS = {
    kind.__name__: kind
    for kind in (ctkCollapsibleButton, ctkSliderWidget, ctkPathLineEdit, qMRMLNodeComboBox, qMRMLTableView)
}


class UiLoader(QtUiTools.QUiLoader):
    def createWidget(self, className, parent=None, name=""):
        if className not in STAND_INS:
            return super().createWidget(className, parent, name)
        widget = STAND_INS[className](parent)
        widget.setObjectName(name)
        return widget
