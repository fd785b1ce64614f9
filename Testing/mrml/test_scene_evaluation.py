import numpy as np
import pytest

slicer = pytest.importorskip("slicer")

from evaluation_cases import block_lobes, flat, metrics_of
from LobeEvaluationLib.result_nodes import ResultNodes
from LobeEvaluationLib.scene_study import SceneSource, scene_study
from lobemr.anatomy.structures import LOBES
from lobemr.evaluation.evaluating import evaluate
from lobemr.evaluation.report import tables_of
from lobemr.evaluation.sources import Source, find_study
from lobemr.images.image_files import write_volume
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.transforms import as_matrix, fill_image
from LungLobeMRLib.bridge.volume_nodes import add_volume
from table_rows import rows_of

REFERENCE, PREDICTION = block_lobes(), block_lobes(fissure=2, base=3)
EXPECTED = pytest.approx(flat(metrics_of(REFERENCE, PREDICTION)))


def numbers(study):
    ((comparison,),) = (each.values() for each in evaluate(study).comparisons.values())
    return flat({each.key: score.metrics for each, score in comparison.scores.items()})


def in_scene(scene, node):
    reference = add_volume(scene, REFERENCE, "Reference", "vtkMRMLLabelMapVolumeNode")
    return scene_study(SceneSource(reference), [SceneSource(node)])


@pytest.fixture
def untidy(scene):
    """A whole lung first, then lobes backwards: some known by name, some by terminology."""
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    masks = [("Whole lung", None, np.ones(PREDICTION.grid.shape, bool))]
    for lobe in reversed(LOBES):
        side, height, _ = lobe.name.lower().split()
        named = (
            (f"lung_{height}_lobe_{side}", None) if lobe.label % 2 else ("Neu", lobe.terminology)
        )
        masks.append((*named, PREDICTION.voxels == lobe.label))
    for name, terminology, mask in masks:
        layer = fill_image(slicer.vtkOrientedImageData(), mask)
        layer.SetImageToWorldMatrix(as_matrix(PREDICTION.grid.ijk_to_ras))
        segment = slicer.vtkSegment()
        segment.SetName(name)
        if terminology:
            segment.SetTerminology(terminology)
        segment.AddRepresentation("Binary labelmap", layer)
        node.GetSegmentation().AddSegment(segment)
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    assert node.GetSegmentation().GetNumberOfLayers() == 2
    return node


def test_shared_layers_give_the_same_numbers_in_the_scene_and_saved(scene, untidy, tmp_path):
    assert numbers(in_scene(scene, untidy)) == EXPECTED
    storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "case.seg.nrrd"))
    assert storage.WriteData(untidy)
    write_volume(REFERENCE, tmp_path / "case.nii.gz")
    study = find_study(Source(tmp_path / "case.nii.gz"), [Source(tmp_path / "case.seg.nrrd")])
    assert numbers(study) == EXPECTED


def test_no_table_holds_a_nodes_name(scene):
    evaluation = evaluate(in_scene(scene, add_segmentation(scene, PREDICTION, LOBES, "Doe^Jane")))
    assert "Method 1" in str(tables_of(evaluation))
    assert "Doe" not in str(tables_of(evaluation))


def test_a_segmentation_with_no_segments_misses_every_lobe(scene):
    found = numbers(in_scene(scene, scene.AddNewNodeByClass("vtkMRMLSegmentationNode")))
    assert [value for (_, name), value in found.items() if name == "dice"] == [0] * 6


def test_results_become_tables_and_plots_that_can_be_removed(scene):
    evaluation = evaluate(in_scene(scene, add_segmentation(scene, PREDICTION, LOBES, "Ours")))
    before = scene.GetNumberOfNodes()
    nodes = ResultNodes(scene, evaluation, tables_of(evaluation))
    dice = [row["dice"] for row in metrics_of(REFERENCE, PREDICTION).values()]
    assert [row["dice"] for row in rows_of(nodes.metrics)] == [round(d, 3) for d in dice]
    assert nodes.metrics.GetColumnTitle("xor") == "Relative error"
    plotted = nodes.charts["Dice by structure"].GetPlotSeriesNode().GetTableNode()
    assert [row["y"] for row in rows_of(plotted)] == dice
    nodes.remove()
    assert scene.GetNumberOfNodes() == before


def test_the_next_results_replace_all_but_a_renamed_table(scene):
    evaluation = evaluate(in_scene(scene, add_segmentation(scene, PREDICTION, LOBES, "Ours")))
    tables = tables_of(evaluation)
    kept = ResultNodes(scene, evaluation, tables).metrics
    kept.SetName("First try")
    count = scene.GetNumberOfNodes()
    ResultNodes(scene, evaluation, tables)
    assert scene.IsNodePresent(kept)
    assert scene.GetNumberOfNodes() == count + 1
