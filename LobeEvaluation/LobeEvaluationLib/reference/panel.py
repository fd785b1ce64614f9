"""The "Manual reference" section of LobeEvaluation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ctk
import qt
import slicer

from LobeEvaluationLib.reference.saving import (
    Destination,
    empty_lobes,
    finished_lobes,
    save_reference,
)
from LobeEvaluationLib.reference.starting import IS_REFERENCE, image_of, show_alone, start_reference
from lobemr.errors import InputError
from LungLobeMRLib.fissures.editor import open_fissure_editor

_SEGMENTATION = "vtkMRMLSegmentationNode"
_CHANGED = "currentNodeChanged(vtkMRMLNode*)"


class ReferencePanel(ctk.ctkCollapsibleButton):
    """Choose an image and a lung mask, draw the fissures, and save under a reader's name."""

    def __init__(self) -> None:
        super().__init__()
        self.text = "Manual reference"
        self.image = _selector(["vtkMRMLScalarVolumeNode"], "The image to draw on.")
        self.mask = _selector(
            [_SEGMENTATION, "vtkMRMLLabelMapVolumeNode"],
            "The whole lung. Only its outline is used: any lobes in it are left behind.",
        )
        self.start = _button("Draw fissures", "Start a new reference and open the Fissure effect.")
        self.reference = _selector([_SEGMENTATION], "The reference to go on with or to save.")
        self.reference.addAttribute(_SEGMENTATION, IS_REFERENCE, "true")
        self.resume = _button("Go on drawing", "Open this reference in the Fissure effect again.")
        self.reader, self.case = qt.QLineEdit(), qt.QLineEdit()
        self.reader.toolTip = "Who drew it. Each reader gets a folder."
        self.case.toolTip = "The file's name, by which it is paired with a prediction."
        self.case.placeholderText = "a study number, not the patient's name"
        self.folder = ctk.ctkPathLineEdit()
        self.folder.filters = ctk.ctkPathLineEdit.Dirs
        self.folder.toolTip = "References are saved as FOLDER/READER/CASE.nii.gz."
        self.save = _button("Save reference", "Write the lobes, their record and the strokes.")
        self.message = qt.QLabel()
        self.message.wordWrap = True
        self.message.textFormat = qt.Qt.PlainText

        form = qt.QFormLayout(self)
        form.addRow("Image:", self.image)
        form.addRow("Lung mask:", self.mask)
        form.addRow(self.start)
        form.addRow("Reference:", self.reference)
        form.addRow(self.resume)
        form.addRow("Reader:", self.reader)
        form.addRow("Case:", self.case)
        form.addRow("Folder:", self.folder)
        form.addRow(self.save)
        form.addRow(self.message)

        self.start.clicked.connect(self._start)
        self.resume.clicked.connect(self._resume)
        self.save.clicked.connect(self._save)
        # A case name left over from the last exam would file this one under it.
        self.reference.connect(_CHANGED, self._clear_case)
        for selector in (self.image, self.mask, self.reference):
            selector.connect(_CHANGED, self._enable_buttons)
            selector.setMRMLScene(slicer.mrmlScene)
        self._enable_buttons()

    def cleanup(self) -> None:
        for selector in (self.image, self.mask, self.reference):
            selector.disconnect(_CHANGED)
            selector.setMRMLScene(None)

    def _enable_buttons(self, *_: Any) -> None:
        self.start.enabled = bool(self.image.currentNode() and self.mask.currentNode())
        self.resume.enabled = self.save.enabled = bool(self.reference.currentNode())

    def _clear_case(self, *_: Any) -> None:
        self.case.clear()

    def _start(self, *_: Any) -> None:
        with self._reporting():
            node = start_reference(self.image.currentNode(), self.mask.currentNode())
            self.reference.setCurrentNode(node)
            self._resume()

    def _resume(self, *_: Any) -> None:
        with self._reporting():
            node = self.reference.currentNode()
            show_alone(node)
            open_fissure_editor(node, image_of(node) or self.image.currentNode())

    def _save(self, *_: Any) -> None:
        with self._reporting():
            node = self.reference.currentNode()
            to = Destination.typed(self.folder.currentPath, self.reader.text, self.case.text)
            empty = " and the ".join(empty_lobes(finished_lobes(node)))
            if empty and not self.confirm(f"There is nothing in the {empty}. Save all the same?"):
                return
            replace = bool(to.earlier_files())
            if replace and not self.confirm(
                f"{to.reader} has a reference for {to.case} already. Replace it? "
                "The earlier one is kept in a folder of its own."
            ):
                return
            kept = save_reference(node, to, replace=replace)
            self.message.text = f"Saved {to.labels}." + (
                f" The earlier one is in {kept}." if kept else ""
            )

    def confirm(self, question: str) -> bool:
        box = qt.QMessageBox(qt.QMessageBox.Question, "Manual reference", question)
        box.textFormat = qt.Qt.PlainText
        box.standardButtons = qt.QMessageBox.Yes | qt.QMessageBox.No
        box.setDefaultButton(qt.QMessageBox.No)
        return box.exec_() == qt.QMessageBox.Yes

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        self.message.text = ""
        try:
            yield
        except (InputError, OSError) as error:
            self.message.text = str(error)


def _selector(kinds: list[str], tip: str) -> slicer.qMRMLNodeComboBox:
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = kinds
    selector.showChildNodeTypes = False
    selector.addEnabled = selector.removeEnabled = False
    selector.toolTip = tip
    return selector


def _button(text: str, tip: str) -> qt.QPushButton:
    button = qt.QPushButton(text)
    button.toolTip = tip
    return button
