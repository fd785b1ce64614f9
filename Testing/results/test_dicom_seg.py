from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LOBES
from lobemr.errors import InputError
from lobemr.exams.reading import read_exam
from lobemr.images.grid import Grid
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample, same_voxels_on
from lobemr.images.volume import Volume
from lobemr.labels.label_maps import read_labels
from lobemr.phantom import write_exam
from lobemr.reports.parametric_maps import MAP_NAMES, write_parametric_map
from lobemr.results.result import Result


def result_for(folder, **options):
    """Random labels, so that a flip or a shift of one voxel shows."""
    exam = read_exam(folder, **options)
    voxels = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 3, 5]), exam.stack.grid.shape)
    labels = exam.stack.with_voxels(voxels)
    return Result(labels, sources=exam.sources, model_hashes={"lobes": "ab"})


def saved(result, path):
    result.save(path)
    return hd.seg.segread(path)


def assert_in_place(seg, labels):
    volume = seg.get_volume(combine_segments=True, relabel=False)
    grid = Grid(volume.array.shape, np.diag([-1, -1, 1, 1]) @ volume.affine)
    assert np.array_equal(
        resample(Volume(volume.array, grid), labels.grid, linear=False).voxels, labels.voxels
    )


def references(seg):
    return [
        reference
        for frame in seg.PerFrameFunctionalGroupsSequence
        for reference in frame.DerivationImageSequence[0].SourceImageSequence
    ]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exam")
    write_exam(folder, slices=4, frames=3, pixels=27)
    return result_for(folder, frames=[0, 2, 1, 2])


def test_each_frame_refers_to_the_image_it_was_drawn_on_across_series(result, tmp_path):
    seg = saved(result, tmp_path / "a.dcm")
    assert_in_place(seg, result.labels)
    headers = {s.sop_instance_uid: pydicom.dcmread(s.path) for s in result.sources}
    for frame, reference in zip(seg.PerFrameFunctionalGroupsSequence, references(seg), strict=True):
        source = headers[reference.ReferencedSOPInstanceUID]
        position = frame.PlanePositionSequence[0].ImagePositionPatient
        assert np.allclose(position, source.ImagePositionPatient, atol=1e-3)
        assert reference.SpatialLocationsPreserved == "YES"
    assert {
        (series.SeriesInstanceUID, instance.ReferencedSOPInstanceUID)
        for series in seg.ReferencedSeriesSequence
        for instance in series.ReferencedInstanceSequence
    } == {(header.SeriesInstanceUID, uid) for uid, header in headers.items()}
    assert seg.StudyInstanceUID == source.StudyInstanceUID
    assert seg.FrameOfReferenceUID == source.FrameOfReferenceUID


def test_segments_keep_their_numbers_and_sides_though_one_is_empty(result, tmp_path):
    segments = saved(result, tmp_path / "a.dcm").SegmentSequence
    assert [(s.SegmentNumber, s.SegmentLabel) for s in segments] == [
        (s.label, s.name) for s in LOBES
    ]
    kind = segments[0].SegmentedPropertyTypeCodeSequence[0]
    assert kind.SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning == "Left"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"reviewed": True}, "AUTOMATIC"),
        ({"edited": True}, "SEMIAUTOMATIC"),
        ({"lung_mask_given": True}, "SEMIAUTOMATIC"),
    ],
)
def test_it_is_automatic_only_if_no_person_drew(result, tmp_path, change, expected):
    seg = saved(replace(result, **change), tmp_path / "a.dcm")
    assert {segment.SegmentAlgorithmType for segment in seg.SegmentSequence} == {expected}


def test_bare_files_in_any_order_and_labels_in_any_axis_order_will_do(result, tmp_path):
    files = tuple(source.path for source in result.sources[::-1])
    turned = replace(result, sources=files, labels=reorient(result.labels, np.eye(3)))
    assert_in_place(saved(turned, tmp_path / "a.dcm"), result.labels)


def test_an_exam_stripped_by_an_anonymiser_is_exported(tmp_path):
    def strip(dataset):
        del dataset.PatientBirthDate, dataset.AccessionNumber, dataset.FrameOfReferenceUID

    write_exam(tmp_path / "exam", slices=3, frames=1, pixels=16, edit=strip)
    result = result_for(tmp_path / "exam")
    assert_in_place(saved(result, tmp_path / "a.dcm"), result.labels)


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_values_that_dicom_does_not_allow_are_left_empty(tmp_path):
    odd = {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyTime": "09:00:00"}
    odd["PatientAge"] = "0Y"
    write_exam(tmp_path / "exam", slices=1, frames=1, pixels=8, edit=lambda d: d.update(odd))
    seg = saved(result_for(tmp_path / "exam"), tmp_path / "a.dcm")
    assert not any(seg[keyword].value for keyword in odd)
    assert seg.StudyDate


def test_an_exam_of_no_study_is_refused(tmp_path):
    write_exam(
        tmp_path / "exam", slices=1, frames=1, pixels=8, edit=lambda d: d.pop("StudyInstanceUID")
    )
    with pytest.raises(InputError, match="names no study"):
        saved(result_for(tmp_path / "exam"), tmp_path / "a.dcm")


@pytest.mark.filterwarnings("ignore:.*(encod|Encod)")
@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 192", "Müller^肺"),
        ("ISO_IR 144", "Иванов^Иван"),
        ("GB18030", "Wang^Xiao=王^小"),
        (["", "ISO 2022 IR 87"], "Yamada^Taro=山田^太郎"),
        ("ISO 2022 IR 87", "Yamada^Taro=山田^太郎"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞"),
        ("ISO 2022 IR 149", "Hong^Gildong=洪^吉洞"),
        ("ISO_IR 6", "Miller^Zoe"),
        ("", "Miller^Zoe"),
    ],
)
def test_the_patients_name_is_exported_as_spelled_and_is_in_no_warning(
    tmp_path, recwarn, character_set, name
):
    # Where a scanner names this set alone, it still writes Latin letters as ASCII.
    sets = ["", character_set] if character_set == "ISO 2022 IR 87" else character_set
    written = pydicom.valuerep.PersonName(name).encode(pydicom.charset.convert_encodings(sets))
    person = {"SpecificCharacterSet": character_set, "PatientName": written}
    write_exam(tmp_path / "exam", slices=1, frames=1, pixels=8, edit=lambda d: d.update(person))
    result = result_for(tmp_path / "exam")
    result.save(tmp_path / "seg.dcm")
    write_parametric_map(tmp_path / "map.dcm", "perfusion", result.labels, result.source_frames)
    for file in ("seg.dcm", "map.dcm"):
        found = pydicom.dcmread(tmp_path / file)
        assert (found.PatientName, found.get("SpecificCharacterSet", "")) == (name, sets)
    assert not [warning for warning in recwarn if name[:4] in str(warning.message)]


@pytest.mark.parametrize(
    "anatomy", [Anatomy(), Anatomy("inversus"), Anatomy(absent=frozenset({"LL"}))]
)
@pytest.mark.parametrize("box", [np.s_[:, :, :], np.s_[1:2, :, :]])
def test_any_anatomy_is_read_back_from_its_seg(result, tmp_path, anatomy, box):
    values = np.uint8([0, *(part.label for part in anatomy.structures)])
    labels = result.labels.cropped(box)
    labels = labels.with_voxels(np.random.default_rng(0).choice(values, labels.grid.shape))
    seg = saved(replace(result, labels=labels, anatomy=anatomy), tmp_path / "a.dcm")
    assert [s.SegmentLabel for s in seg.SegmentSequence] == [s.name for s in anatomy.structures]
    found = read_labels(tmp_path / "a.dcm")
    assert found.anatomy == anatomy
    assert np.array_equal(same_voxels_on(found.labels, labels.grid).voxels, labels.voxels)


def test_a_dicom_image_is_no_label_map(result):
    with pytest.raises(InputError, match="cannot be read as a DICOM Segmentation"):
        read_labels(result.sources[0].path)


@pytest.mark.parametrize("name", MAP_NAMES)
def test_a_parametric_map_holds_each_value_at_its_place_in_the_study(result, tmp_path, name):
    values = np.where(result.labels.voxels, result.labels.voxels / 7, np.nan).astype("f4")
    turned = reorient(result.labels.with_voxels(values), np.eye(3))
    write_parametric_map(tmp_path / "a.dcm", name, turned, result.source_frames)
    found = pydicom.dcmread(tmp_path / "a.dcm")
    headers = [pydicom.dcmread(source.path) for source in result.sources]
    assert found.SOPClassUID.name == "Parametric Map Storage"
    assert found.StudyInstanceUID == headers[0].StudyInstanceUID
    assert found.FrameOfReferenceUID == headers[0].FrameOfReferenceUID
    uids = [header.SOPInstanceUID for header in headers]
    frames = zip(found.PerFrameFunctionalGroupsSequence, found.pixel_array, strict=True)
    for (frame, pixels), reference in zip(frames, references(found), strict=True):
        index = uids.index(reference.ReferencedSOPInstanceUID)
        position = frame.PlanePositionSequence[0].ImagePositionPatient
        assert np.allclose(position, headers[index].ImagePositionPatient, atol=1e-3)
        assert np.array_equal(pixels, values[index], equal_nan=True)
    assert found.NumberOfFrames == len(values)
    window = found.SharedFunctionalGroupsSequence[0].FrameVOILUTSequence[0]
    assert window.WindowWidth >= 1 or window.VOILUTFunction == "LINEAR_EXACT"


def test_enhanced_multi_frame_is_referred_to_by_frame_number(shared_data, tmp_path):
    result = result_for(shared_data / "dicom" / "philips-enhanced-4d")
    seg = saved(result, tmp_path / "a.dcm")
    assert_in_place(seg, result.labels)
    assert {(r.ReferencedSOPInstanceUID, r.ReferencedFrameNumber) for r in references(seg)} == {
        (source.sop_instance_uid, source.frame_number) for source in result.sources
    }
    assert {r.ReferencedSOPClassUID.name for r in references(seg)} == {"Enhanced MR Image Storage"}


def test_an_unevenly_spaced_exam_keeps_its_voxels_and_lists_all_its_images(tmp_path):
    def shift(dataset):
        if dataset.SeriesNumber == 2:
            dataset.ImagePositionPatient[1] = f"{dataset.ImagePositionPatient[1] + 9:.4f}"

    write_exam(tmp_path / "exam", slices=4, frames=1, pixels=16, edit=shift)
    result = result_for(tmp_path / "exam")
    seg = saved(result, tmp_path / "a.dcm")
    assert_in_place(seg, result.labels)
    assert len(seg.SourceImageSequence) == 4
    assert "NO" in {reference.SpatialLocationsPreserved for reference in references(seg)}


def test_labels_without_their_dicom_are_refused(result, tmp_path):
    affine = result.labels.grid.affine.copy()
    affine[:3, 3] += 2000
    elsewhere = Volume(result.labels.voxels, Grid(result.labels.grid.shape, affine))
    for change in ({"sources": ()}, {"sources": (tmp_path / "gone",)}, {"labels": elsewhere}):
        with pytest.raises(InputError, match=r"\.seg\.nrrd"):
            replace(result, **change).save(tmp_path / "a.dcm")
    assert not list(tmp_path.iterdir())
