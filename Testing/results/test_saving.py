import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from lobemr.anatomy.structures import LOBES
from lobemr.errors import InputError
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.itk import to_itk
from lobemr.labels.label_maps import read_labels, read_lung_mask
from lobemr.labels.parts import read_segments
from lobemr.labels.sidecar import read_record


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.nrrd", "a.mha", "a.seg.nrrd", "A.NRRD"])
def test_label_values_are_fixed_even_when_a_lobe_is_empty(result, tmp_path, name):
    voxels = np.where(result.labels.voxels == 2, 0, result.labels.voxels)
    path = tmp_path / "Müller 肺, 1" / name
    record = replace(result, labels=result.labels.with_voxels(voxels)).save(path)
    labels, anatomy = read_labels(path)
    assert np.array_equal(read_volume(path).voxels, voxels)
    assert np.array_equal(labels.voxels, voxels)
    assert labels.grid.matches(result.labels.grid)
    assert anatomy.structures == LOBES
    assert sorted(path.parent.iterdir()) == sorted([path, record])


def test_a_seg_nrrd_names_every_segment(result, tmp_path):
    result.save(tmp_path / "a.seg.nrrd")
    found = [s[:2] for s in read_segments(tmp_path / "a.seg.nrrd")[1]]
    assert found == [(lobe.name, lobe.terminology) for lobe in LOBES]


def test_a_layered_segmentation_is_read_by_name_not_by_value(phantom, tmp_path):
    lobes = phantom.lobes
    layers = [lobes.voxels == 5, lobes.voxels == 0]
    image = sitk.Compose([to_itk(lobes.with_voxels(layer)) for layer in layers])
    for index, name in enumerate(["Right lower lobe", "Background"]):
        for key, value in {"ID": index, "Name": name, "Layer": index, "LabelValue": 1}.items():
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    sitk.WriteImage(image, tmp_path / "s.seg.nrrd")
    assert np.array_equal(read_labels(tmp_path / "s.seg.nrrd")[0].voxels, 5 * layers[0])
    assert np.array_equal(read_lung_mask(tmp_path / "s.seg.nrrd").voxels, layers[0])


def test_the_record_says_how_the_result_came_to_be_and_names_no_file(result, tmp_path):
    result = replace(result, frames=(np.int64(3),) * 8, inputs=(tmp_path / "Doe",), reviewed=True)
    text = result.save(tmp_path / "Doe.nii.gz").read_text()
    record = json.loads(text)
    assert "Doe" not in text
    assert (record["format_version"], record["frames"]) == (1, [3] * 8)
    assert record["model_hashes"] == {"lobes": "ab" * 32}
    assert (record["edited"], record["reviewed"]) == (False, True)
    assert [entry["lobe"] for entry in record["volumes"]] == ["LU", "LL", "RU", "RM", "RL"]


def test_neither_a_scanners_sidecar_nor_another_exports_record_is_overwritten(result, tmp_path):
    (tmp_path / "scan.json").write_text('{"EchoTime": 1}')
    assert result.save(tmp_path / "scan.nrrd").name == "scan.nrrd.json"
    assert (tmp_path / "scan.json").read_text() == '{"EchoTime": 1}'
    assert result.save(tmp_path / "a.nii.gz").name == "a.json"
    assert result.save(tmp_path / "a.seg.nrrd").name == "a.seg.nrrd.json"
    assert read_record(tmp_path / "a.nii.gz")["labels_ending"] == ".nii.gz"


@pytest.mark.parametrize("work", ["edited later", "saved as edited", "reviewed", "not ours"])
def test_someones_work_is_replaced_only_on_request(result, tmp_path, work):
    path = tmp_path / "a.nii.gz"
    if work != "not ours":
        result.save(path)
        replace(result, edited=work == "saved as edited", reviewed=work == "reviewed").save(path)
    if work in ("edited later", "not ours"):
        write_volume(result.labels.with_voxels(result.labels.voxels // 2), path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="left as it is"):
        result.save(path)
    assert path.read_bytes() == before
    result.save(path, overwrite=True)
    assert np.array_equal(read_volume(path).voxels, result.labels.voxels)


def test_an_input_is_never_replaced(result, tmp_path):
    path = tmp_path / "a.nii.gz"
    write_volume(result.image, path)
    for given in (path, tmp_path):
        with pytest.raises(InputError, match="input"):
            replace(result, inputs=(given,)).save(path, overwrite=True)
