"""Installing a package into Slicer's Python without changing any that is there."""

import importlib
import importlib.metadata
import importlib.util
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import slicer

from lobemr.errors import InputError

ONNXRUNTIME = "onnxruntime>=1.17"
_OFFLINE = "For a PC with no network, see docs/install.md in the extension's documentation."


def ensure_installed(requirement: str, purpose: str, confirm: Callable[[str], bool]) -> None:
    """Ask through `confirm` and install, unless the package is there. `purpose` ends in a verb."""
    name = re.split(r"[<>=]", requirement)[0]
    if is_installed(name):
        return
    if not confirm(
        f"{purpose} the Python package {name}. Download it and install it into Slicer now?\n\n"
        "This is needed once. It changes no package that Slicer has, and sends none of your data."
    ):
        raise InputError(
            f"{purpose} {name}, which was not installed. Click the button again to install it. "
            + _OFFLINE
        )
    try:
        _pip_install(requirement)
    except (subprocess.CalledProcessError, OSError, RuntimeError) as error:
        raise InputError(
            f"Installing {name} failed. Check the network or proxy, and that you may write to "
            f"Slicer's folder. The application log has pip's output. {_OFFLINE}"
        ) from error
    if not is_installed(name):
        raise InputError(f"{name} was installed but is not found yet. Restart Slicer.")


def is_installed(name: str) -> bool:
    importlib.invalidate_caches()
    return importlib.util.find_spec(name) is not None


def pins() -> list[str]:
    """Every installed package at its present version, less any that pip could not parse."""
    names = {package.metadata["Name"] for package in importlib.metadata.distributions()} - {None}
    lines = (f"{name}=={importlib.metadata.version(name)}" for name in sorted(names))
    version = r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[\w.]+)?"
    return [line for line in lines if re.fullmatch(rf"[\w.-]+=={version}", line)]


def _pip_install(requirement: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text("\n".join(pins()), encoding="utf-8")
        slicer.util.pip_install([requirement, "--only-binary=:all:", "-c", str(constraints)])
