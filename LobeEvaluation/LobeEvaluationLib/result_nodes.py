"""An evaluation as table and plot nodes. No Qt."""

import math
from collections.abc import Mapping, Sequence

import slicer

from lobemr.anatomy.structures import Structure
from lobemr.evaluation.evaluating import Evaluation
from lobemr.evaluation.metric_tables import ASTLEY, Row, agreement
from lobemr.evaluation.plots import colour_of
from lobemr.evaluation.report import TABLES, Tables
from lobemr.evaluation.table_words import for_screen, title_of
from LungLobeMRLib.bridge.table_nodes import fill_table

_Series = slicer.vtkMRMLPlotSeriesNode
_MARK = "LungLobeMR.Evaluation"


class ResultNodes:
    """Adds the nodes to the scene. `tables` and `charts` are keyed by title."""

    def __init__(self, scene: slicer.vtkMRMLScene, evaluation: Evaluation, tables: Tables) -> None:
        self._scene, self._evaluation = scene, evaluation
        self.remove()
        self.tables = {
            TABLES[name][0]: self._screen_table(TABLES[name][0], rows)
            for name, rows in tables.items()
            if rows
        }
        self.metrics, self.metric_rows = self.tables[TABLES["metrics"][0]], tables["metrics"]
        self.charts: dict[str, slicer.vtkMRMLPlotChartNode] = {}
        for metric in ASTLEY:
            self._chart_metric(metric, title_of(metric))
        for structure in sorted(evaluation.structures, key=lambda each: each.label):
            self._chart_agreement(structure)

    def remove(self) -> None:
        """Remove every evaluation's nodes, except tables that were renamed or cloned."""
        ours = [node for node in self._scene.GetNodes() if node.GetAttribute(_MARK)]
        for node in reversed(ours):
            if node.GetName() == node.GetAttribute(_MARK) or not node.IsA("vtkMRMLTableNode"):
                self._scene.RemoveNode(node)

    def _chart_metric(self, metric: str, heading: str) -> None:
        """Plot a dot for each case, in a column for each structure."""
        evaluation, structures = self._evaluation, self._evaluation.structures
        legend = ", ".join(f"{at + 1} {each.abbreviation}" for at, each in enumerate(structures))
        chart = self._chart(f"{heading} by structure", legend, heading)
        _leave_room_for_legend(chart, 0.5, len(structures) + 0.5)
        for index, method in enumerate(evaluation.comparisons):
            shift = 0.6 * ((index + 0.5) / len(evaluation.comparisons) - 0.5)
            points = [
                {
                    "x": at + shift,
                    "y": score.metrics[metric],
                    "label": f"{case} {each.abbreviation}",
                }
                for at, each in enumerate(structures, start=1)
                for case, score in evaluation.scores(method, each).items()
            ]
            # An axis cannot reach infinity, so the legend counts those cases.
            finite = [point for point in points if point["y"] != float("inf")]
            beyond = f" (and {len(points) - len(finite)} infinite)" if finite != points else ""
            self._add_series(chart, method + beyond, finite, index)

    def _chart_agreement(self, structure: Structure) -> None:
        title = f"Bland–Altman: {structure.name.lower()}"
        chart = self._chart(title, "Mean volume (ml)", "Prediction - reference (ml)")
        means: list[float] = []
        for index, method in enumerate(self._evaluation.comparisons):
            if not (cases := self._evaluation.scores(method, structure)):
                continue
            found = agreement(self._evaluation, method, structure)
            points = zip(found.means, found.differences, cases, strict=True)
            self._add_series(
                chart, method, [{"x": x, "y": y, "label": c} for x, y, c in points], index
            )
            means += found.means.tolist()
            if found.limits is None:
                continue
            ends = found.means.min(), found.means.max()
            for name, levels in {"bias": [found.bias], "limits": found.limits}.items():
                # A point that is no number lifts the pen between the two limits.
                line = [{"x": x, "y": y, "label": name} for y in levels for x in (*ends, math.nan)]
                series = self._add_series(chart, name, line[:-1], index)
                series.SetMarkerStyle(_Series.MarkerStyleNone)
                series.SetLineStyle(
                    _Series.LineStyleSolid if name == "bias" else _Series.LineStyleDash
                )
        margin = max(0.05 * (max(means) - min(means)), 1)
        _leave_room_for_legend(chart, min(means) - margin, max(means) + margin)

    def _chart(self, title: str, x_title: str, y_title: str) -> slicer.vtkMRMLPlotChartNode:
        chart = self.charts[title] = self._add("vtkMRMLPlotChartNode", title)
        chart.SetTitle(title)
        chart.SetXAxisTitle(x_title)
        chart.SetYAxisTitle(y_title)
        chart.SetTitleFontSize(14)
        chart.SetAxisTitleFontSize(12)
        chart.SetLegendFontSize(11)
        return chart

    def _add_series(
        self,
        chart: slicer.vtkMRMLPlotChartNode,
        name: str,
        points: Sequence[Mapping[str, object]],
        colour: int,
    ) -> slicer.vtkMRMLPlotSeriesNode:
        series = self._add("vtkMRMLPlotSeriesNode", name)
        table = self._table(f"{chart.GetName()}, {name}", points, hidden=True)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName("x")
        series.SetYColumnName("y")
        series.SetLabelColumnName("label")
        series.SetPlotType(_Series.PlotTypeScatter)
        series.SetLineStyle(_Series.LineStyleNone)
        series.SetMarkerStyle(_Series.MarkerStyleCircle)
        series.SetColor(*(channel / 255 for channel in colour_of(colour)))
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
        return series

    def _screen_table(self, name: str, rows: list[Row]) -> slicer.vtkMRMLTableNode:
        cells = [{key: for_screen(key, value) for key, value in row.items()} for row in rows]
        table = self._table(name, cells)
        for column in rows[0]:
            table.SetColumnTitle(column, title_of(column))
        return table

    def _table(
        self, name: str, rows: Sequence[Mapping[str, object]], hidden: bool = False
    ) -> slicer.vtkMRMLTableNode:
        table = self._add("vtkMRMLTableNode", name, hidden)
        fill_table(table, rows)
        return table

    def _add(self, kind: str, name: str, hidden: bool = False) -> slicer.vtkMRMLNode:
        node = getattr(slicer, kind)()
        node.SetName(name)
        node.SetHideFromEditors(hidden)
        node.SetAttribute(_MARK, name)
        return self._scene.AddNode(node)


def _leave_room_for_legend(chart: slicer.vtkMRMLPlotChartNode, left: float, right: float) -> None:
    """Widen the axis, as Slicer draws the legend over the right of the plot."""
    chart.SetXAxisRangeAuto(False)
    chart.SetXAxisRange(left, right + 0.35 * (right - left))
