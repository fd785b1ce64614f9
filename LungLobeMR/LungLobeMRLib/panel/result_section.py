"""Reading a result: its summary and warnings, and a tab for each way to look at it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.reporting import describe_quality, summarise
from lobemr.results.opacities import Kind, Opacity
from LungLobeMRLib.logic.analysing import has_new_lung_mask
from LungLobeMRLib.logic.exam_nodes import stack_of
from LungLobeMRLib.logic.exam_state import ExamState, link_last_visit
from LungLobeMRLib.logic.node_analysis import decide
from LungLobeMRLib.logic.opening import open_result
from LungLobeMRLib.panel import aiming, dialogs, view_contents
from LungLobeMRLib.panel.controls import Message, column, describe
from LungLobeMRLib.panel.lobes_tab import LobesTab
from LungLobeMRLib.panel.scans_tab import ScansTab
from LungLobeMRLib.panel.slices_tab import SlicesTab
from LungLobeMRLib.panel.visit_tab import VisitTab

_TABS = {
    view_contents.LOBES: (_("Lobes"), _("The lobes in three planes and in 3D.")),
    view_contents.MAPS: (_("Maps"), _("Ventilation, perfusion and their defects.")),
    view_contents.SLICES: (_("Slices"), _("Each slice's quality, breathing curve and cine.")),
    view_contents.LAST_VISIT: (
        _("Last visit"),
        _("Both visits side by side, and each lobe's change."),
    ),
    view_contents.OTHER_SCANS: (
        _("Other scans"),
        _("Xenon, any other map, or a second inflation."),
    ),
}


class ResultSection:
    """`set_mode` is given a tab that was clicked, and `changed` hears of a reader's decision."""

    def __init__(
        self,
        message: Message,
        scans: ScansTab,
        set_mode: Callable[[str], None],
        play: Callable[[bool], None],
        changed: Callable[[], None],
    ) -> None:
        self._message, self._changed, self._state = message, changed, ExamState()
        self._summary, self._flags = Message("summary"), Message("flags")
        # On a laptop, the table has to fit below them.
        for label in (self._summary.label, self._flags.label):
            font = label.font
            font.setPointSizeF(0.88 * qt.QFontInfo(font).pointSizeF())
            label.font = font
        self._tabs = describe(qt.QTabBar(), "modes", _("Each tab changes the views too."))
        self._tabs.expanding, self._tabs.usesScrollButtons = True, False
        self._tabs.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        for text, tip in _TABS.values():
            self._tabs.setTabToolTip(self._tabs.addTab(text), tip)
        self._tabs.connect(
            "tabBarClicked(int)", lambda n: set_mode([*_TABS][n]) if n >= 0 else None
        )
        self.lobes = LobesTab(self._call_opacity, self._look_at)
        self._slices = SlicesTab(self._go_to_slice, self._toggle_slice, play)
        self._visit = VisitTab(self._open_last_visit)
        self._pages = {
            self.lobes.widget: (view_contents.LOBES, view_contents.MAPS),
            self._slices.widget: (view_contents.SLICES,),
            self._visit.widget: (view_contents.LAST_VISIT,),
            scans.widget: (view_contents.OTHER_SCANS,),
        }
        self.widget = column(self._summary.label, self._flags.label, self._tabs, *self._pages)

    def update(
        self, state: ExamState, look: view_contents.Look, *, in_study: bool, idle: bool
    ) -> None:
        self._state, analysis = state, state.analysis
        self.widget.visible, self._tabs.visible = state.node is not None, analysis is not None
        sentences, warnings = [], [state.problem]
        if analysis:
            lobes = analysis.segmentation
            sentences = [describe_quality(analysis), *summarise(analysis, state.context)]
            if lobes.reviewed and lobes.reader:
                sentences.append(_("Reviewed by {reader}.").format(reader=lobes.reader))
            warnings = [analysis.no_maps, *(flag.message for flag in analysis.flags)]
            if analysis.maps and has_new_lung_mask(analysis):
                warnings.append(_("Any lung that was added has no maps yet, and is not counted."))
        if state.node and stack_of(state.node) is None:
            warnings.insert(0, _("These lobes lie on no image that is open. Open their exam."))
        self._summary.say(" ".join(filter(None, sentences)))
        self._flags.say("\n".join(f"• {each}" for each in warnings if each), warning=True)
        self.lobes.update(analysis, idle=idle)
        self._slices.update(analysis, playing=look.cine, idle=idle)
        self._visit.update(state, in_study=in_study)
        for number, mode in enumerate(_TABS):
            self._tabs.setTabEnabled(number, view_contents.choose_mode(state, mode) == mode)
        self._tabs.currentIndex = [*_TABS].index(look.mode)
        for page, modes in self._pages.items():
            page.visible = analysis is not None and look.mode in modes
        self.follow_view()

    def follow_view(self) -> None:
        """Mark the row of the slice that is in view."""
        analysis, stack = self._state.analysis, self._state.node and stack_of(self._state.node)
        number = None
        if analysis and stack:
            plane = aiming.find_place(stack, view_contents.find_slice_axis(analysis.image.grid))
            number = None if plane is None else view_contents.list_slice_numbers(analysis)[plane]
        self._slices.follow(number)

    def _go_to_slice(self, number: int) -> None:
        assert self._state.analysis
        planes = np.flatnonzero(
            np.equal(view_contents.list_slice_numbers(self._state.analysis), number)
        )
        self._go_to_middle_of(planes)

    def _look_at(self, opacity: Opacity) -> None:
        assert self._state.analysis
        self._go_to_middle_of(
            opacity.at[view_contents.find_slice_axis(self._state.analysis.image.grid)]
        )

    def _go_to_middle_of(self, planes: np.ndarray) -> None:
        if self._state.analysis and planes.size and (stack := stack_of(self._state.node)):
            axis = view_contents.find_slice_axis(self._state.analysis.image.grid)
            aiming.go_to_plane(stack, axis, int(np.median(planes)))
        self.follow_view()

    def _toggle_slice(self, number: int) -> None:
        def toggle(now: Analysis) -> Analysis:
            skipped = tuple(sorted({*now.skip_slices} ^ {number}))
            return replace(now, review=replace(now.review, skip_slices=skipped))

        self._decide(toggle)

    def _call_opacity(self, number: int, kind: Kind) -> None:
        self._decide(lambda a: replace(a, segmentation=a.segmentation.with_opacity(number, kind)))

    def _decide(self, change: Callable[[Analysis], Analysis]) -> None:
        with self._message.reporting():
            decide(self._state.node, change)
        self._changed()

    def _open_last_visit(self) -> None:
        with self._message.reporting():
            if folder := dialogs.ask_for_folder(_("Open the result of the last visit")):
                earlier = open_result(slicer.mrmlScene, folder)
                earlier.SetDisplayVisibility(False)
                link_last_visit(self._state.node, earlier)
        self._changed()
