"""A DICOM exam of 8 series × 160 frames at 256² through the panel, beside `lobemr function`.

    python benchmarks/slicer_exam.py

It starts the Slicer that `SLICER` names or that is on PATH. Exits 1 if a check fails.
"""

import subprocess
import sys
import time
import unittest
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "Testing"), str(ROOT / "Testing" / "in_slicer")]


def measure() -> bool:
    import qt
    from panel_driving import DicomTest

    from lobemr.images.image_files import read_volume
    from lobemr.phantom import write_exam

    class FullExam(DicomTest):
        def runTest(self) -> None:
            write_exam(self.exam, slices=8, frames=160, pixels=256)
            labels = self.folder / "command" / "lobes.nii.gz"
            command = [sys.executable, "-m", "lobemr", "function", self.exam, "-o", labels.parent]
            ticks = [time.perf_counter()]
            subprocess.run(command, cwd=ROOT / "LungLobeMR", check=True, capture_output=True)
            print(f"\nlobemr function              {time.perf_counter() - ticks[0]:7.1f} s")

            ticks = [time.perf_counter()]
            timer = qt.QTimer()
            timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
            timer.start(20)
            self.open(self.exam)
            print(f"From the folder to the maps  {time.perf_counter() - ticks[0]:7.1f} s")
            self.assertTrue(self.analysis.maps)
            timer.stop()
            stall = max(after - before for before, after in pairwise(ticks))
            print(f"Longest pause of the window  {stall:7.1f} s")

            node = self.settings.result
            self.assert_labels(node, read_volume(labels))
            self.widget.logic.export_folder(node, self.folder / "panel")
            for name in ("lobes.csv", "function.csv", "slices.csv"):
                ours, theirs = (self.folder / each / name for each in ("panel", "command"))
                self.assertEqual(ours.read_text("utf-8"), theirs.read_text("utf-8"))
            self.assert_seg_loads_back(node, self.assert_stack_of_the_command_line(node))
            print("The lobes and the tables are the command's, and the DICOM SEG loads back.")

    return unittest.TextTestRunner(stream=sys.stdout).run(FullExam()).wasSuccessful()


if __name__ == "__main__":
    from run_in_slicer import launch, running_in_slicer

    if running_in_slicer():
        sys.modules["slicer"].util.exit(0 if measure() else 1)
    else:
        sys.exit(launch(Path(__file__)))
