"""Statistics in each lobe of a map that was made elsewhere, such as xenon or T1."""

import math
from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from lobemr.functional.defects import DefectRule
from LungLobeMRLib.bridge.table_nodes import read_table
from LungLobeMRLib.logic.map_numbers import numbers_table, quantify_map, save_numbers, settings_of
from LungLobeMRLib.logic.node_results import PROBLEM
from LungLobeMRLib.logic.opening import open_map, reread_map
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel.controls import Message, button, describe, reveal, row, section, selector
from LungLobeMRLib.panel.dialogs import ask_for_file, ask_for_image
from LungLobeMRLib.panel.value_table import Column, ValueTable


class NumbersSection:
    """`computed` is called once a map has been measured."""

    def __init__(
        self,
        layout: qt.QLayout,
        settings: Callable[[], LungLobeMRParameterNode],
        computed: Callable[[], None],
    ) -> None:
        self._settings, self._computed = settings, computed
        tip = _("Measure a map that was made elsewhere, such as xenon or T1, in each lobe.")
        form = section(layout, _("Numbers by lobe"), tip, folded=True)
        self._box = form.parentWidget()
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
        rule = describe(
            qt.QComboBox(), "defectRule", _("The level that a defect is measured against.")
        )
        threshold = describe(
            qt.QDoubleSpinBox(),
            "defectThreshold",
            _("In percent of the rule's level, or for the absolute rule in the map's own unit."),
        )
        reference = describe(
            qt.QComboBox(),
            "defectReference",
            _("Take the level from the whole lung, or from the lung in each slice of the map."),
        )
        # Only on a person's choice: a loaded scene keeps its own threshold.
        for choice in (rule, direction):
            choice.connect("activated(int)", lambda _index: self._follow_rule())
        self._rule = row(rule, direction, threshold, reference, stretch=(1, 1, 1, 1))
        # Else it would widen the panel by half.
        self._rule.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self.compute = button(
            _("Compute"), "compute", _("Mean, median and spread in each lobe."), self._compute
        )
        self.save = button(_("Save CSV…"), "saveNumbers", _("Save this table."), self._save)
        load = button(_("Open…"), "openMap", _("Open a map of this exam from a file."), self._open)
        self.table = ValueTable("numbers", _("This table follows your edits."))
        self.message, self._words = Message("numbersMessage"), Message("numbersRule")
        form.addRow(_("Map:"), row(self.map, load, stretch=(1,)))
        form.addRow(_("Name:"), row(self.label, self.defects))
        for widget in (
            self._rule,
            row(self.compute, self.save),
            self.message.label,
            self.table.widget,
            self._words.label,
        ):
            form.addRow(widget)
        controls = (self.map, self.label, self.defects, rule, direction, threshold, reference)
        self.bound = {control.objectName: control for control in controls}

    def take_up(self) -> None:
        """Show the name of the chosen result's map."""
        self.message.say("")
        if table := self._table():
            self._settings().mapLabel = settings_of(table)[0]

    def update(self) -> None:
        settings, table = self._settings(), self._table()
        self._box.visible = settings.result is not None
        self._rule.enabled = settings.countDefects
        self.compute.enabled = bool(settings.result and settings.mapVolume)
        self.save.enabled = table is not None
        rows = read_table(table)
        # The same decimals in every row, and three digits in the largest.
        largest = max(
            (
                abs(each["mean"])
                for each in rows
                if isinstance(each.get("mean"), float) and math.isfinite(each["mean"])
            ),
            default=1,
        )
        style = f".{max(2 - math.floor(math.log10(largest or 1)), 0)}f"
        columns = [
            Column("lobe", "", ""),
            Column("mean", _("Mean"), style),
            Column("median", _("Median"), style),
            Column("sd", _("SD"), style),
            Column("defect_percent", _("Defect %"), ".1f"),
            Column(
                "covered_percent", _("Covered %"), ".0f", _("The share that the map has values in.")
            ),
        ]
        self.table.show(columns, rows)
        rule = table and settings_of(table)[1]
        problem = rows[0].get(PROBLEM) if rows else None
        self._words.say(problem or (rule.describe() if rule else ""), warning=bool(problem))

    def _follow_rule(self) -> None:
        """Offer the chosen rule's own threshold and reference."""
        settings = self._settings()
        if settings.defectRule != "absolute":
            own = DefectRule.named(settings.defectRule, (), settings.defectDirection)
            settings.defectThreshold, settings.defectReference = (
                own.threshold_percent or 0,
                own.reference,
            )

    def _table(self) -> slicer.vtkMRMLTableNode | None:
        return numbers_table(self._settings().result, self._settings().mapVolume)

    def _open(self) -> None:
        with self.message.reporting():
            if path := ask_for_image(_("Open a map of this exam")):
                self._settings().mapVolume = open_map(slicer.mrmlScene, path)

    def _compute(self) -> None:
        chosen, rule = self._settings(), None
        with self.message.reporting():
            if chosen.countDefects:
                rule = DefectRule.named(
                    chosen.defectRule,
                    [chosen.defectThreshold],
                    chosen.defectDirection,
                    chosen.defectReference,
                )
            chosen.mapVolume = reread_map(chosen.mapVolume)
            quantify_map(chosen.result, chosen.mapVolume, chosen.mapLabel, rule)
            self._computed()
        self.update()
        reveal(self._box)

    def _save(self) -> None:
        with self.message.reporting():
            if path := ask_for_file("numbers-by-lobe", ".csv", _("Table")):
                save_numbers(self._settings().result, self._table(), path)
                self.message.say(_("Saved {name}.").format(name=path.name))
