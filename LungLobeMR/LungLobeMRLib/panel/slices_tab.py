"""Each slice's quality and breathing curve, and the buttons that act on the slice in view."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import qt
from slicer.i18n import tr as _

from lobemr.analysis.analysis import Analysis
from lobemr.functional.slice_signals import SliceSignals
from LungLobeMRLib.panel.controls import Message, button, column, describe, row
from LungLobeMRLib.panel.value_table import Column, ValueTable
from LungLobeMRLib.panel.view_contents import describe_slice

_COLUMNS = [
    Column("slice", _("Slice"), ".0f"),
    Column("quality", _("Quality"), ""),
    Column("breaths_per_minute", _("Breaths"), ".0f", _("Breaths a minute.")),
    Column("pulse_bpm", _("Pulse"), ".0f", _("Beats a minute.")),
    Column("lung_snr", _("SNR"), ".0f", _("The lung's signal over the noise.")),
    Column("vdp_percent", _("VDP %"), ".1f"),
    Column("qdp_percent", _("QDP %"), ".1f"),
]
_CURVE = 250, 56


class SlicesTab:
    """`go_to` and `toggle` are given a slice's number, and `play` whether the cine is wanted."""

    def __init__(
        self,
        go_to: Callable[[int], None],
        toggle: Callable[[int], None],
        play: Callable[[bool], None],
    ) -> None:
        self._analysis: Analysis | None = None
        self._number: int | None = None
        self._idle = True
        self._table = ValueTable("sliceQuality", _("Click a row to see that slice."))
        self._table.widget.selectionBehavior = qt.QAbstractItemView.SelectRows
        self._table.widget.selectionMode = qt.QAbstractItemView.SingleSelection
        for signal in ("cellClicked", "cellActivated"):
            self._table.widget.connect(f"{signal}(int,int)", lambda down, _across: go_to(down + 1))
        self._toggle = button(
            "",
            "leaveOut",
            _("Take the slice in view out of all numbers, or put it back."),
            lambda: toggle(self._number or 0),
        )
        self._play = button(
            _("Play cine"),
            "playCine",
            _("Play the registered frames: the lung should stand still, and change in brightness."),
            lambda: play(self._play.checked),
        )
        self._play.checkable = True
        self._curve = describe(
            qt.QLabel(), "breathingCurve", _("Up is breathing in. Red frames were not used.")
        )
        self._notes = Message("sliceNotes")
        controls = row(column(self._toggle, self._play), self._curve, stretch=(1,))
        self.widget = column(controls, self._table.widget, self._notes.label)

    def update(self, analysis: Analysis | None, *, playing: bool, idle: bool) -> None:
        rows = [
            each | {"quality": describe_slice(analysis, each["slice"])}
            for each in (analysis.slice_rows if analysis else ())
            if analysis
        ]
        self._table.show(_COLUMNS, rows)
        self._analysis, self._idle = analysis, idle
        self._play.checked, self._play.enabled = playing, idle

    def follow(self, number: int | None) -> None:
        """Take up the slice that is in view, if one is."""
        analysis, table = self._analysis, self._table.widget
        maps = analysis and analysis.computed_maps
        self._number = number = number if maps else None
        is_out = analysis is not None and number in analysis.skip_slices
        text = _("Put slice {number} back") if is_out else _("Leave out slice {number}")
        self._toggle.text = text.format(number=number or "")
        self._toggle.enabled = bool(number and self._idle)
        table.clearSelection()
        signals = None
        if maps and number:
            table.selectRow(number - 1)
            signals = maps.signals[number - 1] if maps.signals else None
        self._notes.say(maps.slices[number - 1].notes if maps and number else "")
        self._curve.setPixmap(_draw_curve(signals))


def _draw_curve(signals: SliceSignals | None) -> qt.QPixmap:
    picture, (width, height) = qt.QPixmap(*_CURVE), _CURVE
    picture.fill(qt.QColor("white"))
    painter = qt.QPainter(picture)
    painter.setRenderHint(qt.QPainter.Antialiasing)
    title = _("No breathing curve")
    if signals is not None:
        seconds, mm = signals.times - signals.times[0], np.nan_to_num(signals.breathing)
        title = _("Breathing: {mm:.0f} mm, {seconds:.0f} s")
        title = title.format(mm=np.ptp(mm), seconds=seconds[-1])
        across = np.interp(seconds, [0, seconds[-1]], [2, width - 2])
        down = np.interp(mm, [mm.min(), mm.max()], [height - 2, 16])
        points = map(qt.QPointF, across.tolist(), down.tolist())
        for (start, end), is_used in zip(pairwise(points), signals.used[1:], strict=True):
            painter.setPen(qt.QColor("#1f5fa8" if is_used else "#e03020"))
            painter.drawLine(start, end)
    painter.setPen(qt.QColor("black"))
    painter.drawText(3, 12, title)
    painter.end()
    return picture
