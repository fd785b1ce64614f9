"""Runs the tests of Testing/in_slicer in the 3D Slicer application.

    python Testing/run_in_slicer.py [NAME ...]
    Slicer --python-script Testing/run_in_slicer.py [NAME ...]

The first form starts the Slicer that `SLICER` names or that is on PATH, with default settings,
and under xvfb-run when there is no display. A NAME is a file, a class or a test, as unittest
writes them: `test_segmenting` or `test_segmenting.Segmenting.test_cancel_ends_the_worker`.
The exit status is 0 only if some test ran and none failed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import traceback
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parent / "in_slicer"
MODULES = [
    folder for folder in TESTS.parents[1].iterdir() if (folder / f"{folder.name}.py").is_file()
]


def find_slicer():
    return shutil.which(os.environ.get("SLICER") or "Slicer")


def running_in_slicer():
    return hasattr(sys.modules.get("slicer"), "app")


def launch(script, *arguments):
    """Run `script` in a Slicer that has this checkout's modules, and return the exit status."""
    if find_slicer() is None:
        sys.exit("No Slicer found. Put it on PATH, or set SLICER to its executable.")
    command = [Path(find_slicer()).absolute(), "--no-splash", "--testing"]
    command += ["--additional-module-paths", *MODULES]
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        command[:0] = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1600x1100x24"]
    if pictures := os.environ.get("LOBEMR_SCREENSHOTS"):
        os.environ["LOBEMR_SCREENSHOTS"] = str(Path(pictures).resolve())
    command += ["--python-script", script.resolve(), *arguments]
    # Without a DICOM database in its settings, Slicer leaves one in its working folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        return subprocess.call(command, cwd=scratch)


def load_missing_modules():
    import qt
    import slicer

    factory = slicer.app.moduleManager().factoryManager()
    missing = [folder for folder in MODULES if not factory.isLoaded(folder.name)]
    for folder in missing:
        factory.registerModule(qt.QFileInfo(str(folder / f"{folder.name}.py")))
    if missing and not factory.loadModules([folder.name for folder in missing]):
        raise RuntimeError("Slicer could not load the extension's modules.")


def run_tests(names):
    load_missing_modules()
    sys.path[:0] = [str(TESTS), str(TESTS.parent)]
    loader = unittest.TestLoader()
    names = [Path(name).name.removesuffix(".py") for name in names]
    suite = loader.loadTestsFromNames(names) if names else loader.discover(str(TESTS))
    result = unittest.TextTestRunner(stream=sys.stdout, verbosity=2).run(suite)
    if result.testsRun <= len(result.skipped):
        print("No test ran.")
        return 1
    return 0 if result.wasSuccessful() else 1


def main(names):
    if not running_in_slicer():
        sys.exit(launch(Path(__file__), *names))
    status = 1
    try:
        status = run_tests(names)
    except Exception:
        # Slicer would stay open after an exception, and a build would wait for ever.
        traceback.print_exc()
    sys.modules["slicer"].util.exit(status)


if __name__ == "__main__":
    main(sys.argv[1:])
