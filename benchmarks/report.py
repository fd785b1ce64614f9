"""From a scanner's export to the report and all DICOM files, beside the first release's maps.

    python benchmarks/report.py

The first release is taken from this repository's history, and wrote no PDF and, here, no DICOM.
Runs alternate, on two cores, and need Linux.
"""

import os
import statistics
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from exam import pad_like_a_scanner
from processes import keep_to_two_cores, measured

from lobemr.phantom import write_exam

_ROOT, _RELEASE, _RUNS = Path(__file__).parents[1], "3a5a02f", 3
# Slices, frames and pixels.
_EXAMS = ((8, 160, 256), (7, 120, 128))


def main() -> None:
    keep_to_two_cores()
    print(
        "| Exam | Release, CPU s | `function` | `function --dicom` | Ratio |\n" + "|---" * 5 + "|"
    )
    with TemporaryDirectory() as name:
        scratch = Path(name)
        archive = ["git", "-C", _ROOT, "archive", _RELEASE, "LungLobeMR/lobemr"]
        subprocess.run(["tar", "-xC", scratch], input=subprocess.check_output(archive), check=True)
        ways = ((scratch, []), (_ROOT, []), (_ROOT, ["--dicom"]))
        for slices, frames, pixels in _EXAMS:
            exam = scratch / f"exam-{pixels}"
            write_exam(exam, slices=slices, frames=frames, pixels=pixels, edit=pad_like_a_scanner)
            seconds: list[list[float]] = [[] for _ in ways]
            # The first run compiles the code, and is not counted.
            for run in range(1 + _RUNS):
                for way, (tree, options) in enumerate(ways):
                    os.environ["PYTHONPATH"] = str(tree / "LungLobeMR")
                    output = scratch / f"result-{pixels}-{run}-{way}"
                    seconds[way].append(measured("function", exam, "-o", output, *options)[1])
            old, plain, dicom = (statistics.median(each[1:]) for each in seconds)
            print(
                f"| {slices} × {frames} frames at {pixels}² | {old:.1f} | {plain:.1f} "
                f"| {dicom:.1f} | {dicom / old:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
