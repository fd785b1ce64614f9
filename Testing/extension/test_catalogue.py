import json
import re
from pathlib import Path

from lobemr.version import VERSION

ROOT = Path(__file__).parents[2]


def test_the_catalogue_entry_is_named_and_filed_as_the_cmake_project():
    cmake = (ROOT / "CMakeLists.txt").read_text()
    name = re.search(r"^project\((\w+)\)", cmake, re.MULTILINE)[1]
    entry = json.loads((ROOT / f"{name}.json").read_text())
    assert f'set(EXTENSION_CATEGORY "{entry["category"]}")' in cmake


def test_the_citation_gives_the_current_version():
    assert f"version: {VERSION}" in (ROOT / "CITATION.cff").read_text().splitlines()
