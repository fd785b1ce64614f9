"""Installing packages into Slicer's Python without changing any that is there."""

import importlib
import importlib.metadata
import importlib.util
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import slicer

from lobemr.errors import InputError

# On Windows, later onnxruntimes need a newer C++ runtime than the one that Slicer ships.
_ONNXRUNTIME = "onnxruntime>=1.18.1,<1.21" if sys.platform == "win32" else "onnxruntime>=1.17"
# What lobemr needs and Slicer may lack. One question covers them all.
REQUIREMENTS = (
    _ONNXRUNTIME,
    "matplotlib>=3.8",
    "charset-normalizer>=3.3",
    "nibabel>=5.2",
    "openpyxl>=3.1",
    "reportlab>=4.2",
    "threadpoolctl>=3.1",
)
_OFFLINE = "For a PC with no network, see docs/install.md in the extension's documentation."


def ensure_installed(
    requirements: Sequence[str], purpose: str, confirm: Callable[[str], bool]
) -> None:
    """Install the packages that are missing, if `confirm` agrees. `purpose` ends in a verb."""
    names = {each: re.split(r"[<>=]", each)[0] for each in requirements}
    if not (missing := [each for each in names if not is_installed(names[each])]):
        return
    name = ", ".join(names[each] for each in missing)
    if not confirm(
        f"{purpose} these Python packages: {name}. Download and install them into Slicer now?\n\n"
        "This is needed once. It changes no package that Slicer has, and sends none of your data."
    ):
        raise InputError(
            f"{purpose} {name}, which was not installed. Click the button again to install it. "
            + _OFFLINE
        )
    try:
        _pip_install(missing)
    except (subprocess.CalledProcessError, OSError, RuntimeError) as error:
        raise InputError(
            f"Installing {name} failed. Check the network or proxy, and that you may write to "
            f"Slicer's folder. The application log has pip's output. {_OFFLINE}"
        ) from error
    if not all(map(is_installed, names.values())):
        raise InputError(f"{name} was installed but is not found yet. Restart Slicer.")


def is_installed(name: str) -> bool:
    importlib.invalidate_caches()
    return importlib.util.find_spec(name.replace("-", "_")) is not None


def list_pinned_packages() -> list[str]:
    """List each installed package at its present version, if pip can parse that."""
    names = {package.metadata["Name"] for package in importlib.metadata.distributions()} - {None}
    lines = (f"{name}=={importlib.metadata.version(name)}" for name in sorted(names))
    version = r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[\w.]+)?"
    return [line for line in lines if re.fullmatch(rf"[\w.-]+=={version}", line)]


def _pip_install(requirements: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text("\n".join(list_pinned_packages()), encoding="utf-8")
        slicer.util.pip_install(
            [
                *requirements,
                "--only-binary=:all:",
                "--disable-pip-version-check",
                "-c",
                str(constraints),
            ]
        )
