"""How long "Accept and next" takes in a study of 200 exams, and whether memory grows.

    python benchmarks/slicer_review.py [ACCEPTS [FOLDER]]

Two synthetic exams of 8 slices × 160 frames at 256² are run once, and their case folders copied.
Every case is corrected before it is accepted, and each of those timed opens beside its last visit.
 The pages, which another process draws, are left
out. A FOLDER keeps the two exams' results for the next run. It starts the Slicer that `SLICER`
names or that is on PATH. Needs Linux.
"""

import shutil
import sys
import time
import unittest
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest import mock

TESTING = Path(__file__).resolve().parents[1] / "Testing"
sys.path[:0] = [str(TESTING), str(TESTING / "in_slicer")]
CASES = 200


def run_two_exams(folder: Path) -> None:
    from lobemr.phantom import write_exam
    from lobemr.study.batch import run_batch

    if not (folder / "two" / "report.html").exists():
        for seed in (0, 1):
            write_exam(folder / str(seed), slices=8, frames=160, pixels=256, seed=seed)
        (folder / "list.csv").write_text("subject,date,path\nS,2024-01-01,0\nS,2025-01-01,1\n")
        run_batch(folder / "list.csv", folder / "two", workers=1)


def copy_cases(two: Path, study: Path) -> None:
    from lobemr.study.entries import read_entries, write_index

    entries = []
    for number, entry in enumerate(read_entries(two) * (CASES // 2)):
        case = replace(entry.case, name=f"case{number:03}", subject=f"S{number // 2}")
        entries.append(replace(entry, case=case, output=study))
        shutil.copytree(entry.folder, entries[-1].folder)
    write_index(study, entries, [])


def megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def measure(accepts: int, folder: Path) -> bool:
    import slicer
    import test_study_panel
    from driving import click_with_mouse, pause
    from fissure_driving import drag, options
    from panel_driving import views_on_show

    from fissure_drawing import raised
    from lobemr.fissures.kinds import LEFT_OBLIQUE
    from LungLobeMRLib.bridge.segment_reading import labels_of
    from LungLobeMRLib.logic import study_review

    class Morning(test_study_panel.StudyTest):
        def runTest(self) -> None:
            self.enterContext(mock.patch.object(self.section.pages, "update_soon"))
            copy_cases(folder / "two", study := self.folder / "study")
            self.section.open(study)
            # Only the later visits wait, so that each has one before it to show.
            waits = study_review.is_waiting
            later = lambda entry: waits(entry) and entry.case.date > "2025"  # noqa: E731
            self.enterContext(mock.patch.object(study_review, "is_waiting", later))
            self.click_case("case001")
            self.tab("Last visit")
            rows = []
            for _ in range(accepts):
                self.press("correctFissures")
                drag(raised(labels_of(self.settings.result), LEFT_OBLIQUE, 4, 15))
                options().back.click()
                self.look()
                pause(0.5)
                clocks = time.perf_counter, time.process_time, time.thread_time
                starts = [clock() for clock in clocks]
                click_with_mouse(self.control("accept"))
                pause(0.06)  # The views are aimed once they have their size.
                slicer.util.forceRenderAllViews()
                rows.append([c() - s for c, s in zip(clocks, starts, strict=True)] + [megabytes()])
                self.assertIn("LobeEarlier1", views_on_show())
            self.assertEqual(self.text("studyTally"), f"{accepts} of {CASES} done")
            self.assertEqual(sum(entry.edited for entry in self.section.review.entries), accepts)
            *times, memory = zip(*rows, strict=True)
            for name, each in zip(("Wall", "CPU", "CPU, main thread"), times, strict=True):
                print(f"\n{name:17} median {median(each):.2f} s, longest {max(each):.2f} s", end="")
            print("\nMB after each case:", *(f"{each:.0f}" for each in memory))

    return unittest.TextTestRunner(stream=sys.stdout).run(Morning()).wasSuccessful()


if __name__ == "__main__":
    from run_in_slicer import launch, running_in_slicer

    if running_in_slicer():
        sys.modules["slicer"].util.exit(0 if measure(int(sys.argv[1]), Path(sys.argv[2])) else 1)
    else:
        with TemporaryDirectory() as scratch:
            run_two_exams(kept := Path([*sys.argv[2:], scratch][0]).absolute())
            sys.exit(launch(Path(__file__), [*sys.argv[1:], "40"][0], str(kept)))
