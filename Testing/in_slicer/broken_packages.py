"""Runs in a job's child process, which cannot import the other helpers as they need Qt."""

import sys


def call_with_first_on_path(folder, function, *arguments):
    """Slicer's launcher puts its own site-packages before PYTHONPATH, so that would not do."""
    sys.path.insert(0, folder)
    return function(*arguments)
