import shutil

import pytest

from lobemr.images.image_files import write_volume
from lobemr.phantom import chest, write_exam
from lobemr.phantom.stack import perfusion_map
from lobemr.study import batch, case_work
from lobemr.study.batch import run_batch

LIST = """Subject;Visit;Date;path;Group;Age (y);Xenon;Notes;Surname
007;3-4;19.08.2024;later;treated;7,5;;=1+1;Weber
007;first;12.02.2024;earlier;treated;7;;;Weber
008;first;13.02.2024;still.nii.gz;control;-1;Smith_xenon.nii.gz;;Smith
"""


@pytest.fixture(scope="session")
def finished_study(tmp_path_factory):
    """Two visits of a child whose right upper lobe gets better, and a still image with a map."""
    root = tmp_path_factory.mktemp("visits")
    for seed, (name, defect_mm) in enumerate({"earlier": (60, 0), "later": (0, 0)}.items()):
        write_exam(root / name, slices=6, frames=48, pixels=64, seed=seed, defect_mm=defect_mm)
    body = chest(slices=6, pixels=64)
    write_volume(body.image, root / "still.nii.gz")
    write_volume(perfusion_map(body.lobes), root / "Smith_xenon.nii.gz")
    (root / "list.csv").write_text(LIST, encoding="utf-16")
    run_batch(root / "list.csv", root / "out", keep_columns=["Notes"], workers=1)
    return root


@pytest.fixture
def visits(finished_study, tmp_path):
    return shutil.copytree(finished_study, tmp_path / "visits")


@pytest.fixture
def in_this_process(monkeypatch):
    """Let a batch do without child processes, which is quicker and lets a test patch the work."""

    def run(doing, function, items, jobs):
        return ((item, function(item, None)) for item in items)

    monkeypatch.setattr(batch, "map_in_background", run)
    monkeypatch.setattr(case_work, "_WATCH_SECONDS", 0)
