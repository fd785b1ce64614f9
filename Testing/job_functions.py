"""What tests run in a child process, which finds a function by its module's name."""

import os  # noqa: F401
import time
from pathlib import Path


def evaluate(expression, progress):
    return eval(expression)


def beat(path, progress):
    """Keep a file growing for at most a minute."""
    print("Begun")
    with Path(path).open("ab", buffering=0) as file:
        for _ in range(3000):
            file.write(b".")
            progress(0.25, "Still\nbeating")
            time.sleep(0.02)
