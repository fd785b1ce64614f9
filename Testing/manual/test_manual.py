"""The manual's links lead somewhere, and its examples run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from lobemr.cli.main import COMMANDS, main
from manual_inputs import write_inputs

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# These take minutes to hours, or need lungmask's weights. Only their arguments are checked.
SLOW = re.compile(r"lobemr (train|score) |--model run/|--labeller|Total[sS]egmentator")
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text("utf-8")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples_in(page):
    """List the commands, and the Python that runs outside Slicer, as ("sh" or "python", text)."""
    found = []
    for language, text in BLOCK.findall(read(page)):
        if language == "python" and "slicer." not in text:
            found.append((language, text))
        elif language in ("sh", ""):
            for line in text.replace("\\\n", "").splitlines():
                if line.startswith("python -c "):
                    found.append(("python", shlex.split(line)[2]))
                found += [("sh", line)] * line.startswith("lobemr ")
    return found


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", read(page))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


def test_the_readme_leads_to_every_page_and_the_reference_to_every_command():
    assert all(f"(docs/{page.name}" in read(ROOT / "README.md") for page in ROOT.glob("docs/*.md"))
    assert all(f"`lobemr {name}" in read(ROOT / "docs" / "command-line.md") for name in COMMANDS)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.mark.parametrize("page", [*filter(examples_in, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    names = {}
    for language, text in examples_in(page):
        if language == "python":
            if "write_exam" in text:
                shutil.rmtree("exam")
            exec(text, names)
            continue
        words = shlex.split(text, comments=True)[1:]
        with monkeypatch.context() as patch:
            if SLOW.search(text):
                patch.setattr(f"lobemr.cli.{words[0]}_command.run", lambda arguments: 0)
            assert main(words) == 0, text
