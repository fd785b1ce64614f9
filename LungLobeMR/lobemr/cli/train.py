"""`lobemr train`."""

import argparse
from pathlib import Path

from lobemr.errors import InputError
from lobemr.training.config import read_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG.toml")
    parser.add_argument("--data", type=Path, help="the data folder, in place of the config's")
    parser.add_argument("--output", type=Path, help="the run's folder, in place of the config's")


def run(arguments: argparse.Namespace) -> None:
    config = read_config(arguments.config, arguments.data, arguments.output)
    try:
        from lobemr.training.loop import train
    except ModuleNotFoundError as error:
        raise InputError(
            f'Training needs {error.name}. In the checkout, run: pip install ".[train]"'
        ) from error
    print(f"The best model is in {train(config)}")
