"""Tables and plots in the scene."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkTable

from prereglib.scene import state
from prereglib.scene.state import Node

_COLOURS = ((0.0, 0.45, 0.7), (0.9, 0.62, 0.0), (0.0, 0.0, 0.0), (0.0, 0.62, 0.45), (0.8, 0.47, 0.65))


def set_columns(role: str, title: str, columns: Mapping[str, Sequence | np.ndarray]) -> Node:
    """Fill a role's table. Arrays become numbers, and anything else text."""
    table = vtkTable()
    for name, cells in columns.items():
        if isinstance(cells, np.ndarray):
            column = numpy_to_vtk(cells.astype(float), deep=True)
        else:
            column = vtkStringArray()
            for cell in cells:
                column.InsertNextValue(f"{cell:.2f}" if isinstance(cell, float) else str(cell))
        column.SetName(name)
        table.AddColumn(column)
    node = state.output(role, "vtkMRMLTableNode", title)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTable(table)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
    return node


def set_rows(role: str, title: str, header: Sequence[str], rows: Iterable[Sequence]) -> Node:
    """Fill a role's table for reading, with numbers to two decimals."""
    listed = list(rows)
    return set_columns(role, title, {name: [row[i] for row in listed] for i, name in enumerate(header)})


def set_plot(role: str, table: Node, y_title: str, *, dots: bool = False) -> Node:
    """Plot a table's other columns against its first."""
    x_name, *y_names = (table.GetColumnName(index) for index in range(table.GetNumberOfColumns()))
    chart = state.output(role, "vtkMRMLPlotChartNode", table.GetName())
    with slicer.util.NodeModify(chart):
        chart.SetTitle(table.GetName())
        chart.SetXAxisTitle(x_name)
        chart.SetYAxisTitle(y_title)
        chart.RemoveAllPlotSeriesNodeIDs()
        for index, name in enumerate(y_names):
            series = state.output(f"{role}Series{index}", "vtkMRMLPlotSeriesNode", name)
            with slicer.util.NodeModify(series):
                series.SetName(name)
                series.SetAndObserveTableNodeID(table.GetID())
                series.SetXColumnName(x_name)
                series.SetYColumnName(name)
                series.SetPlotType(series.PlotTypeScatter)
                series.SetLineStyle(series.LineStyleNone if dots else series.LineStyleSolid)
                shapes = series.MarkerStyleCircle, series.MarkerStyleDiamond, series.MarkerStyleCross
                series.SetMarkerStyle(shapes[index % len(shapes)])
                series.SetColor(_COLOURS[index % len(_COLOURS)])
            chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart
