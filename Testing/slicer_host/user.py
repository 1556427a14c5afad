"""Drives the panels as a person would: only what is visible and enabled can be used."""

import time

import slicer
from PySide6 import QtCore, QtTest, QtWidgets
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from slicer_host import pythonqt, widgets

EYE_VIEWS = {"left": "PreRegLeft", "right": "PreRegRight"}


class User:
    def __init__(self, application):
        self.application = application
        self._view_under_mouse = None

    @property
    def panel(self):
        return self.application.modules[self.application.current].widget

    @property
    def logic(self):
        return self.panel.logic

    def open(self, module):
        slicer.util.selectModule(module)
        self.settle()

    def settle(self):
        for _ in range(3):
            self.application.processEvents()
        assert not pythonqt.faults, "\n".join(pythonqt.faults)

    def wait(self, until=None, seconds=300):
        """Lets the event loop run until the job has ended, or until `until()` holds."""
        deadline = time.monotonic() + seconds
        while not (until() if until else self.panel.jobs.job is None):
            assert time.monotonic() < deadline, "Gave up waiting."
            QtTest.QTest.qWait(10)
            assert not pythonqt.faults, "\n".join(pythonqt.faults)
        self.settle()

    def find(self, name):
        """The PySide6 widget, with its section opened."""
        widget = pythonqt.unwrap(self.panel.parent).findChild(QtCore.QObject, name)
        ancestor = widget
        while ancestor := ancestor.parentWidget():
            if isinstance(ancestor, widgets.ctkCollapsibleButton):
                ancestor.setProperty("collapsed", False)
        self.settle()
        return widget

    def _usable(self, name):
        widget = self.find(name)
        assert widget.isVisible(), f"{name} is hidden."
        assert widget.isEnabled(), f"{name} is disabled: {widget.toolTip()}"
        return widget

    def press(self, name, *answers):
        """Clicks a button or check box, and gives `answers` to the dialogs that follow."""
        self.application.answers.extend(answers)
        self._usable(name).click()
        self.settle()
        assert not self.application.answers, "An expected dialog never opened."

    def run(self, name, *answers):
        """Presses a button, waits for its job, and fails if the panel then shows an error."""
        self.press(name, *answers)
        self.wait()
        assert not self.errors(), self.errors()

    def enter(self, name, value):
        """Types a number or path, picks a combo box's entry by its text, or selects a node."""
        widget = self._usable(name)
        if isinstance(widget, widgets.qMRMLNodeComboBox):
            widget.setCurrentNode(value)
            assert widget.currentNode() is value, f"{name} does not offer that node."
            widget.nodeActivated.emit(value)
        elif isinstance(widget, QtWidgets.QComboBox):
            assert widget.findText(value) >= 0, f"{name} does not offer {value}."
            widget.setCurrentText(value)
            widget.activated.emit(widget.currentIndex())
        elif isinstance(widget, widgets.ctkPathLineEdit):
            widget.setProperty("currentPath", str(value))
        else:
            widget.setProperty("value", value)
        self.settle()

    def go_to_frame(self, frame):
        self.enter("frameSlider", frame)
        self.wait(lambda: self.logic.frame() == frame)

    def rows(self, name):
        """A table's cells: text, or a bool for a tick."""
        table = self.find(name)

        def cell(item):
            state = item.data(QtCore.Qt.CheckStateRole)
            return item.text() if state is None else item.checkState() == QtCore.Qt.Checked

        return [[cell(table.item(r, c)) for c in range(table.columnCount())] for r in range(table.rowCount())]

    def tick(self, name, first_cell, column, ticked=True):
        row = [cells[0] for cells in self.rows(name)].index(first_cell)
        self._usable(name).item(row, column).setCheckState(QtCore.Qt.Checked if ticked else QtCore.Qt.Unchecked)
        self.settle()

    def select_row(self, name, first_cell):
        row = [cells[0] for cells in self.rows(name)].index(first_cell)
        self._usable(name).setCurrentCell(row, 0)
        self._usable(name).cellClicked.emit(row, 0)
        self.settle()

    def is_placing(self):
        interaction = self.application.applicationLogic().GetInteractionNode()
        return interaction.GetCurrentInteractionMode() == interaction.Place

    def view(self, name):
        """`Red`, `Green`, `Yellow`, `1` for the 3D view, or an eye."""
        return self.application.layoutManager().views[EYE_VIEWS.get(name, name)]

    def point_at(self, position_ras, view="Red"):
        """Pans a slice view to a point, and moves the mouse there."""
        self._view_under_mouse = shown = self.view(view)
        x, y = shown.aim(position_ras)
        for position_px in ((x + 9, y), (x, y)):
            shown.send("MouseMoveEvent", position_px)
            self.settle()

    def click_in_scene(self, position_ras, view="Red"):
        self.point_at(position_ras, view)
        self._mouse("LeftButtonPressEvent", "LeftButtonReleaseEvent", "MouseMoveEvent", "LeaveEvent")

    def click_pixel(self, pixel, eye="left"):
        self.click_in_scene(self.pixel_ras(pixel, eye), eye)

    def drag_pixel(self, start, end, eye="left"):
        """Drags across an eye's picture, to the nearest pixel of the screen."""
        self.point_at(self.pixel_ras(start, eye), eye)
        self._mouse("LeftButtonPressEvent")
        end_px = self.view(eye).pixel_at(self.pixel_ras(end, eye))
        self.view(eye).send("MouseMoveEvent", end_px.round().astype(int))
        self._mouse("LeftButtonReleaseEvent", "LeaveEvent")

    def right_click(self):
        """In the view that was last pointed at."""
        self._mouse("MouseMoveEvent", "RightButtonPressEvent", "RightButtonReleaseEvent", "LeaveEvent")

    def _mouse(self, *events):
        for event in events:
            self._view_under_mouse.send(event)
            self.settle()

    def pixel_ras(self, pixel, eye="left"):
        to_ras = vtkMatrix4x4()
        self.logic.node(eye + "Frame").GetIJKToRASMatrix(to_ras)
        return to_ras.MultiplyPoint([*pixel, 0, 1])[:3]

    def _labels(self):
        labels = pythonqt.unwrap(self.panel.parent).findChildren(QtWidgets.QLabel)
        return [label for label in labels if label.isVisible()]

    def reads(self):
        """All the text on the panel."""
        return "\n".join(label.text() for label in self._labels())

    def errors(self):
        from prereglib.panels.status import BAD  # It imports `qt`, which the application provides.

        return [
            each.text() for each in self._labels() if each.objectName() == "messageLabel" and each.styleSheet() == BAD
        ]

    def screenshot(self, path, width=460):
        form = pythonqt.unwrap(self.panel.parent)
        form.setFixedWidth(width)
        self.settle()
        form.resize(width, form.layout().totalHeightForWidth(width))
        self.settle()
        assert form.grab().save(str(path))
