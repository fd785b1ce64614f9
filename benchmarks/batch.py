"""Whether a batch ten times larger takes ten times the time and no more memory.

    python benchmarks/batch.py [--exams 20]

The exams are generated stacks of 8 slices at 256². Needs Linux.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from lobemr.images.image_files import write_volume
from lobemr.phantom import chest

# The kernel counts the parent's memory in a child's peak unless the child reports its own.
COMMAND = """
import re, resource, sys
from lobemr.cli.main import main
main(sys.argv[1:])
own, workers = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
cpu = own.ru_utime + own.ru_stime + workers.ru_utime + workers.ru_stime
print(cpu, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], workers.ru_maxrss)
"""


def measure(folder: Path, count: int, *, again: bool = False) -> None:
    started = time.perf_counter()
    words = [sys.executable, "-c", COMMAND, "batch", folder / "exams", "-o", folder / "out"]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()
    wall = time.perf_counter() - started
    if not lines[0].startswith(f"Segmented {count} of {count}"):
        raise SystemExit(lines[0])
    if again and not lines[1].endswith(f"earlier run: {count}."):
        raise SystemExit("The second run did not take over every case. Did a model change?")
    label = f"{count}, all done before" if again else f"{count}"
    cpu, main_kb, worker_kb = map(float, lines[-1].split())
    print(f"| {label} | {wall:.1f} | {cpu:.1f} | {main_kb / 1024:.0f} | {worker_kb / 1024:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exams", type=int, default=20, help="size of the smaller batch")
    smaller = parser.parse_args().exams
    images = [chest(pixels=256, size=size).image for size in (0.7, 1.0)]
    print("| Exams | Wall (s) | CPU (s) | Main process (MB) | Largest worker (MB) |")
    print("|---|---|---|---|---|")
    for count in (smaller, 10 * smaller):
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for number in range(count):
                write_volume(images[number % len(images)], folder / "exams" / f"case{number}.nii")
            measure(folder, count)
            if count > smaller:
                measure(folder, count, again=True)


if __name__ == "__main__":
    main()
