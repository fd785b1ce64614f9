"""Whether a study ten times larger takes ten times the time and no more memory.

    python benchmarks/batch.py [--exams 20 200] [--slices 8] [--frames 150] [--pixels 128]

Each exam is a synthetic time series as DICOM, and each subject has two. To spare the disk, all
subjects' files are hard links to the same two exports; every exam is still read and computed. With
--copy-results only two are, which is enough to time a rerun of a large study. Needs Linux.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from processes import keep_to_two_cores

from lobemr.phantom import write_exam
from lobemr.study import review

# The kernel counts the parent's memory in a child's peak unless the child reports its own.
COMMAND = """
import re, resource, sys
from lobemr.cli.main import main
main(sys.argv[1:])
own, workers = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
cpu = own.ru_utime + own.ru_stime + workers.ru_utime + workers.ru_stime
print(cpu, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], workers.ru_maxrss)
"""


def measure(table: Path, output: Path, count: int, *, again: bool = False) -> None:
    started = time.perf_counter()
    words = [sys.executable, "-c", COMMAND, "batch", table, "-o", output]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()
    wall = time.perf_counter() - started
    if f"With ventilation and perfusion: {count}." not in lines[0]:
        raise SystemExit(lines[0])
    if again and not lines[1].endswith(f"earlier run: {count}."):
        raise SystemExit("The second run did not take over every case. Did a model change?")
    label = f"{count}, all done before" if again else f"{count}"
    cpu, main_kb, worker_kb = map(float, lines[-1].split())
    print(f"| {label} | {wall:.0f} | {cpu:.1f} | {main_kb / 1024:.0f} | {worker_kb / 1024:.0f} |")


def write_list(folder: Path, count: int) -> Path:
    rows = ["subject,date,path"]
    for n in range(count):
        if not (exam := folder / "exams" / str(n)).exists():
            shutil.copytree(folder / f"visit{n % 2}", exam, copy_function=os.link)
        rows.append(f"S{n // 2},{2024 + n % 2}-01-01,{exam}")
    (table := folder / f"{count}.csv").write_text("\n".join(rows))
    return table


def time_review(output: Path) -> None:
    start = time.process_time()
    cases = review.list_cases(output)
    listed = time.process_time()
    opened = review.open_case(output, cases[0].case.name)
    shown = time.process_time()
    labels = opened.result.labels
    review.accept(opened, "A", labels.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[labels.voxels]))
    print(
        f"CPU s with {len(cases)} exams: list {listed - start:.2f}, open {shown - listed:.2f}, "
        f"accept a correction {time.process_time() - shown:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exams", type=int, nargs="+", default=[20, 200])
    for name, default in {"slices": 8, "frames": 150, "pixels": 128}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and leave the files")
    parser.add_argument("--copy-results", action="store_true", help="analyse only two exams")
    options = vars(parser.parse_args())
    counts, keep, copy = map(options.pop, ("exams", "keep", "copy_results"))
    keep_to_two_cores()
    with TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        for visit in (0, 1):
            write_exam(folder / f"visit{visit}", seed=visit, **options)
        print("| Exams | Wall (s) | CPU (s) | Main process (MB) | Largest worker (MB) |")
        print("|---|---|---|---|---|", flush=True)
        for count in counts:
            table, output = write_list(folder, count), folder / f"study-{count}"
            if copy:
                measure(write_list(folder, 2), output, 2)
                first = sorted((output / "cases").iterdir())
                for n in range(2, count):
                    name = first[n % 2].name.replace("S0", f"S{n // 2}")
                    shutil.copytree(first[n % 2], output / "cases" / name)
            measure(table, output, count)
        measure(table, output, count, again=True)
        time_review(output)


if __name__ == "__main__":
    main()
