"""The pseudo-MR on show, its sliders, and saving its variants."""

from collections.abc import Callable

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from lobemr.segmentation.masked_pictures import CHILD_LUNG_AREA_CM2
from lobemr.synthesis.ct.synthesiser import AnyVariant, RandomVariant
from lobemr.synthesis.pusterla.preparation import LUNG_AREA_RANGE_CM2
from lobemr.synthesis.pusterla.variants import THICKNESSES_MM, VARIANTS, Variant
from LungLobeMRLib.panel.controls import button, delay, describe, row, section
from LungLobeMRLib.panel.dialogs import ask_for_folder
from LungLobeMRLib.panel.job_progress import JobProgress
from PseudoMRSynthLib import slow_steps
from PseudoMRSynthLib.panel.ct_views import SideBySide
from PseudoMRSynthLib.preview import Preview
from PseudoMRSynthLib.scene_chest import Chest
from PseudoMRSynthLib.synth_logic import PseudoMRSynthParameterNode


class PicturesSection:
    def __init__(
        self,
        layout: qt.QLayout,
        settings: Callable[[], PseudoMRSynthParameterNode],
        chest: Callable[[], Chest | None],
    ) -> None:
        self._settings, self._chest = settings, chest
        self.preview: Preview | None = None
        self._views, self._entered = SideBySide(), False
        form = section(layout, _("Pseudo-MR"), _("What a network will learn from."))
        thickness = _slider(
            "thickness",
            _("The slice profile's full width at half maximum. The paper uses 12, 18 and 24 mm."),
            step=1,
            decimals=0,
            unit="mm",
        )
        self._sigma = _slider(
            "sigma",
            _("σ of the 5 × 5 Gaussian. The paper uses 0.75, 1 and 1.25 pixels."),
            step=0.25,
            decimals=2,
            unit="px",
        )
        self._random = describe(
            qt.QCheckBox(_("Unmasked and random")),
            "randomContrast",
            _("The synthesis behind the shipped models, in place of Pusterla's masked lungs."),
        )
        self._seed = describe(qt.QSpinBox(), "seed", _("Each number is another contrast."))
        self.area = describe(
            qt.QDoubleSpinBox(),
            "lungArea",
            _("The mean coronal lung area of your patients, which every CT is scaled to."),
        )
        self.area.setRange(*LUNG_AREA_RANGE_CM2)
        self.area.decimals, self.area.suffix, self.area.value = 0, " cm²", CHILD_LUNG_AREA_CM2
        self.area.singleStep, self.area.keyboardTracking = 10, False
        self.area.connect("valueChanged(double)", lambda _area: self.preview and self.prepare())
        self._show = button(
            _("Show pseudo-MR"),
            "showPseudoMr",
            _("Show it beside the CT. It then follows the sliders."),
            self.prepare,
        )
        self._show.styleSheet = "QPushButton { font-weight: bold; padding: 8px }"
        self._save = button(
            _("Save variants…"),
            "saveVariants",
            _(
                "Write the paper's nine variants, or this random contrast at its three "
                "thicknesses, and the one on show, each with a slice every 2 mm."
            ),
            self._save_variants,
        )
        self._save.styleSheet = "QPushButton { padding: 8px }"
        form.addRow(_("Thickness:"), thickness)
        form.addRow(_("Blur:"), self._sigma)
        form.addRow(_("Contrast:"), row(self._random, self._seed))
        form.addRow(_("Lung area:"), self.area)
        form.addRow(row(self._show, self._save))
        self.activity = JobProgress(form, "preview", self.update)
        self.saving = JobProgress(form, "saving", self.update)
        self.bound = {
            "thickness": thickness,
            "sigma": self._sigma,
            "randomContrast": self._random,
            "seed": self._seed,
        }
        # A slider that is dragged sends values faster than they can be drawn.
        self._soon = delay(60, self._follow)

    def update(self) -> None:
        self._show.enabled = self._chest() is not None and self.activity.job is None
        self._save.enabled = self.preview is not None and not (self.activity.job or self.saving.job)
        self._seed.enabled = self._random.checked
        self._sigma.enabled = not self._random.checked

    def follow_soon(self) -> None:
        if self.preview and self.preview.variant != self._variant():
            self._soon.start()

    def enter(self) -> None:
        self._entered = True
        self._follow()

    def exit(self) -> None:
        self._entered = False
        self._views.close()

    def prepare(self) -> None:
        if chest := self._chest():
            self.activity.start(
                lambda: slow_steps.start_previewing(chest, self.area.value), self._take_up
            )

    def forget(self) -> None:
        """Remove the pseudo-MR, which must not stay on show beside another CT."""
        self.activity.cancel()
        self.activity.message.say("")
        self._views.close()
        preview, self.preview = self.preview, None
        if preview:
            # The scene may be in the middle of removing another node.
            qt.QTimer.singleShot(0, lambda: preview.remove())
        self.update()

    def _variant(self) -> AnyVariant:
        settings = self._settings()
        if settings.randomContrast:
            return RandomVariant(settings.thickness, settings.seed)
        return Variant(settings.thickness, settings.sigma)

    def _take_up(self, preview: Preview) -> None:
        self._views.close()
        if self.preview:
            self.preview.remove()
        self.preview = preview
        self.update()
        self._follow()

    def _follow(self) -> None:
        if not (self.preview and self._entered) or self.activity.job:
            return
        if self.preview.is_stale:
            self.forget()
            self.prepare()
            return
        with self.activity.message.reporting(), slicer.util.WaitCursor():
            self.preview.draw(self._variant())
            self._views.show(self.preview)

    def _save_variants(self) -> None:
        self._follow()
        if not (preview := self.preview):
            return
        if not (folder := ask_for_folder(_("Save variants in"))):
            return
        shown = self._variant()
        usual: list[AnyVariant] = list(VARIANTS)
        if isinstance(shown, RandomVariant):
            usual = [RandomVariant(mm, shown.seed) for mm in THICKNESSES_MM]
        variants = list(dict.fromkeys([*usual, shown]))
        self.saving.start(
            lambda: slow_steps.start_saving(preview, variants, folder), self.saving.message.say
        )


def _slider(name: str, tip: str, *, step: float, decimals: int, unit: str) -> ctk.ctkSliderWidget:
    widget = describe(ctk.ctkSliderWidget(), name, tip)
    widget.decimals, widget.singleStep, widget.pageStep = decimals, step, step
    widget.suffix = f" {unit}"
    return widget
