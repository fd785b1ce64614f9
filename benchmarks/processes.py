"""Time and memory of a `lobemr` command in a process of its own. Needs Linux."""

import os
import subprocess
import sys
import time

# The kernel counts the parent's memory in a child's peak unless the child reports its own.
_COMMAND = """
import re, sys
from lobemr.cli.main import main
status = main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
sys.exit(status)
"""


def keep_to_two_cores() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def measured(*words: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of one command."""
    cpu, start = sum(os.times()[2:4]), time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _COMMAND, *map(str, words)], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    wall = time.perf_counter() - start
    return wall, sum(os.times()[2:4]) - cpu, int(done.stdout.split()[-1]) * 1024 / 1e6
