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
    "demo": "generate a free-breathing exam, and write its lobes, maps and page",
    "function": "map ventilation and perfusion of one exam, and count defects by lobe",
    "segment": "segment the lungs and lobes of one exam",
    "stack": "write the 3D stack that 'segment' would work on",
    "batch": "segment a folder or a list of exams",
    "quantify": "align any map to the lobes, and give its statistics by lobe",
    "inflation": "give each lobe's volume in inspiration and expiration, and its change",
    "split": "divide a lung mask into lobes along drawn fissures",
    "evaluate": "compare segmentations with references",
    "synth": "make pseudo-MR from a CT, or a training set from many",
    "train": "train a model from a recipe or a TOML config",
    "score": "score a lobe model on a training set's pseudo-MR, by thickness and blur",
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
    parser = argparse.ArgumentParser(prog="lobemr", description="Lung lobes on MRI.")
    parser.add_argument("--version", action="version", version=f"lobemr {VERSION}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        # Importing only the chosen command keeps start-up short.
        if words[:1] == [name]:
            command = importlib.import_module(f"lobemr.cli.{name}_command")
            command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    return command.run(arguments) or 0
