"""How the maps of a time series are made, and what counts as a defect."""

import re
from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from lobemr.analysis.request import Request
from lobemr.errors import InputError
from lobemr.functional.defects import RULE_NAMES, DefectRule
from lobemr.functional.exam_maps import METHOD_NAMES, Settings
from LungLobeMRLib.panel.controls import Message, button, choice, describe, section

RULE_WORDS = {
    "reference": _("The patient's own reference level"),
    "median": _("The lung's median"),
    "basel": _("Each slice's median (Basel)"),
    "preful": _("The 90th percentile (PREFUL)"),
    "xenon": _("The lung's mean (as for xenon)"),
    "absolute": _("Fixed values"),
}
_METHOD_WORDS = {
    "tracked": _("Follow each breath and beat"),
    "fourier": _("Fourier decomposition"),
    "matrix-pencil": _("Matrix pencil"),
    "dmd": _("Dynamic mode decomposition"),
    "preful": _("Phase-resolved (PREFUL)"),
}


class FunctionSection:
    """`set_rule` is given a new rule, and `compute` is called to make the maps anew."""

    def __init__(
        self,
        layout: qt.QLayout,
        set_rule: Callable[[DefectRule], None],
        compute: Callable[[], None],
    ) -> None:
        self._set_rule = set_rule
        tip = _("What counts as a defect, and how the maps are made.")
        form = section(layout, _("Ventilation and perfusion"), tip, folded=True)
        self.box = form.parentWidget()
        self._rule = choice(
            "functionRule",
            _("The level that a defect is measured against. The numbers follow at once."),
            {name: RULE_WORDS.get(name, name) for name in RULE_NAMES},
        )
        self._rule.connect("activated(int)", lambda _index: self._apply_rule(afresh=True))
        self._thresholds = describe(
            qt.QLineEdit(),
            "functionThresholds",
            _(
                "A percentage of that level. For fixed values: ventilation in ml/ml, then "
                "perfusion in percent."
            ),
        )
        self._thresholds.placeholderText = _("The rule's own")
        self._thresholds.connect("editingFinished()", self._apply_rule)
        self._words = Message("ruleMessage")
        self._method = choice(
            "functionMethod",
            _("How breath and pulse are drawn from the registered frames."),
            {name: _METHOD_WORDS.get(name, name) for name in METHOD_NAMES},
        )
        self.seconds = _optional_number(
            "frameSeconds",
            _("The time from one frame to the next."),
            2,
            _(" s"),
            _("As in the files"),
        )
        self.seconds.decimals, self.seconds.singleStep = 3, 0.01
        self._pulse = _optional_number(
            "pulse",
            _("The pulse that was recorded during the exam."),
            220,
            _(" beats a minute"),
            _("As in the images"),
        )
        self.compute = button(
            _("Compute maps"),
            "computeMaps",
            _("Compute the maps anew with these settings, inside the lungs as they are now."),
            compute,
        )
        form.addRow(_("Defect level:"), self._rule)
        form.addRow(_("Threshold:"), self._thresholds)
        form.addRow(self._words.label)
        form.addRow(_("Method:"), self._method)
        form.addRow(_("Frame time:"), self.seconds)
        form.addRow(_("Pulse:"), self._pulse)
        form.addRow(self.compute)

    def take_up(self, request: Request | None) -> None:
        """Show a result's settings. Without one, only the rule and the method stay."""
        given = (request and request.function) or Settings(self._method.currentData)
        self._method.currentIndex = self._method.findData(given.method)
        self.seconds.value, self._pulse.value = given.frame_seconds or 0, given.pulse_bpm or 0
        if rule := request and request.rule:
            self._rule.currentIndex = self._rule.findData(rule.name)
            is_own = not rule.limits and rule == DefectRule.named(rule.name)
            numbers = () if is_own else rule.limits or (rule.threshold_percent,)
            self._thresholds.text = " ".join(f"{number:g}" for number in numbers)
        self._words.say(rule.describe() if rule else "")

    def read_settings(self) -> Settings:
        seconds, pulse = self.seconds.value or None, self._pulse.value or None
        return Settings(self._method.currentData, frame_seconds=seconds, pulse_bpm=pulse)

    def read_rule(self) -> DefectRule:
        name, numbers = self._rule.currentData, parse_numbers(self._thresholds.text)
        if name == "absolute" and len(numbers) != 2:
            raise InputError(
                _(
                    "Type two thresholds: ventilation in ml/ml, then perfusion in percent, "
                    "such as 0.05 2."
                )
            )
        return DefectRule.named(name, numbers)

    def _apply_rule(self, *, afresh: bool = False) -> None:
        if afresh:
            self._thresholds.clear()
        with self._words.reporting():
            self._set_rule(rule := self.read_rule())
            self._words.say(rule.describe())


def parse_numbers(text: str) -> list[float]:
    # A comma between digits is a decimal one.
    words = re.sub(r"[,%]", " ", re.sub(r"(?<=\d),(?=\d)", ".", text)).split()
    try:
        return [float(word) for word in words]
    except ValueError:
        raise InputError(_("A threshold is a number, such as 60.")) from None


def _optional_number(name: str, tip: str, most: float, unit: str, unset: str) -> qt.QDoubleSpinBox:
    box = describe(qt.QDoubleSpinBox(), name, tip)
    box.decimals, box.maximum, box.suffix, box.specialValueText = 0, most, unit, unset
    return box
