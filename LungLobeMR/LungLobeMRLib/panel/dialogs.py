"""The questions that the panel asks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

# Where the last file or folder was opened. It is not stored, as it may name a patient.
_last_folders: list[Path] = []
_last_results: list[str] = [""]


def confirm(question: str) -> bool:
    return slicer.util.confirmOkCancelDisplay(question, windowTitle="LungLobeMR")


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
    return _remember(
        qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title, _last_folder())
    )


def ask_for_results_folder() -> Path | None:
    """Ask where to save, starting where the last result went."""
    title = _("Save into this folder, or if it is not empty into a new one inside it")
    chosen = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title, _last_results[-1])
    _last_results.extend([chosen] if chosen else [])
    return Path(chosen) if chosen else None


def ask_for_image(title: str) -> Path | None:
    kinds = _("Images and lobes (*.nii *.nii.gz *.nrrd *.nhdr *.mha *.mhd *.dcm);;All files (*)")
    return _remember(
        qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, _last_folder(), kinds)
    )


def ask_for_exam(choices: Sequence[tuple[dict[str, Any], str]]) -> dict[str, Any] | None:
    """Ask which of a folder's exams to open, and return its keywords for `read_exam`."""
    dialog = qt.QInputDialog(slicer.util.mainWindow())
    dialog.windowTitle = _("Open exam")
    dialog.setLabelText(_("The folder holds several exams that would do. Which one?"))
    lines = [f"{number}. {text}" for number, (_choice, text) in enumerate(choices, start=1)]
    dialog.setOption(qt.QInputDialog.UseListViewForComboBoxItems)
    dialog.setComboBoxItems(lines)
    dialog.resize(640, 320)
    picked = choices[lines.index(dialog.textValue())][0] if dialog.exec_() else None
    dialog.deleteLater()
    return picked


def ask_for_frame_seconds() -> float | None:
    dialog = qt.QInputDialog(slicer.util.mainWindow())
    dialog.windowTitle = _("Ventilation and perfusion")
    dialog.setLabelText(
        _("The files give no usable frame time.\nSeconds from one frame to the next:")
    )
    dialog.setInputMode(qt.QInputDialog.DoubleInput)
    dialog.setDoubleDecimals(3)
    dialog.setDoubleRange(0.01, 2)
    dialog.setDoubleValue(0.3)
    seconds = dialog.doubleValue() if dialog.exec_() else None
    dialog.deleteLater()
    return seconds


def ask_why_excluded(case: str) -> str:
    """Ask for the reason to exclude a case. It is empty if the user cancels."""
    dialog = qt.QInputDialog(slicer.util.mainWindow())
    dialog.windowTitle = _("Exclude {case}").format(case=case)
    dialog.setLabelText(_("Choose or type the reason. It goes into the tables, so name nobody."))
    dialog.setComboBoxItems(
        [_("Motion or artefacts"), _("Lungs not covered"), _("Wrong sequence"), _("Unreadable")]
    )
    dialog.setComboBoxEditable(True)
    dialog.setTextValue("")
    dialog.setOkButtonText(_("Exclude and next"))
    while (agreed := dialog.exec_()) and not dialog.textValue().strip():
        dialog.setLabelText(_("A reason is needed. It goes into the tables, so name nobody."))
    reason = dialog.textValue().strip() if agreed else ""
    dialog.deleteLater()
    return reason


def _last_folder() -> str:
    return str(_last_folders[-1]) if _last_folders else ""


def _remember(chosen: str) -> Path | None:
    if chosen:
        _last_folders[:] = [Path(chosen).parent]
    return Path(chosen) if chosen else None
