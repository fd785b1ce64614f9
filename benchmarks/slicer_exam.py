"""The exam of 8 series × 160 frames at 256² through Slicer's DICOM import to lobes, in one click.

    python benchmarks/slicer_exam.py

It starts the Slicer that `SLICER` names or that is on PATH. Exits 1 if a check fails.
"""

import sys
import time
import unittest
from itertools import pairwise
from pathlib import Path

TESTING = Path(__file__).resolve().parents[1] / "Testing"
sys.path[:0] = [str(TESTING), str(TESTING / "in_slicer")]


def measure() -> bool:
    import qt
    from driving import open_module
    from panel_driving import DicomTest, import_and_load, lung_dice

    from lobemr.phantom import write_exam
    from LungLobeMRLib.bridge.segment_reading import labels_of

    class FullExam(DicomTest):
        def runTest(self) -> None:
            truth = write_exam(self.exam, slices=8, frames=160, pixels=256).truth.lobes
            open_module("DICOM")
            start = time.perf_counter()
            import_and_load(self.exam, self.database)
            open_module("LungLobeMR")

            ticks = [time.perf_counter()]
            timer = qt.QTimer()
            timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
            timer.start(20)
            node = self.segment()
            timer.stop()
            ticks.append(time.perf_counter())

            dice = lung_dice(labels_of(node, grid=truth.grid), truth)
            self.assertGreaterEqual(dice, 0.93)
            self.assert_seg_loads_back(node, self.assert_stack_of_the_command_line(node))
            stall = max(after - before for before, after in pairwise(ticks))
            print(f"Slicer's import and load     {ticks[0] - start:7.1f} s")
            print(f"From the click to the lobes  {ticks[-1] - ticks[0]:7.1f} s")
            print(f"Longest pause of the window  {stall:7.1f} s")
            print(f"Lung Dice, mid-breath truth  {dice:7.3f}")
            print("The stack is the command line's, and the DICOM SEG loads back voxel for voxel.")

    return unittest.TextTestRunner(stream=sys.stdout).run(FullExam()).wasSuccessful()


if __name__ == "__main__":
    from run_in_slicer import launch, running_in_slicer

    if running_in_slicer():
        sys.modules["slicer"].util.exit(0 if measure() else 1)
    else:
        sys.exit(launch(Path(__file__)))
