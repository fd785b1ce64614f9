"""Reading an evaluation: its tables, its plots, a row's disagreement, and export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from LobeEvaluationLib.disagreement_view import KINDS, DisagreementView
from LobeEvaluationLib.result_nodes import ResultNodes
from lobemr.evaluation.comparison import find_disagreement
from lobemr.evaluation.evaluating import Evaluation
from lobemr.evaluation.lobe_masks import STRUCTURES
from lobemr.evaluation.report import Tables, write_outputs
from LungLobeMRLib.logic.installing import REQUIREMENTS, ensure_installed
from LungLobeMRLib.panel.controls import Message, button, describe, row, section, table_view
from LungLobeMRLib.panel.dialogs import ask_for_file, confirm

# What the narrow panel shows of the metrics by case.
_MAIN_COLUMNS = ("case", "method", "structure", "dice", "avg_hd_mm")


class ResultsPanel:
    def __init__(self, layout: qt.QLayout, message: Message) -> None:
        self.nodes: ResultNodes | None = None
        self.view = DisagreementView()
        self._message = message
        self._shown: tuple[Evaluation, bool] | None = None
        self._watched: list[tuple[qt.QWidget, Callable[[], None]]] = []

        self.table_choice = _choice("tableChoice", _("Which table to show here."))
        self.table_choice.currentIndexChanged.connect(lambda index: self._show_table())
        self.wide_button = button(
            _("Show all columns"), "widen", _("Show this table below the views."), self._widen
        )
        self.table = table_view(
            "evaluationTable", _("Click a row of the metrics to see where the two differ.")
        )
        self.table.selectionBehavior = qt.QAbstractItemView.SelectRows
        self.table.setMinimumSize(self.table.fontMetrics().width("0" * 54), 230)
        self.table.verticalHeader().defaultSectionSize = self.table.fontMetrics().height() + 6
        self.chart_choice = _choice("chartChoice", _("Which plot to show."))
        self.plot_button = button(
            _("Show"), "plot", _("Show this plot beside the slice views."), self._plot
        )
        self.export_button = button(
            _("Export report and tables…"),
            "exportReport",
            _("Write an HTML report, and every table as CSV into a folder beside it."),
            self._ask_where,
        )
        key = " ".join(f'<b style="color: rgb{k.colour}">■</b> {k.name.lower()}' for k in KINDS)
        hint = qt.QLabel(_("Click a row to see it in the slices:") + f"<br>{key}")
        hint.wordWrap = True

        form = section(layout, _("Results"), _("The tables and plots of the last evaluation."))
        self.box = form.parentWidget()
        form.addRow(_("Table:"), row(self.table_choice, self.wide_button))
        form.addRow(self.table)
        form.addRow(hint)
        form.addRow(_("Plot:"), row(self.chart_choice, self.plot_button))
        form.addRow(self.export_button)
        self._watch(self.table)
        slicer.app.layoutManager().layoutChanged.connect(self._watch_layout)
        self.box.visible = False

    def show_results(self, evaluation: Evaluation, tables: Tables, *, in_scene: bool) -> None:
        self.clear()
        self._shown = evaluation, in_scene
        self.nodes = ResultNodes(slicer.mrmlScene, evaluation, tables)
        self.table_choice.addItems(list(self.nodes.tables))
        self.chart_choice.addItems(list(self.nodes.charts))
        self._watch_layout()
        self.box.visible = True

    def clear(self) -> None:
        self.view.clear()
        self.table.setMRMLTableNode(None)
        if self.nodes:
            self.nodes.remove()
        self.nodes = self._shown = None
        self.table_choice.clear()
        self.chart_choice.clear()
        self.box.visible = False

    def leave(self) -> None:
        self.view.clear()
        self._unselect()

    def cleanup(self) -> None:
        self.view.clear()
        if layouts := slicer.app.layoutManager():
            layouts.layoutChanged.disconnect(self._watch_layout)
            for table, handler in self._watched:
                table.disconnect("selectionChanged()", handler)

    def export(self, report: Path) -> None:
        if self._shown is None:
            return
        evaluation = self._shown[0]
        folder = report.with_name(f"{report.stem}-tables")
        with self._message.reporting():
            ensure_installed(REQUIREMENTS, _("The report needs"), confirm)
            kept: list[str] = []
            write_outputs(evaluation, tables=folder, report=report, say=kept.append)
            wrote = _("Wrote {report} and the folder {folder}.")
            self._message.say(" ".join([wrote.format(report=report, folder=folder.name), *kept]))

    def _ask_where(self) -> None:
        if report := ask_for_file("evaluation", ".html", _("Report")):
            self.export(report)

    def _show_table(self) -> None:
        self.table.clearSelection()
        self.table.setMRMLTableNode(None)
        if self.nodes and (node := self._chosen(self.nodes.tables, self.table_choice)):
            self.table.setMRMLTableNode(node)
            # The panel is narrow, and a scene has just the one case.
            main = _MAIN_COLUMNS[1:] if self._shown and self._shown[1] else _MAIN_COLUMNS
            for column in range(node.GetNumberOfColumns()):
                is_minor = node is self.nodes.metrics and node.GetColumnName(column) not in main
                self.table.setColumnHidden(column, is_minor)
            self.table.resizeColumnsToContents()

    def _widen(self) -> None:
        if node := self.table.mrmlTableNode():
            layouts, logic = slicer.app.layoutManager(), slicer.app.applicationLogic()
            layouts.setLayout(slicer.modules.tables.logic().GetLayoutWithTable(layouts.layout))
            logic.GetSelectionNode().SetActiveTableID(node.GetID())
            logic.PropagateTableSelection()

    def _plot(self) -> None:
        if self.nodes and (chart := self._chosen(self.nodes.charts, self.chart_choice)):
            slicer.modules.plots.logic().ShowChartInLayout(chart)

    def _chosen(
        self, nodes: dict[str, slicer.vtkMRMLNode], choice: qt.QComboBox
    ) -> slicer.vtkMRMLNode | None:
        node = nodes.get(choice.currentText)
        if node and not node.GetScene():
            self._message.say(_("That result was deleted. Click Evaluate again."), warning=True)
            return None
        return node

    def _watch_layout(self, *layout: int) -> None:
        layouts = slicer.app.layoutManager()
        for index in range(layouts.tableViewCount):
            self._watch(layouts.tableWidget(index).tableView())

    def _watch(self, table: qt.QWidget) -> None:
        if all(table != known for known, _handler in self._watched):
            self._watched.append((table, partial(self._show_row, table)))
            table.connect("selectionChanged()", self._watched[-1][1])

    def _unselect(self, but: qt.QWidget | None = None) -> None:
        """Clear the selections, as a row that stays selected would not answer another click."""
        for table, _handler in self._watched:
            if table != but:
                table.clearSelection()

    def _show_row(self, table: qt.QWidget) -> None:
        rows = {index.row() for index in table.selectionModel().selectedIndexes}
        if not (self.nodes and self._shown and len(rows) == 1):
            return
        if table.mrmlTableNode() is not self.nodes.metrics:
            return
        self._unselect(but=table)
        evaluation, in_scene = self._shown
        chosen = self.nodes.metric_rows[min(rows)]
        name, method, key = (str(chosen[column]) for column in ("case", "method", "structure"))
        case = evaluation.study.cases[name]
        structure = next(each for each in STRUCTURES if each.key == key)
        self.view.clear()
        with self._message.reporting(keep=True), slicer.util.WaitCursor():
            masks = case.reference(), case.predictions[method]()
            found = find_disagreement(*masks, structure, consensus=evaluation.consensus)
            title = f"Disagreement: {name}, {method}, {structure.abbreviation}"
            self.view.show(found, title, in_scene=in_scene)


def _choice(name: str, tip: str) -> qt.QComboBox:
    choice = describe(qt.QComboBox(), name, tip)
    choice.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
    choice.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Fixed)
    return choice
