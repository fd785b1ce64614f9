"""Keeping a study's pages and workbook up to date while a reader works."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from lobemr.analysis.reporting import PAGE
from lobemr.errors import InputError
from lobemr.jobs.background import BackgroundJob
from lobemr.study.study_pages import update_pages
from LungLobeMRLib.panel.controls import delay


class PageUpdater:
    """Redraws a study's pages and workbook in the background, once the reader has moved on."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._soon = say, delay(3000, self._step)
        self._job: BackgroundJob | None = None
        self._behind: set[Path] = set()

    def update_soon(self, study: Path) -> None:
        self._behind.add(study)
        self._soon.start()

    def update_if_behind(self, study: Path) -> None:
        """Make up for an update that was cut short."""
        page, table = study / PAGE, study / "lobes.csv"
        if page.exists() and table.exists() and page.stat().st_mtime < table.stat().st_mtime:
            self.update_soon(study)

    def finish(self, seconds: float = 60) -> None:
        """Wait for the pages. Those that take longer are left for the next reader or batch."""
        deadline = time.monotonic() + seconds
        while (self._job or self._behind) and time.monotonic() < deadline:
            self._step()
            time.sleep(0.1)
        if not (self._job or self._behind):
            self._soon.stop()

    def _step(self) -> None:
        if self._job and not self._job.running:
            with closing(self._job) as job:
                self._job = None
                try:
                    job.result()
                except InputError as error:
                    self._say(_("The pages were not updated. {why}").format(why=error))
        # A study that has gone, as with its drive, must not be made again.
        if self._job is None and self._behind and (study := self._behind.pop()).is_dir():
            self._job = BackgroundJob("Drawing", partial(update_pages, workers=1), study)
        if self._job or self._behind:
            self._soon.start()
