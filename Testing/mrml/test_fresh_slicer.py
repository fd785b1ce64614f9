"""The panels must open in a Slicer that lacks our packages, since it is they that install them."""

import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
NOT_IN_SLICER = {"onnxruntime", "matplotlib", "openpyxl", "threadpoolctl", "tqdm", "highdicom"}
NOT_IN_SLICER |= {"nibabel", "reportlab"}


def test_what_the_panels_import_on_opening_needs_only_what_slicer_has():
    modules = {
        node.module
        for path in ROOT.glob("*/*Lib/**/*.py")
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lobemr")
    }
    assert len(modules) > 40
    block = f"import sys; sys.modules.update(dict.fromkeys({NOT_IN_SLICER}))"
    code = f"{block}; import {', '.join(sorted(modules))}; assert 'torch' not in sys.modules"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "LungLobeMR", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
