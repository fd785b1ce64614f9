"""The first two steps: opening or choosing an exam, and segmenting it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from lobemr.anatomy.anatomy import Declared
from lobemr.anatomy.structures import LUNG_OF, LUNGS
from lobemr.datasets.batch_folder import is_batch_output
from lobemr.exams.dicom.choice import SeveralExamsError
from LungLobeMRLib.bridge.exam_slices import find_siblings
from LungLobeMRLib.logic.exam_nodes import declare, declared_of, derived_volumes
from LungLobeMRLib.logic.installing import REQUIREMENTS, ensure_installed
from LungLobeMRLib.logic.opening import is_result, open_result, start_opening
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.logic.scene_job import SceneJob
from LungLobeMRLib.logic.segmenting import parse_frames, start_segmenting
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.advanced import chosen_models
from LungLobeMRLib.panel.controls import button, describe, row, selector, show_row
from LungLobeMRLib.panel.job_progress import JobProgress
from LungLobeMRLib.panel.sample_data import load_sample


class ExamSection:
    """`choose` is given each opened node, `segmented` each new result, `open_study` a study."""

    def __init__(
        self,
        form: qt.QFormLayout,
        settings: Callable[[], LungLobeMRParameterNode],
        choose: Callable[[slicer.vtkMRMLNode], None],
        segmented: Callable[[slicer.vtkMRMLSegmentationNode], None],
        changed: Callable[[], None],
        open_study: Callable[[Path | None], None],
    ) -> None:
        self._form, self._settings, self._choose, self._segmented = (
            form,
            settings,
            choose,
            segmented,
        )
        self._changed, self._open_study = changed, open_study
        self._open = button(
            _("Open exam…"),
            "openExam",
            _(
                "Open the scanner's DICOM folder, or a folder of results. You can also drop a "
                "folder or a file on this panel."
            ),
            lambda: self.open(dialogs.ask_for_folder(_("Open an exam's or a result's folder"))),
        )
        self._open_file = button(
            _("Open file…"),
            "openFile",
            _("Open a NIfTI, NRRD, MetaImage or DICOM file: an image, a film or lobes."),
            lambda: self.open(dialogs.ask_for_image(_("Open an image, a film or lobes"))),
        )
        self._study = button(
            _("Open study…"),
            "openStudy",
            _("Review the cases in the output folder of lobemr batch, the doubtful ones first."),
            lambda: open_study(dialogs.ask_for_folder(_("Open a batch's output folder"))),
        )
        self._sample = button(
            _("Load a generated exam"),
            "loadSample",
            _("A drawn, breathing chest to practise on. Nothing is downloaded."),
            lambda: choose(load_sample()),
        )
        self.volume = selector(
            "inputVolume",
            _(
                "The exam to work on. Only its lobes and maps are shown. If Slicer loaded each "
                "slice on its own, choose any of them; the others are found."
            ),
            "vtkMRMLScalarVolumeNode",
            none=_("Open or choose a chest MR"),
        )
        self._situs = describe(
            qt.QComboBox(),
            "situs",
            _("Which lung has three lobes. Left and right always follow the image's header."),
        )
        for key, text in {
            "auto": _("Situs: automatic"),
            "usual": _("Situs: usual"),
            "inversus": _("Situs inversus"),
        }.items():
            self._situs.addItem(text, key)
        self._situs.connect("activated(int)", lambda _index: self._declare())
        self._absent = describe(
            qt.QPushButton(),
            "absent",
            _("Lobes or a lung that were removed. The remaining lobes fill the space."),
        )
        self._absent.setMenu(qt.QMenu(self._absent))
        self._removed = {}
        for part in (*LUNG_OF, *LUNGS):
            action = self._removed[part.key] = self._absent.menu().addAction(part.name)
            action.checkable, action.objectName = True, f"absent{part.key}"
            action.connect("triggered()", self._declare)
        self._lobes = button(
            _("Segment lobes"),
            "segmentLobes",
            _(
                "Find the lungs and their lobes, and in a free-breathing film ventilation and "
                "perfusion too. The result is always a new one."
            ),
            partial(self._segment, lung_only=False),
        )
        self._lobes.styleSheet = "QPushButton { font-weight: bold; padding: 5px }"
        self._lungs = button(
            _("Segment lungs"),
            "segmentLungs",
            _("Find only the left and the right lung."),
            partial(self._segment, lung_only=True),
        )
        self._lungs.styleSheet = "QPushButton { padding: 5px }"
        self._opening = row(self._open, self._open_file, self._study)
        self._segmenting = row(self._lobes, self._lungs, stretch=(2, 1))
        form.addRow(self._opening)
        form.addRow(self._sample)
        form.addRow(_("Exam:"), self.volume)
        form.addRow(_("Anatomy:"), row(self._situs, self._absent))
        form.addRow(self._segmenting)
        self.activity = JobProgress(form, "run", changed)

    def update(self, *, in_study: bool = False) -> None:
        volume, idle = self._settings().inputVolume, self.activity.job is None
        self._opening.enabled = self._sample.enabled = idle
        self._sample.visible = volume is None and not in_study
        for field in (self._opening, self.volume, self._segmenting):
            show_row(self._form, field, not in_study)
        ready = idle and volume is not None
        self._lobes.enabled = self._lungs.enabled = self._situs.enabled = self._absent.enabled = (
            ready
        )
        declared = declared_of(volume) if volume else Declared()
        self._situs.currentIndex = self._situs.findData(declared.situs or "auto")
        for key, action in self._removed.items():
            action.checked = key in declared.absent
        keys = ", ".join(key for key in self._removed if key in declared.absent)
        self._absent.text = _("Absent: {parts}").format(parts=keys) if keys else _("Nothing absent")

    def list_exams(self) -> None:
        """Keep the stacks and maps that were made for results out of the list of exams."""
        hidden = tuple(volume.GetID() for volume in derived_volumes(slicer.mrmlScene))
        if hidden != tuple((model := self.volume.sortFilterProxyModel()).hiddenNodeIDs):
            model.hiddenNodeIDs = hidden

    def open(self, path: Path | None, **choice: Any) -> None:
        """Open an exam in the background, or a result at once."""

        def begin() -> SceneJob | None:
            assert path is not None
            if path.is_dir() and is_batch_output(path):
                return self._open_study(path)
            if not is_result(path):
                return start_opening(slicer.mrmlScene, path, **choice)
            with slicer.util.WaitCursor():
                self._choose(open_result(slicer.mrmlScene, path, self._settings().inputVolume))
            return None

        def done(opened: slicer.vtkMRMLScalarVolumeNode | SeveralExamsError) -> None:
            if not isinstance(opened, SeveralExamsError):
                self._choose(opened)
            elif picked := dialogs.ask_for_exam(opened.choices):
                self.open(path, **picked)

        if path is not None and self.activity.job is None:
            self.activity.start(begin, done)

    def _declare(self) -> None:
        settings, message = self._settings(), self.activity.message
        with message.reporting():
            absent = [key for key, action in self._removed.items() if action.checked]
            declare(settings.inputVolume, Declared.parse(self._situs.currentData, absent))
        self._changed()

    def _segment(self, *, lung_only: bool) -> None:
        def begin() -> SceneJob | None:
            settings = self._settings()
            frames = parse_frames(settings.frames)
            siblings = find_siblings(settings.inputVolume)
            ask = siblings.ambiguous or (settings.alwaysAskForSlices and siblings.candidates[1:])
            if (parts := dialogs.ask_for_slices(siblings) if ask else siblings.likely) is None:
                return None
            ensure_installed(REQUIREMENTS, _("Segmenting needs"), dialogs.confirm)
            lungs, models = settings.lungSegmentation, chosen_models(settings)
            return start_segmenting(
                parts, lungs, lung_only=lung_only, frames=frames, model_folders=models
            )

        self.activity.start(begin, self._segmented)
