import json

import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

from fissure_drawing import FRONT, line_on, mirrored, raised, sides_in, stack, true_strokes
from LobeEvaluationLib.reference.blank_reference import start_reference
from LobeEvaluationLib.reference.reference_files import Destination, save_reference
from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.anatomy.structures import LOBES, LUNGS
from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.fissures.kinds import FISSURES, LEFT_OBLIQUE, fissures_of
from lobemr.images.image_files import read_volume, write_volume
from lobemr.labels.label_maps import read_labels
from LungLobeMRLib.bridge.segment_reading import label_map_of, labels_of
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.volume_nodes import add_volume
from LungLobeMRLib.fissures.drawing import draw_stroke

TRUTH = stack().lobes


@pytest.fixture
def image(scene):
    return add_volume(scene, stack().image, "Stack")


@pytest.fixture
def started(scene, image):
    mask = TRUTH.with_voxels(TRUTH.voxels > 0)
    return start_reference(image, add_volume(scene, mask, "Lung", "vtkMRMLLabelMapVolumeNode"))


@pytest.fixture
def drawn(started):
    for stroke in true_strokes(TRUTH):
        draw_stroke(started, stroke.fissure, stroke.points, FRONT)
    return started


@pytest.mark.parametrize(
    ("situs", "absent", "becomes"),
    [("inversus", "", range(7)), ("", "RM", [0, 1, 2, 3, 3, 5]), ("", "RM,RL", [0, 1, 2, 3, 3, 3])],
)
def test_a_reference_has_the_lobes_that_were_declared(
    scene, image, tmp_path, situs, absent, becomes
):
    truth = mirrored(TRUTH) if situs else TRUTH
    truth = truth.with_voxels(np.uint8(becomes)[truth.voxels])
    mask = add_volume(
        scene, truth.with_voxels(truth.voxels > 0), "Lung", "vtkMRMLLabelMapVolumeNode"
    )
    declared = Declared.parse(situs, absent)
    node, anatomy = start_reference(image, mask, declared), declared.apply_to(Anatomy())
    for fissure in fissures_of(anatomy).values():
        lines = [line_on(truth, fissure, number) for number in range(truth.grid.shape[0])]
        for line in [line for line in lines if len(line) > 9][::3]:
            draw_stroke(node, fissure, line, FRONT)
    destination = Destination(tmp_path, "A", "007")
    save_reference(node, destination)
    saved = read_labels(destination.labels)
    assert saved.anatomy == anatomy
    assert (saved.labels.voxels == truth.voxels)[truth.voxels > 0].mean() > 0.97


def test_only_the_outline_of_a_result_enters_a_reference(scene, image):
    result = add_segmentation(scene, TRUTH, LOBES, "Lobes")
    node = start_reference(image, result)
    assert label_map_of(node).anatomy.structures == LUNGS
    assert np.array_equal(labels_of(node).voxels, sides_in(TRUTH).voxels)
    assert np.array_equal(labels_of(result).voxels, TRUTH.voxels)


def test_split_makes_the_same_voxels_from_the_saved_strokes(drawn, tmp_path):
    to = Destination.typed(tmp_path, " Zoë  B. ", "007")
    save_reference(drawn, to)
    assert to.labels == tmp_path / "Zoë B" / "007.nii.gz"
    assert "Zoë B" in json.loads((tmp_path / "Zoë B" / "007.json").read_bytes())["notes"][0]
    write_volume(sides_in(TRUTH), tmp_path / "lung.nii.gz")
    options = [f"--{key}={to.strokes(key)}" for key in FISSURES]
    assert main(["split", f"{tmp_path}/lung.nii.gz", *options, "-o", f"{tmp_path}/a.nii.gz"]) == 0
    assert np.array_equal(read_volume(tmp_path / "a.nii.gz").voxels, labels_of(drawn).voxels)
    assert np.array_equal(read_volume(to.labels).voxels, labels_of(drawn).voxels)


def test_an_earlier_reference_is_refused_or_set_aside(drawn, tmp_path):
    to = Destination.typed(tmp_path, "A", "007")
    save_reference(drawn, to)
    first = {file.name: file.read_bytes() for file in to.earlier_files()}
    draw_stroke(drawn, LEFT_OBLIQUE, raised(TRUTH, LEFT_OBLIQUE, 9, 15), FRONT)
    with pytest.raises(InputError, match="exists already"):
        save_reference(drawn, to)
    kept = save_reference(drawn, to, replace=True)
    assert {file.name: file.read_bytes() for file in kept.iterdir()} == first
    assert to.labels.read_bytes() != first["007.nii.gz"]
    assert save_reference(drawn, to, replace=True) != kept


def test_an_unfinished_reference_is_not_saved(started, tmp_path):
    draw_stroke(started, LEFT_OBLIQUE, raised(TRUTH, LEFT_OBLIQUE, 9, 0), FRONT)
    with pytest.raises(InputError, match="right oblique fissure"):
        save_reference(started, Destination.typed(tmp_path, "A", "007"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("reader", ["", "  ", "..", "A/B", "A\\B", "nul", "who?"])
def test_a_name_that_cannot_be_a_folder_is_refused(tmp_path, reader):
    with pytest.raises(InputError, match="reader's name"):
        Destination.typed(tmp_path, reader, "007")
