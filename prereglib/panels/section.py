"""Ties the widgets of one section of a panel to the Logic, which holds all the state."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import slicer

from prereglib.errors import InputError
from prereglib.panels import desktop, tables
from prereglib.panels.controls import choose, offer, silenced, tool_tip
from prereglib.panels.status import BAD, Status, show_text

if TYPE_CHECKING:
    from prereglib.panels.panel import Panel

Waits = str | Callable[[], str]
"""The name of a Logic method, or a function that says what a button is waiting for ("" when it is ready)."""
Options = Callable[[], Mapping[str, str] | Sequence[str]]
"""Gives a combo box's entries: names, or a label for each value."""


class Section:
    """`box` has a form layout, and may be a collapsible button; while collapsed it is not kept up to date."""

    def __init__(self, panel: "Panel", box: Any) -> None:
        self.panel, self.box = panel, box
        self.status = Status()
        self._updates: list[Callable[[], None]] = []
        self._buttons: list[tuple[Any, Waits, str]] = []
        self._is_wanted: Callable[[], object] = lambda: True
        box.layout().addRow(self.status.widget)
        self.status.ui.cancelButton.connect("clicked()", self._cancel)
        if hasattr(box, "collapsed"):
            box.connect("contentsCollapsed(bool)", lambda: panel.refresh_soon())

    def refresh(self) -> None:
        self.box.visible = wanted = bool(self._is_wanted())
        if not wanted or getattr(self.box, "collapsed", False):
            return
        waiting: dict[str, list[str]] = {}
        for update in self._updates:
            try:
                update()
            except InputError as error:  # The scene holds something unusable, such as two landmarks of one name.
                waiting.setdefault(str(error), [])
        for button, waits, tip in self._buttons:
            reason = self._reason(waits)
            button.enabled = not reason
            button.toolTip = tool_tip(reason) if reason else tip
            if reason and not button.isHidden():
                waiting.setdefault(reason, []).append(button.text.rstrip("…"))
        lines = [f"{', '.join(buttons)}: {reason}" if buttons else reason for reason, buttons in waiting.items()]
        self.status.show_waiting("" if self.panel.is_busy() else "\n".join(lines))

    def _cancel(self) -> None:
        self.status.ui.cancelButton.enabled = False
        self.panel.logic.job.cancel()

    def _reason(self, waits: Waits) -> str:
        try:
            return self.panel.logic.waitingFor(waits) if isinstance(waits, str) else waits()
        except InputError as error:
            return str(error)

    def attempt(self, action: Callable[..., object], *arguments: object) -> None:
        """Does what the user asked for, and shows in this section why it could not be done."""
        self.status.say("")
        try:
            action(*arguments)
        except (InputError, OSError) as error:
            self.status.say(str(error), BAD)
        except Exception as error:
            self.status.say(f"Unexpected {type(error).__name__}: {error}. The Python console has the details.", BAD)
            raise
        finally:
            self.panel.refresh_soon()

    def on_refresh(self, update: Callable[[], None]) -> None:
        self._updates.append(update)

    def text(self, label: Any, read: Callable[[], str]) -> None:
        self.on_refresh(lambda: show_text(label, read()))

    def only_when(self, condition: Callable[[], object]) -> None:
        """Hides the whole section unless `condition()` holds."""
        self._is_wanted = condition

    def show_when(self, condition: Callable[[], object], *widgets: Any) -> None:
        def update() -> None:
            shown = bool(condition())
            for widget in widgets:
                widget.visible = shown

        self.on_refresh(update)

    def button(self, button: Any, action: Callable[[], object], waits: Waits | None = None) -> None:
        button.connect("clicked()", lambda: self.attempt(action))
        if waits:
            self._buttons.append((button, waits, button.toolTip))

    def saver(self, button: Any, call: str, title: str, suggested_name: str) -> None:
        """`button` asks for a new file, and has the Logic's method `call` write it."""

        def save() -> None:
            if path := desktop.ask_new_file(title, suggested_name):
                getattr(self.panel.logic, call)(path)
                self.status.say(f"Saved {path}.")

        self.button(button, save, call)

    def run(self, job: Any, then: Callable[[Any], object] | None = None) -> None:
        """Shows the progress of a job from the Logic; `then` gets its value if it succeeds."""
        self.panel.jobs.watch(job, self, then)

    def placer(
        self,
        button: Any,
        markups: Callable[[], Any],
        waits: Waits | None = None,
        on_point: Callable[[], None] | None = None,
    ) -> None:
        """While `button` is down, clicks in the views add points to `markups()`."""
        placing = self.panel.placing

        def toggle() -> None:
            if button.checked:
                placing.start(button, markups(), on_point)
                self.panel.logic.warmUp()  # Marks lead to a job, and the worker can get ready meanwhile.
            else:
                placing.stop()

        self.button(button, toggle, waits)
        self.on_refresh(lambda: button.setChecked(placing.is_for(button)))

    def value(self, widget: Any, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        """Ties a check box, spin box, slider or path to a value."""
        if hasattr(widget, "checked"):
            name, signal = "checked", "toggled(bool)"
        elif hasattr(widget, "currentPath"):
            name, signal = "currentPath", "currentPathChanged(QString)"
        else:
            name, signal = "value", "valueChanged(double)" if hasattr(widget, "decimals") else "valueChanged(int)"

        def update() -> None:
            if getattr(widget, name) != (value := read()):
                with silenced(widget):
                    setattr(widget, name, value)

        widget.connect(signal, lambda value: self.attempt(write, value))
        self.on_refresh(update)

    def choice(self, combo: Any, options: Options, read: Callable[[], str], write: Callable[[str], object]) -> None:
        """Ties a combo box to one of `options()`."""
        shown: list[tuple[str, str]] = []

        def update() -> None:
            offered = options()
            labels = offered if isinstance(offered, Mapping) else {name: name for name in offered}
            if list(labels.items()) != shown:
                shown[:] = labels.items()
                offer(combo, labels)
            choose(combo, read())

        combo.connect("activated(int)", lambda: self.attempt(write, combo.currentData))
        self.on_refresh(update)

    def setting(self, widget: Any, name: str, options: Options | None = None) -> None:
        """Ties a widget to one of the Logic's settings; a combo box needs `options`."""
        logic = self.panel.logic
        read, write = lambda: logic.value(name), lambda value: logic.setValue(name, value)
        if options:
            self.choice(widget, options, read, write)
        else:
            self.value(widget, read, write)

    def node(self, selector: Any, role: str) -> None:
        """Ties a node selector to one of the Logic's inputs."""
        logic = self.panel.logic

        def update() -> None:
            with silenced(selector):
                selector.setCurrentNode(logic.node(role))

        selector.setMRMLScene(slicer.mrmlScene)
        # Not currentNodeChanged: that also fires when the selector moves on from a deleted node to its neighbour.
        selector.connect("nodeActivated(vtkMRMLNode*)", lambda node: self.attempt(logic.setNode, role, node))
        self.on_refresh(update)

    def table_node(self, view: Any, role: str) -> None:
        """Shows one of the Logic's table nodes, once there is one."""
        self.on_refresh(lambda: tables.show_node(view, self.panel.logic.node(role)))

    def table(
        self, table: Any, read: Callable[[], tables.Rows], tick: Callable[[int, int, bool], object] | None = None
    ) -> None:
        """Fills a table widget with rows of text and ticks; `tick` gets a row, a column and the new state."""
        shown: list[Sequence[str | bool]] = []

        def update() -> None:
            rows = list(read())
            table.visible = bool(rows)
            if rows != shown:
                shown[:] = rows
                tables.fill(table, rows)

        def ticked(row: int, column: int) -> None:
            shown.clear()  # The table now shows the user's wish, which the Logic may refuse.
            if tick:
                self.attempt(tick, row, column, tables.is_ticked(table, row, column))

        tables.stretch_first_column(table)
        table.connect("cellChanged(int,int)", ticked)
        self.on_refresh(update)
