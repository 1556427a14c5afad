"""Tables that take no more room than their rows need."""

from collections.abc import Sequence
from typing import Any

import qt

from prereglib.panels.controls import silenced, tool_tip

Rows = Sequence[Sequence[str | bool]]
"""A bool is shown as a tick box."""

_MOST_ROWS_SHOWN = 10


def stretch_first_column(table: Any) -> None:
    header = table.horizontalHeader()
    header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
    header.setSectionResizeMode(0, qt.QHeaderView.Stretch)
    header.defaultAlignment = qt.Qt.AlignLeft


def fill(table: Any, rows: Rows) -> None:
    with silenced(table):
        table.rowCount = len(rows)
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                item = table.item(row, column)
                if item is None:
                    item = qt.QTableWidgetItem()
                    table.setItem(row, column, item)
                if isinstance(cell, str):
                    item.setText(cell)
                    item.setToolTip(tool_tip(cell) if cell else "")
                else:
                    item.setCheckState(qt.Qt.Checked if cell else qt.Qt.Unchecked)
    table.setFixedHeight(_height_px(table, len(rows)))


def is_ticked(table: Any, row: int, column: int) -> bool:
    return bool(table.item(row, column).checkState() == qt.Qt.Checked)


def show_node(view: Any, node: Any) -> None:
    """Shows a table node in a qMRMLTableView, or hides the view if there are no rows."""
    count = 0 if node is None else node.GetNumberOfRows()
    view.setMRMLTableNode(node)
    view.visible = count > 0
    view.setFixedHeight(_height_px(view, count) + view.horizontalScrollBar().sizeHint.height())


def _height_px(table: Any, row_count: int) -> int:
    rows_px = table.verticalHeader().defaultSectionSize * min(row_count, _MOST_ROWS_SHOWN)
    return int(table.horizontalHeader().sizeHint.height() + rows_px + 2 * table.frameWidth)
