"""Reading an evaluation: its tables, its plots, a row's disagreement, and export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from LobeEvaluationLib.disagreement_view import KINDS, DisagreementView
from LobeEvaluationLib.result_nodes import ResultNodes
from lobemr.errors import InputError
from lobemr.evaluation.disagreement import disagreement
from lobemr.evaluation.masks import STRUCTURES
from lobemr.evaluation.outputs import Tables, write_tables
from lobemr.evaluation.report import write_report
from lobemr.evaluation.study import Evaluation


class ResultsPanel(ctk.ctkCollapsibleButton):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self.text = _("Results")
        self.nodes: ResultNodes | None = None
        self.view = DisagreementView()
        self._say = say
        self._shown: tuple[Evaluation, Tables, bool] | None = None
        self._watched: list[tuple[qt.QWidget, Callable[[], None]]] = []

        self.table_choice = _choice(_("Which table to show here."))
        self.table_choice.currentIndexChanged.connect(lambda index: self._show_table())
        self.wide_button = _button(
            _("Widen"), _("Show this table below the slice views."), self._widen
        )
        self.table = slicer.qMRMLTableView()
        self.table.toolTip = _("Click a row of the metrics to see where the two differ.")
        self.table.selectionBehavior = qt.QAbstractItemView.SelectRows
        self.table.minimumHeight = 230
        self.chart_choice = _choice(_("Which plot to show."))
        self.plot_button = _button(
            _("Plot"), _("Show this plot beside the slice views."), self._plot
        )
        self.export_button = _button(
            _("Export report and tables…"),
            _("Write an HTML report, and every table as CSV into a folder beside it."),
            self._ask_where,
        )
        key = " ".join(f'<b style="color: rgb{k.colour}">■</b> {k.name.lower()}' for k in KINDS)
        hint = qt.QLabel(_("Click a row of the metrics to see it in the slices:") + f" {key}")
        hint.wordWrap = True

        grid = qt.QGridLayout(self)
        grid.addWidget(self.table_choice, 0, 0)
        grid.addWidget(self.wide_button, 0, 1)
        grid.addWidget(self.table, 1, 0, 1, 2)
        grid.addWidget(hint, 2, 0, 1, 2)
        grid.addWidget(self.chart_choice, 3, 0)
        grid.addWidget(self.plot_button, 3, 1)
        grid.addWidget(self.export_button, 4, 0, 1, 2)
        grid.setColumnStretch(0, 1)
        self._watch(self.table)
        slicer.app.layoutManager().layoutChanged.connect(self._watch_layout)
        self.visible = False

    def show_results(self, evaluation: Evaluation, tables: Tables, *, in_scene: bool) -> None:
        self.clear()
        self._shown = evaluation, tables, in_scene
        self.nodes = ResultNodes(slicer.mrmlScene, evaluation, tables)
        self.table_choice.addItems(list(self.nodes.tables))
        self.chart_choice.addItems(list(self.nodes.charts))
        self._watch_layout()
        self.visible = True

    def clear(self) -> None:
        self.view.clear()
        self.table.setMRMLTableNode(None)
        if self.nodes:
            self.nodes.remove()
        self.nodes = self._shown = None
        self.table_choice.clear()
        self.chart_choice.clear()
        self.visible = False

    def cleanup(self) -> None:
        self.view.clear()
        if layouts := slicer.app.layoutManager():
            layouts.layoutChanged.disconnect(self._watch_layout)
            for table, handler in self._watched:
                table.disconnect("selectionChanged()", handler)

    def export(self, report: Path) -> None:
        if self._shown is None:
            return
        evaluation, tables, _in_scene = self._shown
        folder = report.with_name(f"{report.stem}-tables")
        try:
            write_tables(tables, folder)
            write_report(evaluation, tables, report)
        except OSError as error:
            self._say(_("Could not export: {error}").format(error=error))
        else:
            self._say(_("Wrote {report} and {folder}.").format(report=report, folder=folder.name))

    def _ask_where(self) -> None:
        if name := qt.QFileDialog.getSaveFileName(self, _("Export"), "evaluation.html", "*.html"):
            self.export(Path(name if name.lower().endswith(".html") else f"{name}.html"))

    def _show_table(self) -> None:
        if self.nodes and (node := self.nodes.tables.get(self.table_choice.currentText)):
            self.table.setMRMLTableNode(node)
            self.table.resizeColumnsToContents()

    def _widen(self) -> None:
        if node := self.table.mrmlTableNode():
            layouts, logic = slicer.app.layoutManager(), slicer.app.applicationLogic()
            layouts.setLayout(slicer.modules.tables.logic().GetLayoutWithTable(layouts.layout))
            logic.GetSelectionNode().SetActiveTableID(node.GetID())
            logic.PropagateTableSelection()

    def _plot(self) -> None:
        if self.nodes and (chart := self.nodes.charts.get(self.chart_choice.currentText)):
            slicer.modules.plots.logic().ShowChartInLayout(chart)

    def _watch_layout(self, *layout: int) -> None:
        layouts = slicer.app.layoutManager()
        for index in range(layouts.tableViewCount):
            self._watch(layouts.tableWidget(index).tableView())

    def _watch(self, table: qt.QWidget) -> None:
        if all(table != known for known, _handler in self._watched):
            self._watched.append((table, partial(self._show_row, table)))
            table.connect("selectionChanged()", self._watched[-1][1])

    def _show_row(self, table: qt.QWidget) -> None:
        rows = {index.row() for index in table.selectionModel().selectedIndexes()}
        if not (self.nodes and self._shown and len(rows) == 1):
            return
        if table.mrmlTableNode() is not self.nodes.metrics:
            return
        evaluation, _tables, in_scene = self._shown
        name, method, key = (
            self.nodes.metrics.GetTable().GetColumnByName(column).GetValue(min(rows))
            for column in ("case", "method", "structure")
        )
        case = evaluation.study.cases[name]
        structure = next(each for each in STRUCTURES if each.key == key)
        with slicer.util.WaitCursor():
            try:
                masks = case.reference(), case.predictions[method]()
                found = disagreement(*masks, structure, consensus=evaluation.consensus)
            except InputError as error:
                self.view.clear()
                self._say(str(error))
            else:
                self.view.show(found, f"Disagreement: {name}, {method}, {key}", in_scene=in_scene)


def _choice(tip: str) -> qt.QComboBox:
    choice = qt.QComboBox()
    choice.toolTip = tip
    choice.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
    return choice


def _button(text: str, tip: str, action: Callable[[], None]) -> qt.QPushButton:
    button = qt.QPushButton(text)
    button.toolTip = tip
    button.clicked.connect(lambda: action())
    return button
