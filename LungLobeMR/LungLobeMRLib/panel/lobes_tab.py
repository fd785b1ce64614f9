"""The table by lobe, and what the model called consolidation or effusion."""

from collections.abc import Callable
from functools import partial

import qt
from slicer.i18n import tr as _

from lobemr.analysis.analysis import Analysis
from lobemr.anatomy.structures import LUNGS, WHOLE_LUNG
from lobemr.results.opacities import Kind, Opacity
from lobemr.storage.json_format import Record
from LungLobeMRLib.panel.controls import button, column, describe, row
from LungLobeMRLib.panel.value_table import Column, ValueTable

_COLUMNS = [
    Column("lobe", _("Lobe"), ""),
    Column("volume_ml", _("ml"), ".0f", _("Volume, counting the gaps between slices.")),
    Column("share_percent", _("Share %"), ".1f", _("Of the whole lung's volume.")),
    Column(
        "confidence",
        _("Confidence"),
        ".2f",
        _("The overlap with the true lobe (Dice) that the models expect. An edit takes it away."),
    ),
    Column("ventilation", _("Vent."), ".2f", _("Median fractional ventilation, in ml/ml.")),
    Column("perfusion", _("Perf."), ".1f", _("Median perfusion, in percent of the lung's signal.")),
    Column("vdp_percent", _("VDP %"), ".1f", _("The share with a ventilation defect.")),
    Column("qdp_percent", _("QDP %"), ".1f", _("The share with a perfusion defect.")),
]
_KINDS: dict[Kind, tuple[str, str]] = {
    "consolidation": (_("Consolidation"), _("It is lung, and joins its lobes.")),
    "effusion": (_("Effusion"), _("It is pleural effusion, and leaves the lobes.")),
    "dismissed": (_("Dismiss"), _("It is neither. Its warning goes.")),
}


class LobesTab:
    """`call` is given an opacity and its new kind, and `look_at` one that was clicked."""

    def __init__(
        self, call: Callable[[int, Kind], None], look_at: Callable[[Opacity], None]
    ) -> None:
        self._call, self._look_at = call, look_at
        self._table = ValueTable("volumes", _("This table follows your edits."))
        self.uncertainty = describe(
            qt.QCheckBox(_("Show where the fissures are uncertain")),
            "showDoubt",
            _("A wide red band is a fissure that was guessed. It does not follow your edits."),
        )
        self._opacities = column()
        self._listed: tuple[Opacity, ...] = ()
        self._rows: list[dict[str, qt.QWidget]] = []
        self.widget = column(self._opacities, self._table.widget, self.uncertainty)

    def update(self, analysis: Analysis | None, *, idle: bool) -> None:
        has_maps = bool(analysis and analysis.maps)
        columns = [each for each in _COLUMNS if not (has_maps and each.key == "share_percent")]
        self._table.show(columns, _tabulate(analysis) if analysis else [])
        self.uncertainty.visible = bool(analysis and analysis.segmentation.doubt)
        self._listed = analysis.segmentation.listed_opacities if analysis else ()
        self._opacities.visible, self._opacities.enabled = bool(self._listed), idle
        while len(self._rows) < len(self._listed):
            self._add_row(len(self._rows))
        for place, controls in enumerate(self._rows):
            controls["row"].visible = place < len(self._listed)
        for opacity, controls in zip(self._listed, self._rows, strict=False):
            controls["name"].text = opacity.describe()
            for kind in _KINDS:
                controls[kind].visible = kind != opacity.kind

    def _add_row(self, place: int) -> None:
        def call(kind: Kind) -> None:
            self._call(self._listed[place].number, kind)

        name = button(
            "", f"opacity{place}", _("Go to its slice."), lambda: self._look_at(self._listed[place])
        )
        name.flat, name.styleSheet = True, "text-align: left"
        name.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        controls = {"name": name}
        for kind, (text, tip) in _KINDS.items():
            controls[kind] = button(text, f"{kind}{place}", tip, partial(call, kind))
        controls["row"] = row(*controls.values(), stretch=(1,))
        self._opacities.layout().addWidget(controls["row"])
        self._rows.append(controls)


def _tabulate(analysis: Analysis) -> list[Record]:
    """Make a row for each lobe, each lung and both."""
    lobes, measured = analysis.segmentation, analysis.numbers.by_lobe
    anatomy, volumes = lobes.anatomy, {each.structure: each.ml for each in lobes.volumes}
    total, sides = sum(volumes.values()), LUNGS if anatomy.has_lobes else ()
    for lung in sides:
        volumes[lung] = sum(volumes.get(lobe, 0) for lobe in anatomy.lobes_of(lung))
    volumes[WHOLE_LUNG] = total
    rows = []
    for part in dict.fromkeys((*anatomy.expected, *sides, WHOLE_LUNG)):
        entry = measured.get(part.key, {}) if analysis.maps else {}
        entry = entry | {"lobe": part.key, "is_drawn": part in anatomy.structures}
        entry.pop("confidence", None)
        if anatomy.is_absent(part):
            entry["volume_ml"] = _("absent")
        else:
            entry |= {"volume_ml": volumes[part], "share_percent": 100 * volumes[part] / total}
        if part.key in lobes.standing_confidence:
            entry["confidence"] = lobes.standing_confidence[part.key]
        rows.append(entry)
    return rows
