"""How a film's maps are made and judged, and the quality of each slice."""

import re
from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from lobemr.errors import InputError
from lobemr.functional.defects import RULE_NAMES, DefectRule
from lobemr.functional.exam_maps import METHOD_NAMES, MissingTimesError, Settings
from LungLobeMRLib.bridge.table_nodes import read_table
from LungLobeMRLib.logic import map_nodes
from LungLobeMRLib.logic.installing import REQUIREMENTS, ensure_installed
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.logic.scene_job import SceneJob
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.controls import Message, button, describe, reveal, row, section
from LungLobeMRLib.panel.job_progress import JobProgress
from LungLobeMRLib.panel.value_table import Column, ValueTable


class FunctionSection:
    """`mapped` is given each result whose maps are ready, and `changed` hears of a new rule."""

    def __init__(
        self,
        layout: qt.QLayout,
        settings: Callable[[], LungLobeMRParameterNode],
        activity: JobProgress,
        mapped: Callable[[slicer.vtkMRMLSegmentationNode], None],
        changed: Callable[[], None],
    ) -> None:
        self._settings, self._activity, self._mapped, self._changed = (
            settings,
            activity,
            mapped,
            changed,
        )
        tip = _("The defect rule, the method, and the quality of each slice.")
        form = section(layout, _("Ventilation and perfusion"), tip, folded=True)
        self._box = form.parentWidget()
        self._rule = describe(
            qt.QComboBox(),
            "functionRule",
            _("What counts as a defect. The numbers follow at once."),
        )
        self._rule.addItems(list(RULE_NAMES))
        self._rule.connect("activated(int)", lambda _index: self._apply_rule(afresh=True))
        self._thresholds = describe(
            qt.QLineEdit(),
            "functionThresholds",
            _(
                "A percentage in place of the rule's own. For the absolute rule: "
                "ventilation in ml/ml, then perfusion in percent."
            ),
        )
        self._thresholds.placeholderText = _("The rule's own threshold")
        self._thresholds.connect("editingFinished()", self._apply_rule)
        self._words = Message("ruleMessage")
        self._method = describe(
            qt.QComboBox(),
            "functionMethod",
            _("How breath and pulse are drawn from the registered frames."),
        )
        self._method.addItems(list(METHOD_NAMES))
        self._skipped = describe(
            qt.QLineEdit(),
            "skipSlices",
            _("Slices to leave out, counted from 1 as in the table below."),
        )
        self._skipped.placeholderText = _("None")
        self._seconds = _optional_number(
            "frameSeconds",
            _("The time from one frame to the next."),
            2,
            _(" s a frame"),
            _("Times as in the files"),
        )
        self._seconds.decimals, self._seconds.singleStep = 3, 0.01
        self._pulse = _optional_number(
            "pulse",
            _("The pulse that was recorded during the exam."),
            220,
            _(" beats a minute"),
            _("Pulse from the film"),
        )
        self._compute = button(
            _("Compute maps"),
            "computeMaps",
            _("Compute the maps anew with these settings, inside the lungs as they are now."),
            lambda: self.start(self._settings().result),
        )
        self._slices = ValueTable("sliceQuality", _("What was measured in each acquired slice."))
        form.addRow(_("Defects:"), row(self._rule, self._thresholds))
        form.addRow(self._words.label)
        form.addRow(_("Method:"), self._method)
        form.addRow(_("Leave out:"), self._skipped)
        form.addRow(_("Timing:"), row(self._seconds, self._pulse))
        form.addRow(self._compute)
        form.addRow(self._slices.widget)

    def take_up(self) -> None:
        """Show the settings of the chosen result. Slices and times never pass to the next exam."""
        node = self._settings().result
        given = Settings(self._method.currentText)
        if map_nodes.has_maps(node):
            given, rule = map_nodes.maps_of(node).settings, map_nodes.rule_of(node)
            self._rule.currentText = rule.name
            is_own = not rule.limits and rule == DefectRule.named(rule.name)
            numbers = () if is_own else rule.limits or (rule.threshold_percent,)
            self._thresholds.text = " ".join(f"{number:g}" for number in numbers)
        self._method.currentText = given.method
        self._skipped.text = ", ".join(map(str, given.skip_slices))
        self._seconds.value, self._pulse.value = given.frame_seconds or 0, given.pulse_bpm or 0
        self._words.say(map_nodes.rule_of(node).describe() if map_nodes.has_maps(node) else "")

    def update(self) -> None:
        node = self._settings().result
        is_film = bool(node) and map_nodes.can_be_mapped(node)
        self._box.visible = is_film or map_nodes.has_maps(node)
        self._compute.enabled = is_film and self._activity.job is None
        rows = (
            read_table(node.GetNodeReference(map_nodes.SLICES)) if map_nodes.has_maps(node) else []
        )
        columns = [
            Column("slice", _("Slice"), ".0f"),
            Column("frames_used", _("Frames"), ".0f", _("The frames that were used.")),
            Column("breaths_per_minute", _("Breaths"), ".0f", _("Breaths a minute.")),
            Column("pulse_bpm", _("Pulse"), ".0f", _("Beats a minute.")),
            Column("lung_snr", _("SNR"), ".0f", _("The lung's signal over the noise.")),
            Column("vdp_percent", _("VDP %"), ".1f"),
            Column("qdp_percent", _("QDP %"), ".1f"),
        ]
        self._slices.show(columns, rows)

    def start(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        """Compute a result's maps. The fields that belong to one exam count only for that one."""

        def begin() -> SceneJob:
            ensure_installed(REQUIREMENTS, _("The maps need"), dialogs.confirm)
            is_chosen = node is self._settings().result
            settings = self._read_fields() if is_chosen else Settings(self._method.currentText)
            return map_nodes.start_mapping(node, settings, self._read_rule())

        def done(answer: slicer.vtkMRMLSegmentationNode | MissingTimesError) -> None:
            if not isinstance(answer, MissingTimesError):
                self._mapped(node)
            elif node is self._settings().result and (seconds := dialogs.ask_for_frame_seconds()):
                self._seconds.value = seconds
                self.start(node)
            else:
                raise InputError(
                    _(
                        "No maps: the film does not say when its frames were taken. "
                        "Give the time under Ventilation and perfusion, and click Compute maps."
                    )
                )

        self._activity.start(begin, done)
        reveal(self._activity.message.label.parentWidget())

    def _read_fields(self) -> Settings:
        words = re.findall(r"[^,;\s]+", self._skipped.text)
        if not all(word.isdecimal() for word in words):
            raise InputError(_("Give the slices to leave out by their numbers, such as 1, 8."))
        return Settings(
            self._method.currentText,
            [*map(int, words)],
            self._seconds.value or None,
            self._pulse.value or None,
        )

    def _read_rule(self) -> DefectRule:
        # A comma between digits is a decimal one.
        words = (
            re.sub(r"(?<=\d),(?=\d)", ".", self._thresholds.text)
            .replace(",", " ")
            .replace("%", " ")
            .split()
        )
        name = self._rule.currentText
        if name == "absolute" and len(words) != 2:
            raise InputError(
                _(
                    "Type two thresholds: ventilation in ml/ml, then perfusion in percent, "
                    "such as 0.05 2."
                )
            )
        try:
            return DefectRule.named(name, [float(word) for word in words])
        except ValueError:
            raise InputError(_("A threshold is a number, such as 60.")) from None

    def _apply_rule(self, *, afresh: bool = False) -> None:
        if afresh:
            self._thresholds.clear()
        with self._words.reporting():
            rule, node = self._read_rule(), self._settings().result
            if map_nodes.has_maps(node) and rule != map_nodes.rule_of(node):
                map_nodes.set_rule(node, rule)
                self._changed()
            self._words.say(rule.describe())


def _optional_number(name: str, tip: str, most: float, unit: str, unset: str) -> qt.QDoubleSpinBox:
    box = describe(qt.QDoubleSpinBox(), name, tip)
    box.decimals, box.maximum, box.suffix, box.specialValueText = 0, most, unit, unset
    return box
