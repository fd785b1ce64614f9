import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

from ct_files import small_ct
from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE, LUNGS
from lobemr.errors import InputError
from lobemr.images.resample import same_voxels_on
from lobemr.phantom import chest
from lobemr.synthesis.pusterla import preparation
from lobemr.synthesis.pusterla.manifest import read_manifest
from lobemr.synthesis.pusterla.variants import Variant
from LungLobeMRLib.bridge.segment_reading import all_segments
from LungLobeMRLib.bridge.segment_writing import add_segmentation, write_labels
from LungLobeMRLib.bridge.volume_nodes import add_volume, volume_of
from PseudoMRSynthLib import slow_steps
from PseudoMRSynthLib.preview import Preview
from PseudoMRSynthLib.scene_chest import Chest, add_labelled

TRUTH = small_ct().lobes


@pytest.fixture
def ct(scene):
    return add_volume(scene, small_ct().image, "Doe Jane")


@pytest.fixture
def labelled(ct):
    return Chest(ct, add_labelled(ct, TRUTH, "model-labelled"))


@pytest.fixture
def preview(labelled, monkeypatch):
    monkeypatch.setattr(preparation, "PLANE_MM", 20.0)
    preview = Preview(labelled, labelled.state, preparation.prepare(*labelled.volumes()))
    preview.draw(Variant(12, 1))
    return preview


def without_middle_lobe(node):
    write_labels(node, TRUTH.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[TRUTH.voxels]))


@pytest.mark.parametrize("offset", [0, 9])
def test_lobes_are_known_by_their_numbers_however_the_file_was_loaded(scene, ct, offset):
    numbers = TRUTH.with_voxels(np.where(TRUTH.voxels, TRUTH.voxels + offset, 0))
    segmentation = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    write_labels(segmentation, TRUTH, LOBES)
    for segment in all_segments(segmentation).values():
        segment.SetName(f"Segment_{segment.GetLabelValue() + offset}")
        segment.SetTerminology("")
    label_map = add_volume(scene, numbers, "lobes", "vtkMRMLLabelMapVolumeNode")
    for node in (segmentation, label_map, add_volume(scene, numbers, "lobes")):
        lobes = same_voxels_on(Chest(ct, node).volumes()[1], TRUTH.grid)
        np.testing.assert_array_equal(lobes.voxels, TRUTH.voxels)
        assert Chest(ct, node).lobes_by == "given"


def test_lungs_and_other_segments_are_not_lobes(scene, ct):
    lungs = TRUTH.with_voxels(np.uint8(LUNG_LABEL_OF_LOBE)[TRUTH.voxels])
    with pytest.raises(InputError, match="whole lungs"):
        Chest(ct, add_segmentation(scene, lungs, LUNGS, "Lungs")).volumes()
    with pytest.raises(InputError, match="empty"):
        Chest(ct, scene.AddNewNodeByClass("vtkMRMLSegmentationNode")).volumes()


def test_an_edit_of_the_lobes_is_noticed_and_recorded(labelled, preview):
    assert (labelled.lobes_by, preview.is_stale) == ("model-labelled", False)
    without_middle_lobe(labelled.lobes)
    assert (labelled.lobes_by, preview.is_stale) == ("model-labelled, then edited", True)


def test_redrawing_reuses_its_nodes_but_never_one_that_was_changed(scene, preview):
    image, lobes, before = preview.image, preview.lobes, volume_of(preview.image).voxels
    lobes.GetImageData().GetPointData().GetScalars().Fill(1)
    lobes.GetImageData().Modified()
    preview.draw(Variant(12, 2))
    assert preview.image is image
    assert not np.array_equal(volume_of(image).voxels, before)
    assert preview.lobes is not lobes
    preview.remove()
    assert not scene.IsNodePresent(image)
    assert scene.IsNodePresent(lobes)
    assert volume_of(lobes).voxels.all()


def test_an_mr_is_refused_before_anything_is_installed(scene):
    mr = add_volume(scene, chest(pixels=48).image, "MR")
    with pytest.raises(InputError, match="Hounsfield"):
        slow_steps.start_labelling(mr, "lungmask", install=pytest.fail)


def test_removing_the_ct_ends_its_labelling(scene, ct):
    run = slow_steps.start_labelling(ct, "model")
    scene.RemoveNode(ct)
    assert not run.running
    with pytest.raises(InputError, match="removed"):
        run.result()
    assert not run.job.running


def test_a_ct_joins_a_set_without_its_nodes_name_even_after_the_scene_closes(scene, ct, tmp_path):
    lobes = add_segmentation(scene, TRUTH, LOBES, "Doe Jane lobes")
    run = slow_steps.start_adding_one(tmp_path, Chest(ct, lobes), "CF012", 120)
    scene.Clear(True)
    assert "CTs in the set: 1" in run.result()
    run.close()
    (member,) = read_manifest(tmp_path)
    assert (member.subject, member.use) == ("CF012", "train")
    assert "Doe" not in (tmp_path / "manifest.csv").read_text()
