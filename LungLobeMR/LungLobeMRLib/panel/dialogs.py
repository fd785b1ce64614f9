"""The questions that the panel asks."""

from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from LungLobeMRLib.bridge.exam_slices import Siblings, offset_mm
from LungLobeMRLib.bridge.node_frames import NodeFrames, sequence_of


def confirm(question: str) -> bool:
    return slicer.util.confirmOkCancelDisplay(question, windowTitle="LungLobeMR")


def ask_for_slices(siblings: Siblings) -> list[NodeFrames] | None:
    """Ask which slices to stack. Returns None if the user cancels."""
    dialog = qt.QDialog(slicer.util.mainWindow())
    dialog.windowTitle = _("Which slices make up the exam?")
    choices = qt.QListWidget()
    choices.toolTip = _("Every series that could be a slice of this exam, by position.")
    for one in siblings.candidates:
        text = _("{position:.1f} mm, {count} frames: {name}").format(
            position=offset_mm(one, siblings.candidates[0]),
            count=len(one.voxels),
            name=(sequence_of(one.node) or one.node).GetName(),
        )
        item = qt.QListWidgetItem(text, choices)
        item.setCheckState(qt.Qt.Checked if one in siblings.likely else qt.Qt.Unchecked)
    buttons = qt.QDialogButtonBox()
    buttons.standardButtons = qt.QDialogButtonBox.Ok | qt.QDialogButtonBox.Cancel
    buttons.connect("accepted()", dialog, "accept()")
    buttons.connect("rejected()", dialog, "reject()")
    layout = qt.QVBoxLayout(dialog)
    for widget in (qt.QLabel(_("Tick one series for each position.")), choices, buttons):
        layout.addWidget(widget)
    dialog.resize(720, 420)
    accepted = dialog.exec_()
    ticked = [
        one
        for number, one in enumerate(siblings.candidates)
        if choices.item(number).checkState() == qt.Qt.Checked
    ]
    dialog.deleteLater()
    return ticked if accepted and ticked else None


def ask_for_file(stem: str, ending: str, kind: str) -> Path | None:
    """Ask for a path with that ending, and whether to replace the file if it exists."""
    dialog = qt.QFileDialog(slicer.util.mainWindow(), _("Save"))
    dialog.acceptMode = qt.QFileDialog.AcceptSave
    dialog.setNameFilter(f"{kind} (*{ending})")
    dialog.selectFile(stem + ending)
    chosen = dialog.selectedFiles()[0] if dialog.exec_() else ""
    dialog.deleteLater()
    if not chosen or chosen.lower().endswith(ending):
        return Path(chosen) if chosen else None
    # The dialog asked only about the name as typed.
    path = Path(chosen + ending)
    agreed = not path.exists() or confirm(_("The file exists. Replace it?"))
    return path if agreed else None


def ask_for_folder(title: str) -> Path | None:
    chosen = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)
    return Path(chosen) if chosen else None
