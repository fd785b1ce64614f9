"""The "Manual reference" section of LobeEvaluation."""

import qt
import slicer
from slicer.i18n import tr as _

from LobeEvaluationLib.method_inputs import mask_selector
from LobeEvaluationLib.reference.blank_reference import (
    IS_REFERENCE,
    show_alone,
    sole_mask_of,
    start_reference,
)
from LobeEvaluationLib.reference.reference_files import (
    Destination,
    name_empty_lobes,
    read_finished_lobes,
    save_reference,
)
from lobemr.anatomy.anatomy import SITUS_CHOICES, Declared
from LungLobeMRLib.fissures.editor import open_fissure_editor
from LungLobeMRLib.logic.exam_nodes import stack_of
from LungLobeMRLib.panel.controls import (
    Message,
    PathField,
    button,
    describe,
    row,
    section,
    selector,
)
from LungLobeMRLib.panel.dialogs import confirm
from LungLobeMRLib.panel.views import shown_volume

_SEGMENTATION = "vtkMRMLSegmentationNode"
_CHANGED = "currentNodeChanged(vtkMRMLNode*)"


class ReferencePanel:
    """Choose an image and a lung mask, draw the fissures, and save under a reader's name."""

    def __init__(self, layout: qt.QLayout) -> None:
        self.image = selector(
            "referenceImage",
            _("The image to draw on."),
            "vtkMRMLScalarVolumeNode",
            none=_("Choose an image"),
        )
        self.mask = mask_selector(
            "referenceMask",
            _("The whole lung. Any lobes in it are left behind."),
        )
        self.situs = describe(
            qt.QComboBox(), "referenceSitus", _("'auto' is the mask's own, or else solitus.")
        )
        self.situs.addItems(list(SITUS_CHOICES))
        self.absent = describe(qt.QLineEdit(), "referenceAbsent", _("Lobes that were removed."))
        self.absent.placeholderText = _("None, or such as RML")
        self.start = button(
            _("Draw fissures"),
            "drawFissures",
            _("Start a new reference, and open it in the Fissure effect."),
            self._start,
        )
        self.reference = selector(
            "drawnReference",
            _("The reference to go on with or to save."),
            _SEGMENTATION,
            none=_("None drawn yet"),
        )
        self.reference.addAttribute(_SEGMENTATION, IS_REFERENCE, "true")
        self.reference.noneEnabled = False
        self.resume = button(
            _("Go on drawing"),
            "resumeDrawing",
            _("Open this reference in the Fissure effect again."),
            self._resume,
        )
        self.reader = describe(
            qt.QLineEdit(), "reader", _("Who drew it. Each reader gets a folder.")
        )
        self.case = describe(
            qt.QLineEdit(), "case", _("The file's name, by which it is paired with a prediction.")
        )
        self.case.placeholderText = _("A study number, not the patient's name")
        self.folder = PathField(
            "referenceFolder", _("References are saved as FOLDER/READER/CASE.nii.gz.")
        )
        self.save = button(
            _("Save reference"),
            "saveReference",
            _("Write the lobes, their record and the strokes."),
            self._save,
        )
        self.message = Message("referenceMessage")

        tip = _("Divide a lung mask into lobes by hand, with no model involved.")
        form = section(layout, _("Manual reference"), tip, folded=True)
        self.box = form.parentWidget()
        form.addRow(_("Image:"), self.image)
        form.addRow(_("Lung mask:"), self.mask)
        form.addRow(_("Situs:"), row(self.situs, qt.QLabel(_("Absent:")), self.absent))
        form.addRow(self.start)
        form.addRow(_("Reference:"), row(self.reference, self.resume))
        form.addRow(_("Reader:"), self.reader)
        form.addRow(_("Case:"), self.case)
        form.addRow(_("Folder:"), self.folder)
        form.addRow(self.save)
        form.addRow(self.message.label)

        # The selector also signals when its node is only renamed.
        self._named = self.reference.currentNode()
        self.reference.connect(_CHANGED, self._on_reference)
        for each in (self.image, self.mask, self.reference):
            each.connect(_CHANGED, lambda node: self._enable_buttons())
        self._enable_buttons()

    def enter(self) -> None:
        if self.image.currentNode() is None:
            self.image.setCurrentNode(shown_volume())
        if self.mask.currentNode() is None and (image := self.image.currentNode()):
            self.mask.setCurrentNode(sole_mask_of(image))
        if self.reference.currentNode():
            self.box.collapsed = False

    def fold(self) -> None:
        self.box.collapsed = True

    def cleanup(self) -> None:
        for each in (self.image, self.mask, self.reference):
            each.disconnect(_CHANGED)
            each.setMRMLScene(None)

    def _enable_buttons(self) -> None:
        self.start.enabled = bool(self.image.currentNode() and self.mask.currentNode())
        self.resume.enabled = self.save.enabled = bool(self.reference.currentNode())

    def _on_reference(self, node: slicer.vtkMRMLNode | None) -> None:
        # A case name left over from the last exam would file this one under it.
        if node is not self._named:
            self._named = node
            self.case.clear()
            self.message.say("")

    def _start(self) -> None:
        with self.message.reporting():
            declared = Declared.parse(self.situs.currentText, self.absent.text)
            node = start_reference(self.image.currentNode(), self.mask.currentNode(), declared)
            # Left as they are, they would be taken for the next patient's.
            self.situs.currentIndex, self.absent.text = 0, ""
            self.reference.setCurrentNode(node)
            self._resume()

    def _resume(self) -> None:
        with self.message.reporting():
            node = self.reference.currentNode()
            open_fissure_editor(node, stack_of(node) or self.image.currentNode())
            show_alone(node)

    def _save(self) -> None:
        # Slicer logs its questions, so they name neither the reader nor the case.
        with self.message.reporting():
            node = self.reference.currentNode()
            to = Destination.typed(self.folder.path, self.reader.text, self.case.text)
            empty = " and the ".join(name_empty_lobes(*read_finished_lobes(node)))
            if empty and not confirm(f"There is nothing in the {empty}. Save all the same?"):
                return
            replace = bool(to.earlier_files())
            if replace and not confirm(
                "This reader has a reference for this case already. Replace it? "
                "The earlier one is kept in a folder of its own."
            ):
                return
            kept = save_reference(node, to, replace=replace)
            earlier = f" The earlier one is in {kept}." if kept else ""
            self.message.say(f"Saved {to.labels}.{earlier}")
