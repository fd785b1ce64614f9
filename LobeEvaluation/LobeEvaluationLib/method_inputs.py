"""Choosing the reference and the methods, in the scene or on disk."""

from collections.abc import Callable
from functools import partial

import qt
import slicer
from slicer.i18n import tr as _

from LobeEvaluationLib.scene_study import SceneSource, scene_study
from lobemr.evaluation.evaluating import Study
from lobemr.evaluation.sources import Source, find_study
from lobemr.labels.label_mapping import LabelMapping
from LungLobeMRLib.panel.controls import PathField, button, describe, selector


class Inputs(qt.QWidget):
    """A picker for the reference and for each method. `advanced` holds their label mappings."""

    def __init__(self) -> None:
        super().__init__()
        self.pickers: list[qt.QWidget] = []
        self.mappings: list[qt.QLineEdit] = []
        self.advanced = qt.QWidget()
        self._form, self._mapping_form = qt.QFormLayout(self), qt.QFormLayout(self.advanced)
        self._mapping_form.setContentsMargins(0, 0, 0, 0)
        self.add_button = button(
            _("Add a method or reader"),
            "addMethod",
            _("Compare one more with the reference. Empty rows are skipped."),
            self.add_method,
        )
        self._form.addRow("", self.add_button)
        self._add_row(_("Reference"), _("What the methods are measured against."))
        self.add_method()

    def add_method(self) -> None:
        title = _("Method {number}").format(number=len(self.pickers))
        self._add_row(title, _("A method's result, or a second reader's."))

    def new_picker(self, name: str, tip: str) -> qt.QWidget:
        raise NotImplementedError

    def read_study(self) -> Study | Callable[[], Study]:
        """Return the chosen study, or a function that finds it on disk in the child process."""
        raise NotImplementedError

    def chosen(self) -> list[tuple[qt.QWidget, LabelMapping]]:
        mappings = (LabelMapping.parse(field.text) for field in self.mappings)
        return list(zip(self.pickers, mappings, strict=True))

    def _add_row(self, title: str, tip: str) -> None:
        picker = self.new_picker(title, tip)
        examples = _(
            "What other label numbers or segment names mean: 10=LUL, 11=LLL, 12=RUL, 13=RML, "
            "14=RLL, 255=lung, 6=ignore, Segment_1=LUL. Or one of: lobes, lungs, totalsegmentator."
        )
        mapping = describe(qt.QLineEdit(), f"{title} mapping", examples)
        mapping.placeholderText = _("1 to 5, or segments' names")
        self._form.insertRow(len(self.pickers), f"{title}:", picker)
        self._mapping_form.addRow(_("{title} labels:").format(title=title), mapping)
        self.pickers.append(picker)
        self.mappings.append(mapping)


class SceneInputs(Inputs):
    def new_picker(self, name: str, tip: str) -> qt.QWidget:
        return mask_selector(name, tip)

    def read_study(self) -> Study | Callable[[], Study]:
        sources = [SceneSource(picker.currentNode(), mapping) for picker, mapping in self.chosen()]
        return scene_study(sources[0], sources[1:])


class FolderInputs(Inputs):
    def __init__(self) -> None:
        super().__init__()
        tip = _("Optional: a CSV with the columns 'case' and 'group'.")
        self.groups = PathField("groups", tip, files=_("Tables (*.csv *.tsv *.txt)"))
        self._form.addRow(_("Groups:"), self.groups)
        tip = _("The column of the groups file that holds the groups.")
        self.group_by = describe(qt.QLineEdit(), "groupBy", tip)
        self.group_by.placeholderText = "group"
        self._mapping_form.insertRow(0, _("Group by:"), self.group_by)

    def new_picker(self, name: str, tip: str) -> qt.QWidget:
        return PathField(name, tip)

    def read_study(self) -> Study | Callable[[], Study]:
        sources = [Source(field.path, mapping) for field, mapping in self.chosen() if field.path]
        self.pickers[0].required(_("Choose the folder of references."))
        return partial(find_study, sources[0], sources[1:], self.groups.path, self.group_by.text)


def mask_selector(name: str, tip: str) -> slicer.qMRMLNodeComboBox:
    widget = selector(name, tip, "vtkMRMLSegmentationNode", none=_("Choose a segmentation"))
    widget.hideChildNodeTypes = []
    widget.nodeTypes = ["vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"]
    return widget
