"""From a folder of 8 series × 160 frames at 256² to lobes: time, memory and lung Dice.

    python benchmarks/exam.py

Each run is `lobemr segment` in a process of its own, on two cores. Needs Linux.
"""

import argparse
import gzip
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from nibabel.nifti1 import header_dtype
from processes import keep_to_two_cores, measured
from pydicom.dataset import Dataset
from pydicom.uid import generate_uid

from lobemr.exams.reading import read_exam
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.series import TimeSeries
from lobemr.phantom import write_exam


def pad_like_a_scanner(dataset: Dataset) -> None:
    """Over 400 elements, nested sequences and a 90 kB private block, as vendors' files have."""
    for group in range(0x2001, 0x2009, 2):
        block = dataset.private_block(group, "padding", create=True)
        for element in range(90):
            block.add_new(element, "DS", "1.25")
    dataset.private_block(0x0029, "padding", create=True).add_new(0x20, "OB", bytes(90_000))
    references = [Dataset() for _ in range(3)]
    for reference in references:
        reference.ReferencedSOPClassUID = dataset.SOPClassUID
        reference.ReferencedSOPInstanceUID = generate_uid()
    dataset.ReferencedImageSequence = references
    dataset["ReferencedImageSequence"].is_undefined_length = True


def write_long_nifti(series: TimeSeries, path: Path) -> None:
    """The frames ten times over, as gzip members that need compressing only once."""
    write_volume(series.frame(0), path)
    start = bytearray(gzip.decompress(path.read_bytes())[: header_dtype.itemsize + 4])
    np.frombuffer(start, header_dtype, count=1)["dim"][0, [0, 4]] = 4, 10 * series.frame_count
    frames = gzip.compress(series.frames.tobytes(), 1)
    with path.open("wb") as file:
        file.writelines([gzip.compress(start), *[frames] * 10])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="the median of so many is shown")
    parser.add_argument("--long", action="store_true", help="also a NIfTI of ten times the frames")
    options = parser.parse_args()
    keep_to_two_cores()
    with TemporaryDirectory() as scratch:
        folder, lobes = Path(scratch, "exam"), Path(scratch, "lobes.nii.gz")
        exam = write_exam(folder, slices=8, frames=160, pixels=256, edit=pad_like_a_scanner)
        print("| Command | Wall time, s | CPU time, s | Peak memory, MB |\n|---|---|---|---|")
        for command, output in (("stack", Path(scratch, "stack.nii.gz")), ("segment", lobes)):
            results = [measured(command, folder, "-o", output) for _ in range(options.runs)]
            wall, cpu, memory = map(statistics.median, zip(*results, strict=True))
            print(f"| `lobemr {command}` | {wall:.1f} | {cpu:.1f} | {memory:.0f} |", flush=True)
        if options.long:
            write_long_nifti(exam.series, long := Path(scratch, "long.nii.gz"))
            wall, cpu, memory = measured("segment", long, "-o", Path(scratch, "long-lobes.nii"))
            print(f"| The same, on the long NIfTI | {wall:.1f} | {cpu:.1f} | {memory:.0f} |")
        found, read = read_volume(lobes), read_exam(folder)
        frames, start = read.frames, time.process_time()
        for film in read.films:
            film.read_frames()
        print(f"\nEvery frame of every slice: {time.process_time() - start:.1f} s more of CPU time")

    if not found.grid.matches(exam.truth.lobes.grid):
        sys.exit("The lobes do not lie on the exam's grid.")
    lung, truth = found.voxels > 0, exam.truth.lobes.voxels > 0
    dice = 2 * np.sum(lung & truth) / (lung.sum() + truth.sum())
    print(f"\nLung Dice against the mid-breath truth: {dice:.3f}")
    print(f"Frames chosen: {frames}; steady state from frame {exam.steady_from}")
    miss = np.abs(exam.breath[range(len(frames)), frames]).max() / 2
    print(f"Furthest from mid-breath: {miss:.0%} of a breath's depth")


if __name__ == "__main__":
    main()
