"""The controls of the Fissure effect."""

import qt
import slicer

from lobemr.fissures.kinds import FISSURES

_FISSURE_TIPS = {
    "left-oblique": "Between the left upper and lower lobes.",
    "right-oblique": "Between the right lower lobe and the two lobes in front of it.",
    "horizontal": "Between the right upper and middle lobes. It ends at the oblique fissure.",
}


class FissureOptions:
    """Widgets only; the effect connects them."""

    def __init__(self) -> None:
        self.frame = qt.QWidget()
        form = qt.QFormLayout(self.frame)
        form.setContentsMargins(0, 0, 0, 0)

        self.fissure_buttons = {}
        row = qt.QHBoxLayout()
        for key, fissure in FISSURES.items():
            button = qt.QRadioButton(fissure.name.removesuffix(" fissure").capitalize())
            button.toolTip = _FISSURE_TIPS[key]
            row.addWidget(button)
            self.fissure_buttons[key] = button
        form.addRow(row)

        self.one_slice = qt.QCheckBox("This slice only")
        self.one_slice.toolTip = (
            "Move the fissure on the slice you draw on, and leave its neighbours alone. A lung "
            "without lobes is still divided throughout by each fissure's first stroke."
        )
        form.addRow(self.one_slice)

        self.slab = qt.QPushButton("Sagittal slab")
        self.slab.checkable = True
        self.slab.toolTip = (
            "Show a maximum-intensity slab through the chosen fissure's lung in the yellow view. "
            "The fissure is the gap between the vessel trees."
        )
        self.slab_volume = slicer.qMRMLNodeComboBox()
        self.slab_volume.nodeTypes = ["vtkMRMLScalarVolumeNode"]
        self.slab_volume.showChildNodeTypes = False
        self.slab_volume.noneEnabled = True
        self.slab_volume.noneDisplay = "of the image shown"
        self.slab_volume.addEnabled = self.slab_volume.removeEnabled = False
        self.slab_volume.selectNodeUponCreation = False
        self.slab_volume.setMRMLScene(slicer.mrmlScene)
        self.slab_volume.toolTip = "A 3D scan of the same patient shows the vessels best."
        form.addRow(self.slab, self.slab_volume)

        self.hand_over = qt.QPushButton("Hand added lung to its lobes")
        self.hand_over.toolTip = (
            "Lung that was painted on to the outline, or into the selected segment if that is no "
            "lobe, goes to the lobe on whose side of the fissures it lies."
        )
        form.addRow(self.hand_over)

        self.message = qt.QLabel()
        self.message.wordWrap = True
        self.message.textFormat = qt.Qt.PlainText
        form.addRow(self.message)
