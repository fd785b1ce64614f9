"""The controls of the Fissure effect, and the settings of the Segment Editor that they show."""

from functools import partial
from typing import Any

import qt
import slicer

from lobemr.fissures.kinds import FISSURES, LEFT_OBLIQUE, Fissure
from LungLobeMRLib.panel.controls import Message, button, describe, row, selector

# The name of the module that opened the editor.
OPENED_BY = "OpenedBy"
_FISSURE_TIPS = {
    "left-oblique": "Between the left upper and lower lobes.",
    "right-oblique": "Between the right lower lobe and the two lobes in front of it.",
    "horizontal": "Between the right upper and middle lobes. It ends at the oblique fissure.",
}


class FissureOptions:
    """`FissureTool` connects the controls that act on the segmentation or the views."""

    def __init__(self, effect: Any) -> None:
        self._effect = effect
        self.fissure_buttons = {}
        for key, fissure in FISSURES.items():
            name = fissure.name.removesuffix(" fissure").capitalize()
            self.fissure_buttons[key] = describe(qt.QRadioButton(name), key, _FISSURE_TIPS[key])
            self.fissure_buttons[key].connect(
                "clicked()", partial(effect.setParameter, "Fissure", key)
            )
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
            "Show a maximum-intensity slab through the chosen fissure's lung in the yellow view. "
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
            "Lung that was painted on to the outline, or into the selected segment if that is no "
            "lobe, goes to the lobe on whose side of the fissures it lies.",
        )
        self.back = button("", "back", "Go back to where you came from. Edits stay.", self._go_back)
        self.message = Message("fissureMessage")

        self.frame = qt.QWidget()
        form = qt.QFormLayout(self.frame)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow(row(*self.fissure_buttons.values()))
        form.addRow(self.message.label)
        form.addRow(self.one_slice)
        form.addRow(self.slab, self.slab_volume)
        form.addRow(row(self.hand_over, self.back))

    @property
    def fissure(self) -> Fissure:
        return FISSURES.get(self._effect.parameter("Fissure"), LEFT_OBLIQUE)

    @property
    def is_one_slice(self) -> bool:
        return bool(self._effect.integerParameter("OneSlice"))

    def set_defaults(self) -> None:
        self._effect.setParameterDefault("Fissure", LEFT_OBLIQUE.key)
        self._effect.setParameterDefault("OneSlice", 0)
        self._effect.setParameterDefault(OPENED_BY, "none")

    def update(self) -> None:
        self.fissure_buttons[self.fissure.key].checked = True
        self.one_slice.checked = self.is_one_slice
        modules, name = slicer.app.moduleManager(), self._effect.parameter(OPENED_BY)
        opener = modules.module(name) if name in modules.modulesNames() else None
        self.back.visible = opener is not None
        self.back.text = f"Back to {opener.title}" if opener else ""

    def _go_back(self) -> None:
        slicer.util.selectModule(self._effect.parameter(OPENED_BY))
