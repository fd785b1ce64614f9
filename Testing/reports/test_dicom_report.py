import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pytest

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.context import Context
from lobemr.analysis.reporting import write_reports
from lobemr.anatomy.anatomy import Anatomy
from lobemr.errors import InputError
from lobemr.exams.reading import read_exam
from lobemr.images.image_files import read_volume
from lobemr.images.resample import same_voxels_on
from lobemr.phantom import write_exam
from lobemr.reports.parametric_maps import write_parametric_map
from lobemr.results.result import Result


def run(program, *words):
    # dcmqi's programs come from a wheel, and lie beside Python.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if not (found := shutil.which(program, path=path)):
        pytest.skip(f"needs {program}")
    done = subprocess.run([found, *words], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    return done.stderr


def export(analysis, folder):
    folder.mkdir(exist_ok=True)
    write_reports(analysis, Context("CF1"), folder, dicom=True)
    return {path.stem: pydicom.dcmread(path) for path in sorted(folder.glob("*.dcm"))}


def assert_valid(folder):
    paths = list(folder.glob("*.dcm"))
    assert len(paths) >= 4
    for path in paths:
        assert "Error" not in run("dciodvfy", path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dicom")


@pytest.fixture(scope="module")
def files(analysis, folder):
    return export(analysis, folder)


def test_six_series_join_the_exams_study(analysis, files, folder):
    source = pydicom.dcmread(analysis.segmentation.source_frames[0][0])
    for each in files.values():
        for keyword in ("StudyInstanceUID", "PatientID", "PatientName", "StudyDate"):
            assert each[keyword].value == source[keyword].value
    assert len({each.SeriesInstanceUID for each in files.values()}) == 6
    assert len({each.SOPInstanceUID for each in files.values()}) == len(files) == 5 + 5
    red, _, blue = files["picture-03"].pixel_array.transpose(2, 0, 1).astype(int)
    assert (red - blue).min() < -100 < 100 < (red - blue).max()
    report = files["report"]
    pdf = report.EncapsulatedDocument[: report.EncapsulatedDocumentLength]
    assert pdf == (folder / "report.pdf").read_bytes()


def test_each_lobes_measurements_are_the_tables_and_refer_to_its_segment(analysis, files, folder):
    rows = {row["lobe"]: row for row in analysis.rows}
    content = hd.sr.srread(folder / "measurements.dcm").content
    groups = content.get_volumetric_roi_measurement_groups()
    for lobe, group in zip(analysis.segmentation.structures, groups, strict=True):
        values = {each.name.value: each.value for each in group.get_measurements()}
        assert values["vdp"] == pytest.approx(rows[lobe.key]["vdp_percent"], abs=1e-3)
        assert values["qdp"] == pytest.approx(rows[lobe.key]["qdp_percent"], abs=1e-3)
        segment = group.referenced_segment
        assert segment.referenced_sop_instance_uid == files["segmentation"].SOPInstanceUID
        described = files["segmentation"].SegmentSequence[segment.referenced_segment_numbers[0] - 1]
        assert described.SegmentLabel == group.tracking_identifier == lobe.name
    remarks = files["measurements"].ContentSequence[-1].ContentSequence
    assert f"Quality: {rows['lung']['quality']}." in [each.TextValue for each in remarks]


def test_uids_change_only_with_the_content(analysis, files, folder, tmp_path):
    def renewed(changed):
        found = export(changed, tmp_path)
        return {n for n, each in found.items() if each.SOPInstanceUID != files[n].SOPInstanceUID}

    assert not renewed(replace(analysis))
    assert all(p.read_bytes() == (folder / p.name).read_bytes() for p in tmp_path.iterdir())
    labels = analysis.segmentation.labels
    swapped = labels.with_voxels(np.uint8([0, 2, 1, 3, 4, 5])[labels.voxels])
    assert renewed(analysis.with_lobes(swapped)) == files.keys() - {"ventilation", "perfusion"}


def test_dciodvfy_finds_no_error(files, folder):
    assert_valid(folder)


def test_dciodvfy_finds_no_error_with_an_enhanced_source(shared_data, tmp_path):
    exam = read_exam(shared_data / "faults" / "enhanced-reference-class" / "exam")
    anatomy = Anatomy("inversus", frozenset({"LL"}))
    voxels = np.random.default_rng(0).choice(np.uint8([0, 1, 3, 5, 6]), exam.stack.grid.shape)
    result = Result(exam.stack.with_voxels(voxels), anatomy, exam.stack, sources=exam.sources)
    export(Analysis(result), tmp_path)
    write_parametric_map(tmp_path / "map.dcm", "perfusion", exam.stack, result.source_frames)
    assert_valid(tmp_path)


def test_images_of_other_studies_are_referred_to_as_such(tmp_path):
    def own_study(dataset):
        dataset.StudyInstanceUID = f"2.25.{dataset.SeriesNumber}"

    stack = write_exam(tmp_path / "exam", slices=5, frames=1, pixels=48, edit=own_study).truth.lobes
    sources = tuple(sorted((tmp_path / "exam").iterdir()))
    found = export(Analysis(Result(stack, image=stack, sources=sources)), tmp_path)
    assert len({each.StudyInstanceUID for each in found.values()}) == 1
    assert len(found["segmentation"].ReferencedSeriesSequence) == 1
    assert len(found["segmentation"].StudiesContainingOtherReferencedInstancesSequence) == 4
    assert_valid(tmp_path)


@pytest.mark.parametrize("name", ["ventilation", "perfusion"])
def test_dcmqi_reads_a_map_back_voxel_for_voxel(analysis, files, folder, tmp_path, name):
    run("paramap2itkimage", "--inputDICOM", folder / f"{name}.dcm", "--outputDirectory", tmp_path)
    ours = analysis.maps.within(name, analysis.segmentation.labels)
    theirs = same_voxels_on(read_volume(tmp_path / "pmap.nrrd"), ours.grid)
    assert np.array_equal(theirs.voxels, ours.voxels, equal_nan=True)


def test_dcmqi_reads_the_measurements(analysis, files, folder, tmp_path):
    found = tmp_path / "found.json"
    run("tid1500reader", "--inputDICOM", folder / "measurements.dcm", "--outputMetadata", found)
    volume = json.loads(found.read_text())["Measurements"][0]["measurementItems"][0]
    assert float(volume["value"]) == pytest.approx(analysis.rows[0]["volume_ml"], abs=1e-3)


def test_an_exam_that_was_not_dicom_is_refused(analysis, tmp_path):
    with pytest.raises(InputError, match="not read from DICOM"):
        export(Analysis(replace(analysis.segmentation, sources=())), tmp_path)
