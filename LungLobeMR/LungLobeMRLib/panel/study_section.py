"""A study's list of cases, and the buttons that take a reader from one case to the next."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from lobemr.analysis.reporting import PAGE
from lobemr.anatomy.anatomy import Declared
from lobemr.datasets.batch_folder import CASES, is_batch_output
from lobemr.jobs.background import BackgroundJob
from lobemr.study.review import ChangedMeanwhile
from LungLobeMRLib.logic.case_in_scene import CaseInScene
from LungLobeMRLib.logic.child_work import ExamOfCase, make_sample_study
from LungLobeMRLib.logic.installing import REQUIREMENTS, ensure_installed
from LungLobeMRLib.logic.study_review import StudyReview, is_waiting
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.case_list import fill_case_list, make_case_list
from LungLobeMRLib.panel.controls import Message, button, column, delay, describe, row
from LungLobeMRLib.panel.host import Host
from LungLobeMRLib.panel.page_updater import PageUpdater
from LungLobeMRLib.panel.reader_row import ReaderRow

# Corrections are saved this long after the last stroke, in case Slicer crashes.
_DRAFT_MS = 30_000
# The second half of a double click must not accept a case that nobody has seen. One timer
# would not do: it runs out while the views are drawn, before that click's turn comes.
_UNSEEN_TICKS = 5


class StudySection(VTKObservationMixin):
    def __init__(self, panel: Host, reader: ReaderRow) -> None:
        super().__init__()
        self._settings, self._activity = panel.settings, panel.activity
        self._choose, self._refresh, self._reader = panel.choose, panel.refresh, reader
        self._changed = panel.update_controls
        self.review: StudyReview | None = None
        self._said: list[str] = []
        self.message, self._note = Message("studyMessage"), Message("caseNote")
        self.pages = PageUpdater(partial(self.message.say, warning=True))
        self._draft_soon, self._tick = (
            delay(_DRAFT_MS, self._autosave),
            delay(100, self._count_down),
        )
        self._unseen, self.can_accept = 0, False
        self._ahead_soon = delay(200, self._read_ahead)

        self._tally = describe(qt.QLabel(), "studyTally", _("What all readers have done."))
        report = button(
            _("Report"), "studyReport", _("Open the study's page in a browser."), self._show_page
        )
        close = button(
            _("Close"), "closeStudy", _("Close the study. Your work is kept."), self._close_by_hand
        )
        self._list = make_case_list()
        for signal in ("itemClicked", "itemActivated"):
            self._list.connect(f"{signal}(QTreeWidgetItem*,int)", self._open_row)
        self._exclude = button(
            "", "excludeCase", _("Take this case out of the study's numbers."), self._toggle_case
        )
        self._visit = button(
            _("Use reviewed visit"),
            "useReviewedVisit",
            _("Put the fissures where this subject's reviewed visit has them."),
            partial(self._start_from, CaseInScene.start_from_visit),
        )
        self._others = describe(
            qt.QPushButton(_("Start from")),
            "startFrom",
            _("Go back to the lobes as you opened them, or to corrections that were set aside."),
        )
        self._others.setMenu(qt.QMenu(self._others))
        self._others.menu().connect("aboutToShow()", self._list_starts)
        self._rows = [
            row(self._tally, self._exclude, self._others, report, close, stretch=(1,)),
            self._list,
        ]
        self.widget = column(*self._rows, self._visit, self.message.label, self._note.label)

        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._on_scene_closing, priority=1.0)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._on_removing, priority=1.0)
        slicer.app.connect("aboutToQuit()", self._on_quitting)

    @property
    def shows_case(self) -> bool:
        """Whether the panel stands for the study's open case, or at least for no other exam."""
        case, settings = self.review and self.review.case, self._settings()
        own = (case.image, case.node) if case else (None, None)
        chosen = settings.inputVolume, settings.result
        return self.review is not None and chosen in (own, (None, None))

    def open(self, folder: Path | None) -> None:
        """List a study's cases, and open the first that waits."""
        if folder is None:
            return
        # A reader may well choose the folder of cases, or one case's.
        study = next(
            (p for p in (folder, *folder.parents[:2]) if is_batch_output(p) and p.name != CASES),
            folder,
        )
        spare = Path(qt.QStandardPaths.writableLocation(qt.QStandardPaths.AppLocalDataLocation))
        with self._working():
            review = StudyReview(slicer.mrmlScene, study, spare / "LungLobeMR", self._said.append)
            ensure_installed(REQUIREMENTS, _("A study's pages need"), dialogs.confirm)
            self._close()
            self.review = review
            self._list.clear()
            self._open_next()
            self.pages.update_if_behind(review.study)

    def open_sample(self) -> None:
        """Open the synthetic study, which is made the first time."""
        folder = Path(slicer.app.cachePath) / "LungLobeMR study"

        def begin() -> BackgroundJob:
            ensure_installed(REQUIREMENTS, _("Segmenting needs"), dialogs.confirm)
            return BackgroundJob("Generating the study", make_sample_study, folder)

        if self._activity.job is None:
            self._activity.start(begin, self.open)

    def cleanup(self) -> None:
        self._on_quitting()
        self.removeObservers()
        slicer.app.disconnect("aboutToQuit()", self._on_quitting)

    def update(self) -> None:
        for each in self._rows:
            each.visible = self.review is not None
        if (review := self.review) is None:
            self._note.say("")
            self._visit.visible = False
            return
        case, idle = review.case, self._activity.job is None
        entry = case and case.opened.entry
        is_shown = bool(case and self.shows_case and idle)
        can_edit = bool(case and is_shown and case.is_whole and self._settings().result)
        is_excluded = bool(entry and entry.excluded)
        self._rows[0].enabled, self._list.enabled, self._exclude.enabled = idle, idle, is_shown
        self._exclude.text = _("Include") if is_excluded else _("Exclude…")
        self._others.enabled = self._visit.enabled = can_edit
        self._visit.visible = review.has_reviewed_visit() and not (entry and entry.reviewed)
        self.can_accept = can_edit and not is_excluded and not self._unseen
        self._note.say(self._describe_case(review))

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Do a step, and then show the list as it is now and all that there is to say."""
        # Slicer's WaitCursor runs the event loop, which would let a second click in.
        with self.message.reporting():
            qt.QApplication.setOverrideCursor(qt.Qt.WaitCursor)
            try:
                yield
            except ChangedMeanwhile:
                self._show_other_readers()
            finally:
                qt.QApplication.restoreOverrideCursor()
        if self.review:
            self._fill_list(self.review)
        if said := [*filter(None, [*self._said, self.message.label.text])]:
            self.message.say("\n".join(said), warning=True)
        self._said.clear()
        self._changed()

    def _open_case(self, name: str | None) -> None:
        assert self.review
        self._unseen, self._reader.accept.enabled = _UNSEEN_TICKS, False
        self._tick.start()
        self._save_draft()
        if name is None:
            self._choose(None)
            self.review.close()
        else:
            self.review.open(name)
            self._choose(self._get_case()[1].node)

    def _count_down(self) -> None:
        self._unseen -= 1
        if self._unseen:
            self._tick.start()
        else:
            if self.review:
                self.review.tidy()
            self._changed()
            self._ahead_soon.start()

    def _open_row(self, item: qt.QTreeWidgetItem, _column: int) -> None:
        assert self.review
        name, case = self.review.entries[self._list.indexOfTopLevelItem(item)].case.name, None
        if not (self._unseen and (case := self.review.case) and case.name == name):
            with self._working():
                self._open_case(name)
                self.review.read_list()

    def _open_next(self) -> None:
        assert self.review
        self.review.read_list()
        self._open_case(self.review.find_next())

    def accept(self) -> None:
        with self._working():
            review, case = self._get_case()
            case.accept(self._reader.require_name())
            self.pages.update_soon(review.study)
            self._open_next()

    def declare(self, declared: Declared) -> None:
        _review, case = self._get_case()
        begin = partial(case.start_declaring, self._reader.name, declared)
        self._activity.start(begin, lambda _opened: self._reopen(case.name))

    @property
    def exam_source(self) -> ExamOfCase:
        return ExamOfCase(replace(self._get_case()[1].opened, analysis=None))

    def note_work(self) -> None:
        """Save what the reader has drawn or decided, once they pause."""
        self._draft_soon.start()

    def _reopen(self, name: str) -> None:
        with self._working():
            review, _case = self._get_case()
            self.pages.update_soon(review.study)
            self._open_case(name)
            review.read_list()

    def _toggle_case(self) -> None:
        reason: str | None = None
        with self._working():
            self._reader.require_name()
            reason = ""
        review, case = self._get_case()
        if reason is None or not (
            case.opened.entry.excluded or (reason := dialogs.ask_why_excluded(case.name))
        ):
            return
        with self._working():
            case.exclude(self._reader.name, reason)
            self.pages.update_soon(review.study)
            if reason:
                self._open_next()
            else:
                review.read_list()

    def _list_starts(self) -> None:
        menu, (_review, case) = self._others.menu(), self._get_case()
        starts = [(_("The lobes as you opened them"), CaseInScene.start_again)]
        for file in case.list_kept():
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(file.stat().st_mtime))
            text = _("Corrections set aside on {when}").format(when=when)
            starts.append((text, partial(CaseInScene.start_from_file, file=file)))
        menu.clear()
        for text, start in starts:
            menu.addAction(text).connect("triggered()", partial(self._start_from, start))

    def _start_from(self, start: Callable[[CaseInScene], str | None]) -> None:
        with self._working():
            if visit := start(self._get_case()[1]):
                text = _("The fissures now follow visit {visit}. Check them on this image.")
                self._said.append(text.format(visit=visit))
            self._refresh()

    def _show_other_readers(self) -> None:
        review, case = self._get_case()
        self._open_case(case.name)
        review.read_list()
        self._said.append(
            _("Not saved: {who} changed this case while you had it open. This is theirs.").format(
                who=self._get_case()[1].opened.entry.reader or _("another reader")
            )
        )

    def _describe_case(self, review: StudyReview) -> str:
        if (case := review.case) is None:
            if any(map(is_waiting, review.entries)):
                return _("Click a case to open it.")
            return _("No case is waiting. Click Report for the study's page.")
        if not self.shows_case or (case.image and not (case.is_whole and self._settings().result)):
            return _("{case} is not on show. Click it in the list.").format(case=case.name)
        entry = case.opened.entry
        notes = [entry.failure]
        if entry.failure and case.opened.result is None:
            notes.append(
                _("Draw its lobes, declare its anatomy, or exclude it.")
                if case.image
                else _("It can only be excluded here.")
            )
        if entry.excluded:
            notes.append(_("Excluded: {reason}").format(reason=entry.excluded))
        if review.is_shared:
            notes.append(_("Another reader has this case open."))
        if case.has_unused_work:
            notes.append(_("Corrections that were set aside are under Start from."))
        return " ".join(filter(None, notes))

    def _fill_list(self, review: StudyReview) -> None:
        entries = review.entries
        fill_case_list(self._list, entries, review.case.name if review.case else None)
        done = sum(bool(entry.reviewed or entry.excluded) for entry in entries)
        self._tally.text = _("{done} of {total} done").format(done=done, total=len(entries))

    def _get_case(self) -> tuple[StudyReview, CaseInScene]:
        assert self.review and self.review.case
        return self.review, self.review.case

    def _show_page(self) -> None:
        with self._working():
            assert self.review
            self._save_draft()
            self.pages.finish()
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self.review.study / PAGE)))

    def _save_draft(self) -> None:
        if self.review:
            self.review.reader = self._reader.name
        if self.review and self.review.save_draft():
            self.pages.update_soon(self.review.study)

    def _autosave(self) -> None:
        # A pause in the middle of a stroke would spoil it.
        if int(qt.QApplication.mouseButtons()) or self._activity.job:
            self._draft_soon.start()
        elif self.review and self.review.case and self.review.case.has_unsaved_work:
            with self._working():
                self._save_draft()
                self.review.read_list()
            self._refresh()

    def _read_ahead(self) -> None:
        if int(qt.QApplication.mouseButtons()):
            self._ahead_soon.start()
        elif self.review and self.review.case:
            self.review.read_ahead()

    def _close(self, *, remove: bool = True) -> None:
        self._save_draft()
        if review := self.review:
            if remove and self.shows_case:
                self._choose(None)
            review.close(remove=remove)
            self.review = None

    def _close_by_hand(self) -> None:
        with self._working():
            self._close()

    def _on_scene_closing(self, *_arguments: object) -> None:
        """Save the case. The list stays, so that one click brings it back."""
        if review := self.review:
            with self._working():
                self._save_draft()
                review.close(remove=False)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_removing(self, _scene: object, _event: str, node: slicer.vtkMRMLNode) -> None:
        case = self.review and self.review.case
        if case and node in (case.image, case.node) and case.has_unsaved_work:
            with self._working():
                self._save_draft()

    def _on_quitting(self) -> None:
        self._draft_soon.stop()
        self._tick.stop()
        self._close(remove=False)
        self.pages.finish()
