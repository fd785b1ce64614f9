"""One exam, with a mask, a heart rate and a correction, gives the same tables by every way in."""

import shutil
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("slicer", reason="needs the slicer-core wheel")

from csv_rows import rows_in
from lobemr.analysis.request import Request
from lobemr.cli.main import main
from lobemr.exams.reading import read_exam
from lobemr.functional.exam_maps import Settings
from lobemr.images.image_files import read_volume, write_volume
from lobemr.phantom import chest, write_exam
from lobemr.study import review
from LungLobeMRLib.bridge.segment_writing import write_labels
from LungLobeMRLib.logic.analysing import start_analysis
from LungLobeMRLib.logic.exporting import export_folder
from LungLobeMRLib.logic.node_analysis import analysis_of
from LungLobeMRLib.logic.opening import open_exam


def lower_fissure(labels):
    moved = (labels.voxels == 4) & (np.roll(labels.voxels, 2, axis=1) == 3)
    assert moved.any()
    return labels.with_voxels(np.where(moved, 3, labels.voxels))


def correct(folder):
    path = Path(folder, "lobes.nii.gz")
    write_volume(lower_fissure(read_volume(path)), path)
    return str(path)


def tables_in(folder):
    return [rows_in(Path(folder, f"{name}.csv")) for name in ("function", "slices", "lobes")]


def test_command_batch_review_and_panel_give_identical_tables(scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_exam(tmp_path / "exam", slices=6, frames=48, pixels=64)
    # Drawn after breathing in, so that every way must look for the frames that it fits.
    write_volume(chest(slices=6, pixels=64, breath=1).lobes, mask := tmp_path / "mask.nii.gz")

    command = ["function", "exam", "-o", "command", "--pulse", "74"]
    assert main([*command, "--lung-mask", str(mask)]) == 0
    assert main([*command, "--lobes", correct("command")]) == 0

    Path("list.csv").write_text("case,path,lung_mask,pulse\na,exam,mask.nii.gz,74\n")
    assert main(["batch", "list.csv", "-o", "batch"]) == 0
    opened = review.open_case(shutil.copytree(tmp_path / "batch", tmp_path / "review"), "a")
    assert opened.result.frames != read_exam("exam").frames
    assert opened.maps.settings.pulse_bpm == 74
    review.save_draft(opened, "Reader", lower_fissure(opened.result.labels))
    correct("batch/cases/a")
    assert main(["batch", "list.csv", "-o", "batch"]) == 0

    request = Request(lung_mask=mask, function=Settings(pulse_bpm=74))
    node = start_analysis(open_exam(scene, tmp_path / "exam"), request).result()
    write_labels(node, lower_fissure(analysis_of(node).segmentation.labels))
    export_folder(node, tmp_path / "panel")

    expected = tables_in("command")
    lung = expected[0][-1]
    assert lung["edited"] == "yes" and float(lung["vdp_percent"]) > 10
    for folder in ("batch/cases/a", "review/cases/a", "panel"):
        assert tables_in(folder) == expected, folder
    for study in ("batch", "review"):
        assert lung.items() <= rows_in(Path(study, "function.csv"))[-1].items()
