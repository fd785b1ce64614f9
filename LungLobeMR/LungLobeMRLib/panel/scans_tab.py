"""The other scans of a visit by lobe: xenon, any other map, and a second inflation."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.other_maps import MapRule
from lobemr.exams.dicom.identity import identify
from lobemr.functional.defects import RULE_NAMES, DefectRule
from lobemr.images.image_files import is_image_file
from lobemr.storage.json_format import Record
from LungLobeMRLib.logic.analysing import start_adding_map
from LungLobeMRLib.logic.exam_state import ExamState
from LungLobeMRLib.logic.node_analysis import revise
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.controls import Message, button, choice, column, describe, row, selector
from LungLobeMRLib.panel.function_section import RULE_WORDS, parse_numbers
from LungLobeMRLib.panel.host import Host
from LungLobeMRLib.panel.value_table import Column, ValueTable

_KINDS = {
    "xenon": _("Xenon or helium"),
    "map": _("Another map, such as T1"),
    "expiration": _("The lungs in expiration"),
}
_RULES = {"exam": _("As for this exam"), "none": _("Not counted")}


class ScansTab:
    def __init__(self, panel: Host) -> None:
        self._panel, self._name = panel, ""
        self._kind = choice("scanKind", _("What kind of scan to add. It is aligned first."), _KINDS)
        self.volume = selector(
            "mapVolume",
            _("A scan of this visit that Slicer has loaded."),
            "vtkMRMLScalarVolumeNode",
            none=_("or a loaded one"),
        )
        self.volume.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self.volume.connect("nodeActivated(vtkMRMLNode*)", self._add)
        tip = _("An image file, or any one file of a DICOM series.")
        load = button(_("File…"), "openMap", tip, self._open)
        self._with_anatomy = describe(
            qt.QCheckBox(_("Align it by the anatomical image that was taken with it")),
            "mapAnatomy",
            _("You are asked for that image next. A map of the whole chest needs it."),
        )
        self._adding = column(
            row(qt.QLabel(_("Add:")), self._kind, load, self.volume, stretch=(0, 0, 0, 1)),
            self._with_anatomy,
        )

        self._names = choice("scanName", _("The scan to show. Type here to rename it."), {})
        self._names.editable, self._names.insertPolicy = True, qt.QComboBox.NoInsert
        self._names.connect("activated(int)", lambda n: self._show(self._names.itemText(n)))
        self._names.lineEdit().connect("editingFinished()", self._rename)
        self._remove = button(
            _("Remove"),
            "removeScan",
            _("Take this scan out of the result."),
            partial(self._put, None),
        )
        self._choosing = row(qt.QLabel(_("Scan:")), self._names, self._remove, stretch=(0, 1))

        rules = _RULES | {name: RULE_WORDS.get(name, name) for name in RULE_NAMES}
        self._rule = choice("defectRule", _("The level that a defect is measured against."), rules)
        self._rule.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        sides = {"below": _("below"), "above": _("above")}
        self._side = choice(
            "defectDirection", _("The side of the threshold that is a defect."), sides
        )
        self._threshold = describe(
            qt.QLineEdit(), "defectThreshold", _("In percent of that level, or as a fixed value.")
        )
        self._threshold.maximumWidth = 50
        for each in (self._rule, self._side):
            each.connect("activated(int)", lambda _index: self._set_rule(afresh=True))
        self._threshold.connect("editingFinished()", self._set_rule)
        label = qt.QLabel(_("Defects:"))
        self._ruling = row(label, self._rule, self._side, self._threshold, stretch=(0, 1))
        self._table = ValueTable("numbers", _("This table follows your edits."))
        self._words = Message("numbersRule")
        self.widget = column(
            self._adding, self._choosing, self._table.widget, self._ruling, self._words.label
        )

    def update(self, state: ExamState, name: str, *, in_study: bool, idle: bool) -> None:
        measured = {
            each.title: each for each in (state.analysis and state.analysis.measured_maps) or ()
        }
        self._name, found = name, measured.get(name)
        # A study's scans, and its rule, are those of its list.
        self._adding.visible = self._remove.visible = self._names.lineEdit().enabled = not in_study
        self._adding.enabled = self._choosing.enabled = self._ruling.enabled = idle
        self._choosing.visible, self._ruling.visible = bool(found), bool(found) and not in_study
        self._names.clear()
        self._names.addItems([*measured])
        self._names.currentIndex = self._names.findText(name)
        rows = [each for each in found.rows if each.get("lobe")] if found else []
        self._table.show(_list_columns(rows), rows)
        if not (found and state.analysis):
            self._words.say(_("This visit has no other scans."))
            return
        self._words.say(f"{found.rule} {found.rows[-1].get('notes') or ''}".strip())
        rule = state.analysis.other_maps[name].rule
        own = rule if isinstance(rule, DefectRule) else None
        self._rule.currentIndex = self._rule.findData(own.name if own else rule or "none")
        self._side.enabled = self._threshold.enabled = own is not None
        self._side.currentIndex = self._side.findData(own.direction if own else "below")
        self._threshold.text = f"{own.threshold_percent or own.limits[0]:g}" if own else ""

    def _open(self) -> None:
        self._add(_ask_for_scan(_("Open another scan of this visit")))

    def _add(self, given: Path | slicer.vtkMRMLScalarVolumeNode | None) -> None:
        node, kind, analysis = (
            self._panel.state.node,
            self._kind.currentData,
            self._panel.state.analysis,
        )
        self.volume.setCurrentNode(None)
        if given is None or analysis is None:
            return
        # A file's or a node's name may be the patient's.
        names = (kind + f" {number}" * (number > 1) for number in range(1, 1000))
        name = next(each for each in names if each not in analysis.other_maps)
        options: Record = {"gas": kind == "xenon", "expiration": kind == "expiration"}
        if self._with_anatomy.checked and kind != "expiration":
            options["anatomy"] = _ask_for_scan(_("Open the image that was taken with it"))
            if options["anatomy"] is None:
                return
        # Other maps need not be low where the lung is ill.
        rule = {"xenon": DefectRule.named("xenon"), "map": None}.get(kind, "exam")
        begin = partial(start_adding_map, node, name, given, rule=rule, **options)
        self._panel.activity.start(begin, self._show)

    def _show(self, name: str) -> None:
        self._panel.settings().mapLabel = name
        self._panel.refresh()

    def _rename(self) -> None:
        if (name := self._names.currentText.strip()) and self._names.findText(name) < 0:
            self._put(name)

    def _set_rule(self, *, afresh: bool = False) -> None:
        name, rule = self._rule.currentData, None
        with self._words.reporting():
            if name == "exam":
                rule = name
            elif name != "none":
                numbers = [] if afresh else parse_numbers(self._threshold.text)
                numbers = numbers or [0.0] * (name == "absolute")
                rule = DefectRule.named(name, numbers, self._side.currentData)
            self._put(self._name, rule=rule)

    def _put(self, name: str | None, **changes: MapRule) -> None:
        """Replace the scan on show by one of this name, or by none."""

        def change(now: Analysis) -> Analysis:
            others = dict(now.other_maps)
            other = replace(others.pop(self._name), **changes)  # type: ignore[arg-type]
            return replace(now, other_maps=others | ({name: other} if name else {}))

        if self._name:
            revise(self._panel.state.node, change)
            self._show(name or "")


def _ask_for_scan(title: str) -> Path | None:
    path = dialogs.ask_for_image(title)
    header = identify(path) if path and not is_image_file(path) else None
    # One DICOM picture stands for the series in its folder.
    return path.parent if path and header and header.frame_count == 1 else path


def _list_columns(rows: list[Record]) -> list[Column]:
    lobe, defects = (
        Column("abbreviation", _("Lobe"), ""),
        Column("defect_percent", _("Defect %"), ".1f"),
    )
    if any(each.get("change_ml") is not None for each in rows):
        return [
            lobe,
            Column("inspiration_ml", _("Inspiration, ml"), ".0f"),
            Column("expiration_ml", _("Expiration, ml"), ".0f"),
            Column("change_percent", _("Change %"), ".0f", _("A small change is air trapping.")),
        ]
    # The same decimals in every row, and three digits in the largest.
    largest = max((abs(each["mean"]) for each in rows if each.get("mean")), default=1)
    style = f".{max(2 - math.floor(math.log10(largest)), 0)}f"
    return [
        lobe,
        *(
            Column(key, text, style)
            for key, text in {"mean": _("Mean"), "median": _("Median")}.items()
        ),
        Column("sd", _("SD"), style),
        defects,
        Column(
            "covered_percent", _("Covered %"), ".0f", _("The share that the map has values in.")
        ),
    ]
