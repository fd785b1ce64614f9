import re

import pytest
from PIL import Image

from cmake_lists import existing, listed
from run_in_slicer import MODULES

each_module = pytest.mark.parametrize("module", MODULES, ids=lambda module: module.name)


@each_module
def test_the_lists_hold_exactly_the_files_that_exist(module):
    assert listed(module) == existing(module), "Run: python Testing/cmake_lists.py"


@each_module
def test_the_extension_builds_the_module(module):
    root = (module.parent / "CMakeLists.txt").read_text()
    assert module.name in re.findall(r"^add_subdirectory\((\w+)\)", root, re.MULTILINE)


def test_models_recipes_and_the_icon_are_shipped():
    (module,) = (module for module in MODULES if module.name == "LungLobeMR")
    resources = set(listed(module)["MODULE_PYTHON_RESOURCES"])
    for task in ("lung", "lobes"):
        assert {f"lobemr/models/{task}/model.onnx", f"lobemr/recipes/{task}.toml"} <= resources
    with Image.open(module / "Resources/Icons/LungLobeMR.png") as icon:
        assert icon.size == (128, 128)
