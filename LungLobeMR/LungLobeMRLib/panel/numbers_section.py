"""Statistics of a ventilation, perfusion or relaxation map in each lobe."""

from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from lobemr.functional.defects import DEFAULT_THRESHOLDS, DefectRule
from LungLobeMRLib.logic.map_numbers import numbers_table, quantify_map, save_numbers
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel.controls import (
    Message,
    button,
    describe,
    row,
    section,
    selector,
    show_table,
    table_view,
)
from LungLobeMRLib.panel.dialogs import ask_for_file

# So that the defect percentage is in view. The table node and the CSV have all columns.
_NO_ROOM_FOR = ("map", "q1", "q3", "iqr")


class NumbersSection:
    def __init__(self, layout: qt.QLayout, settings: Callable[[], LungLobeMRParameterNode]) -> None:
        self._settings = settings
        form = section(layout, _("Numbers by lobe"), _("Measure a map in each lobe."), folded=True)
        self.map = selector(
            "mapVolume",
            _("A ventilation, perfusion or relaxation map of this exam, on any grid."),
            "vtkMRMLScalarVolumeNode",
            none=_("Choose a map"),
        )
        self.label = describe(qt.QLineEdit(), "mapLabel", _("What the table calls this map."))
        self.label.placeholderText = _("Optional, such as: perfusion")
        self.defects = describe(
            qt.QCheckBox(_("Count defects")),
            "countDefects",
            _("Also give the share of each lobe that is beyond a threshold."),
        )
        direction = describe(
            qt.QComboBox(), "defectDirection", _("The side of the threshold that is a defect.")
        )
        threshold = describe(
            qt.QDoubleSpinBox(),
            "defectThreshold",
            _("In percent of the median: by default 75 for below, and 125 for above."),
        )
        threshold.suffix, threshold.decimals = " %", 1
        # Only on a person's choice: a loaded scene keeps its own threshold.
        direction.connect("activated(int)", lambda _index: self._follow_direction())
        reference = describe(
            qt.QComboBox(),
            "defectReference",
            _("The median of the whole lung, or of the lung in each slice of the map."),
        )
        self._rule = row(direction, threshold, qt.QLabel(_("of the median of the")), reference)
        self.compute = button(
            _("Compute"), "compute", _("Mean, median and spread in each lobe."), self._compute
        )
        self.save = button(_("Save CSV…"), "saveNumbers", _("Save this table."), self._save)
        self.table = table_view("numbers", _("This table follows your edits."))
        self.message = Message("numbersMessage")
        form.addRow(_("Map:"), self.map)
        form.addRow(_("Name in table:"), self.label)
        for widget in (self.defects, self._rule, row(self.compute, self.save), self.table):
            form.addRow(widget)
        form.addRow(self.message.label)
        controls = (self.map, self.label, self.defects, direction, threshold, reference)
        self.bound = {control.objectName: control for control in controls}

    def update(self) -> None:
        settings = self._settings()
        self._rule.enabled = settings.countDefects
        self.compute.enabled = bool(settings.result and settings.mapVolume)
        self.save.enabled = self._table() is not None
        show_table(self.table, self._table(), _NO_ROOM_FOR)

    def _follow_direction(self) -> None:
        settings = self._settings()
        if settings.defectThreshold in DEFAULT_THRESHOLDS.values():
            settings.defectThreshold = DEFAULT_THRESHOLDS[settings.defectDirection]

    def _table(self) -> slicer.vtkMRMLTableNode | None:
        node, map_node = self._settings().result, self._settings().mapVolume
        return numbers_table(node, map_node) if node and map_node else None

    def _compute(self) -> None:
        chosen = self._settings()
        with self.message.reporting():
            rule = DefectRule(
                chosen.defectThreshold, chosen.defectDirection, chosen.defectReference
            )
            defects = rule if chosen.countDefects else None
            quantify_map(chosen.result, chosen.mapVolume, chosen.mapLabel, defects)
        self.update()

    def _save(self) -> None:
        with self.message.reporting():
            if path := ask_for_file("numbers-by-lobe", ".csv", _("Table")):
                save_numbers(self._settings().result, self._table(), path)
                self.message.say(_("Saved {name}.").format(name=path.name))
