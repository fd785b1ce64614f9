"""Slicer's own reader and writer against ours."""

import numpy as np
import pytest

pytest.importorskip("slicer", reason="needs the slicer-core wheel")

from lobemr.anatomy.structures import LOBES
from lobemr.images.resample import resample
from lobemr.labels.label_maps import read_labels
from lobemr.phantom import chest
from lobemr.results.result import Result
from LungLobeMRLib.bridge.segment_reading import all_segments, labels_of


def test_slicer_reads_names_colours_and_place_and_we_read_what_it_saves(scene, tmp_path):
    lobes = chest(slices=6, pixels=32).lobes
    lobes = lobes.with_voxels(np.where(lobes.voxels == 2, 0, lobes.voxels))
    Result(lobes).save(tmp_path / "ours.seg.nrrd")
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "ours.seg.nrrd"))
    assert storage.ReadData(node)

    for segment, lobe in zip(all_segments(node).values(), LOBES, strict=True):
        assert (segment.GetName(), segment.GetTerminology()) == (lobe.name, lobe.terminology)
        assert 255 * np.array(segment.GetColor()) == pytest.approx(lobe.colour, abs=0.01)
    assert np.array_equal(labels_of(node, grid=lobes.grid).voxels, lobes.voxels)

    storage.SetFileName(str(tmp_path / "theirs.seg.nrrd"))
    assert storage.WriteData(node)
    labels, _ = read_labels(tmp_path / "theirs.seg.nrrd")
    assert np.array_equal(resample(labels, lobes.grid, linear=False).voxels, lobes.voxels)
