"""The controls of the Fissure effect, and the settings of the Segment Editor that they show."""

from collections.abc import Collection
from functools import partial
from typing import Any

import qt
import slicer

from LungLobeMRLib.panel.controls import Message, button, describe, row, selector

# The name of the module that opened the editor.
OPENED_BY = "OpenedBy"
AUTOMATIC, ADD_LUNG = "automatic", "add-lung"
# What a stroke can mean, by the value of the effect's "Fissure" setting.
_MODES = {
    AUTOMATIC: ("Nearest fissure", "A stroke moves the fissure that it lies nearest to."),
    ADD_LUNG: (
        "Add missed lung",
        "Draw around lung that the lung mask missed, on one or two of its slices.",
    ),
    "left-oblique": ("Left oblique", "Between the left lower lobe and the lung in front of it."),
    "right-oblique": ("Right oblique", "Between the right lower lobe and the lung in front of it."),
    "horizontal": ("Horizontal", "Between the upper and middle lobes, up to the oblique fissure."),
}


class FissureOptions:
    """`FissureTool` connects the controls that act on the segmentation or the views."""

    def __init__(self, effect: Any) -> None:
        self._effect = effect
        self.mode_buttons, self._group = {}, qt.QButtonGroup()
        for key, (text, tip) in _MODES.items():
            self.mode_buttons[key] = choice = describe(qt.QRadioButton(text), key, tip)
            choice.connect("clicked()", partial(effect.setParameter, "Fissure", key))
            self._group.addButton(choice)
        self.one_slice = describe(
            qt.QCheckBox("This slice only"),
            "oneSlice",
            "Move the fissure on the slice you draw on, and leave its neighbours alone. A lung "
            "without lobes is still divided throughout by each fissure's first stroke.",
        )
        self.one_slice.connect("clicked(bool)", lambda on: effect.setParameter("OneSlice", int(on)))
        self.slab = describe(
            qt.QPushButton("Sagittal slab"),
            "slab",
            "Show a maximum-intensity slab through the lung in the sagittal view. "
            "The fissure is the gap between the vessel trees.",
        )
        self.slab.checkable = True
        self.slab_volume = selector(
            "slabVolume",
            "The image of the slab. A 3D scan of the same patient shows the vessels best.",
            "vtkMRMLScalarVolumeNode",
            none="of the image shown",
        )
        self.hand_over = describe(
            qt.QPushButton("Hand added lung to its lobes"),
            "handOver",
            "Lung that was painted on to the lung mask, or into the selected segment if that is no "
            "lobe, goes to the lobe on whose side of the fissures it lies.",
        )
        self.back = button("", "back", "Go back to where you came from. Edits stay.", self._go_back)
        self.message = Message("fissureMessage")

        self.frame = qt.QWidget()
        form = qt.QFormLayout(self.frame)
        form.setContentsMargins(0, 0, 0, 0)
        choices = list(self.mode_buttons.values())
        form.addRow(row(*choices[:2], self.one_slice))
        form.addRow(row(*choices[2:]))
        form.addRow(self.message.label)
        form.addRow(row(self.back, self.hand_over))
        form.addRow(self.slab, self.slab_volume)

    @property
    def mode(self) -> str:
        """AUTOMATIC, ADD_LUNG or a fissure's key."""
        mode = self._effect.parameter("Fissure")
        return mode if mode in _MODES and self.mode_buttons[mode].enabled else AUTOMATIC

    def offer(self, fissures: Collection[str]) -> None:
        """Grey out the fissures that this person does not have."""
        for key in _MODES.keys() - {AUTOMATIC, ADD_LUNG}:
            self.mode_buttons[key].enabled = key in fissures
        self.update()

    @property
    def is_one_slice(self) -> bool:
        return bool(self._effect.integerParameter("OneSlice"))

    def set_defaults(self) -> None:
        self._effect.setParameterDefault("Fissure", AUTOMATIC)
        self._effect.setParameterDefault("OneSlice", 0)
        self._effect.setParameterDefault(OPENED_BY, "none")

    def update(self) -> None:
        self.mode_buttons[self.mode].checked = True
        self.one_slice.checked = self.is_one_slice
        modules, name = slicer.app.moduleManager(), self._effect.parameter(OPENED_BY)
        opener = modules.module(name) if name in modules.modulesNames() else None
        self.back.visible = opener is not None
        self.back.text = f"Back to {opener.title}" if opener else ""

    def _go_back(self) -> None:
        slicer.util.selectModule(self._effect.parameter(OPENED_BY))
