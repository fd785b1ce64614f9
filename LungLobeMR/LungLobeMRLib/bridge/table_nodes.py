"""Rows of values as table nodes."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

import slicer
import vtk


def fill_table(node: slicer.vtkMRMLTableNode, rows: Sequence[Mapping[str, object]]) -> None:
    """Replace the table's content. Columns of numbers stay numbers, so they sort and plot."""
    table = vtk.vtkTable()
    for heading in dict.fromkeys(key for row in rows for key in row):
        values = [row.get(heading) for row in rows]
        given = [value for value in values if value is not None]
        numeric = given and all(isinstance(v, Real) and not isinstance(v, bool) for v in given)
        column = vtk.vtkDoubleArray() if numeric else vtk.vtkStringArray()
        column.SetName(heading)
        for value in values:
            if numeric:
                column.InsertNextValue(math.nan if value is None else value)
            else:
                column.InsertNextValue("" if value is None else str(value))
        table.AddColumn(column)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTable(table)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
