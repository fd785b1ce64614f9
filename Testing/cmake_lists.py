"""Rewrites each module's CMake file lists from the files that exist.

A file that is not listed works from a checkout, and is missing from the built extension.
"""

import re

from run_in_slicer import MODULES

_LIST = re.compile(r"set\((MODULE_PYTHON_(?:SCRIPTS|RESOURCES))\s([^)]*)\)")


def existing(module):
    files = sorted(
        path.relative_to(module).as_posix()
        for path in module.rglob("*")
        if path.is_file() and path.name != "CMakeLists.txt"
    )
    shipped = [name for name in files if not re.search(r"(^|/)(\.|__pycache__)|\.egg-info", name)]
    return {
        "MODULE_PYTHON_SCRIPTS": [name for name in shipped if name.endswith(".py")],
        "MODULE_PYTHON_RESOURCES": [name for name in shipped if not name.endswith(".py")],
    }


def listed(module):
    text = (module / "CMakeLists.txt").read_text().replace("${MODULE_NAME}", module.name)
    return {name: sorted(files.split()) for name, files in _LIST.findall(text)}


def rewrite(module):
    path, files = module / "CMakeLists.txt", existing(module)
    text = _LIST.sub(lambda m: "\n  ".join([f"set({m[1]}", *files[m[1]], ")"]), path.read_text())
    path.write_text(text, newline="\n")


if __name__ == "__main__":
    for module in MODULES:
        rewrite(module)
