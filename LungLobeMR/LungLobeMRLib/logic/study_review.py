"""Going through a study in the scene: one case at a time, with no correction left behind."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import slicer

from lobemr.analysis.context import Context
from lobemr.datasets.batch_folder import is_batch_output, read_study
from lobemr.errors import InputError
from lobemr.storage.locking import locked
from lobemr.study import review
from lobemr.study.entries import ARRIVING, UNFINISHED, Entry
from lobemr.study.exam_reports import make_contexts
from lobemr.study.normal_limits import is_control
from LungLobeMRLib.logic.case_in_scene import CaseInScene
from LungLobeMRLib.logic.exam_state import Visit, from_study
from LungLobeMRLib.logic.node_analysis import pack_as_text

# In the study's folder: a lock for each case that someone has open.
_READING = ".reading"


class StudyReview:
    """One reader's way through a study. Always `close` it, before the scene is closed.

    `spare` is a folder on this computer, for corrections that the study's folder cannot take.
    `say` hears of whatever was not saved in the usual way.
    """

    def __init__(
        self, scene: slicer.vtkMRMLScene, study: Path, spare: Path, say: Callable[[str], None]
    ) -> None:
        self.study, self.reader = study.absolute(), ""
        self.entries = review.list_cases(self.study)
        self.case: CaseInScene | None = None
        # Whether another reader has the same case open.
        self.is_shared = False
        self._scene, self._spare, self._say, self._claim = scene, spare, say, ExitStack()
        self._former: CaseInScene | None = None
        # Cases that were read ahead.
        self._ready: list[review.OpenCase] = []

    def open(self, name: str) -> None:
        """Save the open case's corrections, and open this one. Show it, and then call `tidy`."""
        self.save_draft()
        self.tidy()
        self._ready += [self.case.opened] if self.case else []
        opened = self._read(name)
        last, self._ready = self._read_last_visit(opened), []
        case = CaseInScene(self._scene, opened, self._spare, self._say)
        self._former, self.case = self.case, case
        if case.node:
            from_study[case.node] = self._make_context(opened.entry), last
        self._claim.close()
        self.is_shared = not self._take(opened.entry, self._claim)

    def tidy(self) -> None:
        """Take the case before out of the scene, which the next need not wait for."""
        former, self._former = self._former, None
        if former:
            former.remove()

    def find_next(self) -> str | None:
        """Name the next case that waits and that no other reader has open, going round the list."""
        names = [entry.case.name for entry in self.entries]
        place = names.index(self.case.name) if self.case and self.case.name in names else None
        rest = self.entries if place is None else self.entries[place + 1 :] + self.entries[:place]
        for entry in filter(is_waiting, rest):
            with ExitStack() as claim:
                if self._take(entry, claim):
                    return entry.case.name
        return None

    def read_ahead(self) -> None:
        """Read and measure the next case and its last visit while the reader looks at this one."""
        # Whatever is wrong with that case is said when it is opened.
        with suppress(InputError, OSError):
            if is_batch_output(self.study) and (name := self.find_next()):
                self._ready = [self.case.opened] if self.case else []
                opened = self._read(name)
                for each in (opened, self._read_last_visit(opened)):
                    # The numbers are cached.
                    if each and each.analysis and each.analysis.is_segmented:
                        assert each.analysis.numbers
                if opened.analysis:
                    pack_as_text(opened.analysis)

    def read_list(self) -> None:
        """Read what all readers have done. The rows keep their places under the mouse."""
        places = {entry.case.name: place for place, entry in enumerate(self.entries)}
        self.entries = sorted(
            review.list_cases(self.study), key=lambda e: places.get(e.case.name, len(places))
        )

    def has_reviewed_visit(self) -> bool:
        """Tell whether the open case's subject has a reviewed visit with the same lobes."""
        result = self.case and self.case.opened.result
        if not (self.case and result and result.anatomy.has_lobes):
            return False
        own = self.case.opened.entry.case
        return any(
            e.reviewed and e.counted and e.counted.anatomy == result.anatomy.describe()
            for e in self.entries
            if e.case.subject == own.subject and e.case.name != own.name
        )

    def save_draft(self) -> bool:
        return bool(self.case and self.case.save_draft(self.reader))

    def close(self, *, remove: bool = True) -> None:
        """Save the open case's corrections and let go of it."""
        self.save_draft()
        case, self.case = self.case, None
        self._claim.close()
        self._ready = []
        from_study.pop(case and case.node, None)
        if remove:
            self.tidy()
        if case and remove:
            case.remove()

    def _read(self, name: str) -> review.OpenCase:
        """Read a case, unless that was done and nobody has touched it since."""
        ready = (each for each in reversed(self._ready) if each.entry.case.name == name)
        if (opened := next(ready, None)) is None or not opened.is_current:
            self._ready.append(opened := review.open_case(self.study, name))
        return replace(opened, messages=()) if self.case and opened is self.case.opened else opened

    def _read_last_visit(self, opened: review.OpenCase) -> Visit | None:
        # What is wrong with that visit must not keep this one from opening.
        with suppress(InputError, OSError):
            if (case := review.find_last_visit(opened)) and (last := self._read(case.name)).result:
                assert last.analysis
                return Visit(last.analysis, case.date, case.visit)
        return None

    def _make_context(self, own: Entry) -> Context:
        named, subject = read_study(self.study).get("controls", ""), own.case.subject
        entries = [
            e for e in self.entries if e.case.subject == subject or is_control(e.case, named)
        ]
        alone = Context(own.case.name, date=own.case.date)
        return make_contexts(self.study, entries).get(own.case.name, alone)

    def _take(self, entry: Entry, claim: ExitStack) -> bool:
        """Mark a case as open, if nobody else has. This only keeps readers from working twice."""
        try:
            claim.enter_context(locked(self.study / _READING / entry.case.folder_name))
        except (InputError, FileNotFoundError):
            return False
        return True


def is_waiting(entry: Entry) -> bool:
    """Tell whether a case is ready for a reader, and nobody has dealt with it."""
    return not (entry.reviewed or entry.excluded or entry.failure in (UNFINISHED, ARRIVING))
