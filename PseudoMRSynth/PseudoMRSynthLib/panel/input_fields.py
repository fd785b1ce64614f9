"""Fields for paths and numbers."""

from pathlib import Path

import ctk
import qt
from slicer.i18n import tr as _

from lobemr.errors import InputError
from LungLobeMRLib.panel.controls import described, row


class PathField:
    """A folder, or with `files` (a file dialog's filter) a file."""

    def __init__(self, name: str, tip: str, hint: str, files: str = "") -> None:
        self._files = files
        self.edit = described(qt.QLineEdit(), name, tip)
        self.edit.placeholderText = hint
        self._button = described(qt.QToolButton(), f"{name}Browse", _("Browse for it."))
        self._button.text = "…"
        self._button.connect("clicked()", self._browse)
        self.widget = row(self.edit, self._button)

    @property
    def path(self) -> Path | None:
        # Windows' "Copy as path" adds the quotes.
        text = self.edit.text.strip().strip('"')
        return Path(text).expanduser() if text else None

    def required(self, request: str) -> Path:
        if self.path is None:
            raise InputError(request)
        # Slicer's working folder is no place that a user would look in.
        if not self.path.is_absolute():
            raise InputError(_("{request} Give its whole path.").format(request=request))
        return self.path

    def _browse(self) -> None:
        if self._files:
            chosen = qt.QFileDialog.getOpenFileName(self.edit, "", self.edit.text, self._files)
        else:
            chosen = qt.QFileDialog.getExistingDirectory(self.edit, "", self.edit.text)
        if chosen:
            self.edit.text = chosen


def ask_for_folder(parent: qt.QWidget, title: str) -> Path | None:
    chosen = qt.QFileDialog.getExistingDirectory(parent, title)
    return Path(chosen) if chosen else None


def slider(name: str, tip: str, *, step: float, decimals: int, unit: str) -> ctk.ctkSliderWidget:
    widget = described(ctk.ctkSliderWidget(), name, tip)
    widget.decimals, widget.singleStep, widget.pageStep = decimals, step, step
    widget.suffix = f" {unit}"
    return widget


def show_row(form: qt.QFormLayout, field: qt.QWidget, shown: bool) -> None:
    field.visible = shown
    if label := form.labelForField(field):
        label.visible = shown
