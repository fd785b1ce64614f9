"""The first two steps: opening or choosing an exam, and segmenting it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from lobemr.anatomy.anatomy import Declared
from lobemr.anatomy.structures import LUNG_OF, LUNGS
from lobemr.datasets.batch_folder import is_batch_output
from lobemr.exams.dicom.choice import SeveralExamsError
from LungLobeMRLib.logic.exam_nodes import declare, declared_of
from LungLobeMRLib.logic.exam_state import ExamState
from LungLobeMRLib.logic.installing import REQUIREMENTS, ensure_installed
from LungLobeMRLib.logic.opening import is_result, open_result, start_opening
from LungLobeMRLib.logic.scene_job import SceneJob
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.controls import (
    button,
    choice,
    describe,
    row,
    selector,
    show_row,
)
from LungLobeMRLib.panel.host import Host
from LungLobeMRLib.panel.job_progress import JobProgress
from LungLobeMRLib.panel.sample_data import load_sample

_PARTS = (*LUNG_OF, *LUNGS)


class ExamSection:
    """`analyse` acts on the chosen exam, and `redivide` on its result."""

    def __init__(
        self,
        form: qt.QFormLayout,
        panel: Host,
        analyse: Callable[[], None],
        redivide: Callable[[Declared], None],
        open_study: Callable[[Path | None], None],
    ) -> None:
        self._form, self._panel, self._open_study = form, panel, open_study
        self._analyse, self._redivide = analyse, redivide
        self._opening = row(
            button(
                _("Open exam…"),
                "openExam",
                _(
                    "Open and analyse the scanner's DICOM folder, or open a folder of results. You "
                    "can also drop a folder or a file on this panel."
                ),
                lambda: self.open(dialogs.ask_for_folder(_("Open an exam's or a result's folder"))),
            ),
            button(
                _("Open file…"),
                "openFile",
                _("Open a NIfTI, NRRD, MetaImage or DICOM file: an image, a time series or lobes."),
                lambda: self.open(dialogs.ask_for_image(_("Open an image or lobes"))),
            ),
            button(
                _("Open study…"),
                "openStudy",
                _("Review the cases in the output folder of lobemr batch, the uncertain first."),
                lambda: open_study(dialogs.ask_for_folder(_("Open a batch's output folder"))),
            ),
        )
        self._sample = button(
            _("Load a synthetic exam"),
            "loadSample",
            _("A drawn, breathing chest to practise on. Nothing is downloaded."),
            lambda: self._take_up(load_sample()),
        )
        self._volume = selector(
            "inputVolume",
            _(
                "The exam to work on. Only its lobes and maps are shown. If Slicer loaded each "
                "slice on its own, choose any of them; the others are found."
            ),
            "vtkMRMLScalarVolumeNode",
            none=_("Open or choose a chest MR"),
        )
        self._volume.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self._segment = button(
            _("Segment lobes"),
            "segmentLobes",
            _(
                "Find the lungs and their lobes, and in a free-breathing time series ventilation "
                "and perfusion too. The result is always a new one."
            ),
            analyse,
        )
        self._situs = choice(
            "situs",
            _("Which lung has three lobes. Left and right always follow the image's header."),
            {
                "auto": _("Find the situs"),
                "usual": _("Situs solitus"),
                "inversus": _("Situs inversus"),
            },
        )
        self._situs.connect("activated(int)", lambda _index: self._declare())
        self._absent = describe(
            qt.QPushButton(),
            "absent",
            _("Lobes or a lung that were removed. The remaining lobes fill the space."),
        )
        self._absent.setMenu(qt.QMenu(self._absent))
        self._removed = {}
        for part in _PARTS:
            action = self._removed[part.key] = self._absent.menu().addAction(part.name)
            action.checkable, action.objectName = True, f"absent{part.key}"
            action.connect("triggered()", self._declare)
        self._result = selector(
            "result",
            _("Which of this exam's results to work on. One that you loaded or drew will do too."),
            "vtkMRMLSegmentationNode",
            none=_("None yet"),
        )
        self._exam = row(self._volume, self._segment, stretch=(1,))
        self._anatomy = row(self._situs, self._absent)
        form.addRow(self._opening)
        form.addRow(self._sample)
        form.addRow(_("Exam:"), self._exam)
        form.addRow(_("Anatomy:"), self._anatomy)
        form.addRow(_("Result:"), self._result)
        self.activity = JobProgress(form, "run", panel.update_controls)
        self.bound = {"inputVolume": self._volume, "result": self._result}

    def update(self, state: ExamState, *, in_study: bool) -> None:
        volume, idle = self._panel.settings().inputVolume, self.activity.job is None
        self._opening.enabled = self._sample.enabled = idle
        self._sample.visible = volume is None and not in_study
        for field in (self._opening, self._exam):
            show_row(self._form, field, not in_study)
        is_choice = self._result.nodeCount() > (self._result.currentNode() is not None)
        show_row(self._form, self._result, is_choice and not in_study)
        self._segment.enabled = self._anatomy.enabled = idle and volume is not None
        declared = declared_of(volume) if volume else Declared()
        if state.analysis:
            # What is shown is what the lobes have, also after a run that was cancelled.
            absent = state.analysis.segmentation.anatomy.absent
            declared = Declared(state.analysis.declared.situs, absent)
        self._situs.currentIndex = self._situs.findData(declared.situs or "auto")
        for key, action in self._removed.items():
            action.checked = key in declared.absent
        names = ", ".join(part.abbreviation for part in _PARTS if part.key in declared.absent)
        self._absent.text = _("Absent: {parts}").format(parts=names or _("nothing"))

    def open(self, path: Path | None, **choice: Any) -> None:
        """Open and analyse an exam in the background, or open a result at once."""

        def begin() -> SceneJob | None:
            assert path is not None
            ensure_installed(REQUIREMENTS, _("LungLobeMR needs"), dialogs.confirm)
            if path.is_dir() and is_batch_output(path):
                self._open_study(path)
                return None
            if not is_result(path):
                return start_opening(slicer.mrmlScene, path, **choice)
            with slicer.util.WaitCursor():
                image = self._panel.settings().inputVolume
                self._panel.choose(open_result(slicer.mrmlScene, path, image))
            return None

        def done(opened: slicer.vtkMRMLScalarVolumeNode | SeveralExamsError) -> None:
            if not isinstance(opened, SeveralExamsError):
                self._take_up(opened)
            elif picked := dialogs.ask_for_exam(opened.choices):
                self.open(path, **picked)

        if path is not None and self.activity.job is None:
            self.activity.start(begin, done)

    def _take_up(self, volume: slicer.vtkMRMLScalarVolumeNode) -> None:
        self._panel.choose(volume)
        self._analyse()

    def _declare(self) -> None:
        with self.activity.message.reporting():
            absent = [key for key, action in self._removed.items() if action.checked]
            declared = Declared.parse(self._situs.currentData, absent)
            if self._panel.state.node is None:
                declare(self._panel.settings().inputVolume, declared)
            else:
                self._redivide(declared)
        self._panel.update_controls()
