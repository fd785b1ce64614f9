"""Picks the subcommand, and turns the errors that users can put right into messages."""

import argparse
import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence

from lobemr.errors import user_message
from lobemr.version import VERSION

# Each is a module of this package with `add_arguments(parser)` and `run(arguments)`.
# `run` returns nothing, or an exit status.
COMMANDS = {
    "demo": "make a synthetic free-breathing exam, and write its lobes, maps and report",
    "function": "map the ventilation and perfusion of one exam, and measure defects by lobe",
    "segment": "segment the lungs and lobes of one exam",
    "stack": "write the 3D image that 'segment' would use, with one frame of each slice",
    "batch": "analyse a folder or a list of exams, and write the study's tables and summary",
    "quantify": "register other maps, such as xenon scans, to the lobes and measure them by lobe",
    "inflation": "measure each lobe's volume in inspiration and expiration, and its change",
    "split": "divide a lung mask into lobes along drawn fissures",
    "evaluate": "compare segmentations with reference segmentations",
    "synth": "make pseudo-MR images from one CT, or a training set from many",
    "train": "train a model from a recipe or a TOML file",
    "score": "score a lobe model on a training set's pseudo-MR, by slice thickness and blur",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # On Windows, redirected output is in a code page that lacks many letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Python would search every object for cycles as it exits, which takes half a second.
    atexit.register(gc.freeze)
    name = " ".join(["lobemr", *words[:1]])
    try:
        return _run(words)
    except KeyboardInterrupt:
        print(f"{name}: stopped.", file=sys.stderr)
        return 130
    except Exception as error:
        if (message := user_message(error)) is None:
            raise
        print(f"{name}: {message}", file=sys.stderr)
        return 1


def _run(words: list[str]) -> int:
    purpose = "Segment the lungs and lobes on MRI, and measure ventilation and perfusion by lobe."
    parser = argparse.ArgumentParser(prog="lobemr", description=purpose)
    parser.add_argument("--version", action="version", version=f"lobemr {VERSION}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        sentence = f"{summary[0].upper()}{summary[1:]}."
        subparser = subparsers.add_parser(name, help=summary, description=sentence)
        # Importing only the chosen command keeps start-up short.
        if words[:1] == [name]:
            command = importlib.import_module(f"lobemr.cli.{name}_command")
            command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    return command.run(arguments) or 0
