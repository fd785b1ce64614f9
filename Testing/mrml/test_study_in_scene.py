"""Going through a study's cases in a scene, alone and beside another reader."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

import vtk

from lobemr.anatomy.anatomy import Declared
from lobemr.anatomy.structures import RIGHT_MIDDLE, RIGHT_UPPER
from lobemr.errors import InputError
from lobemr.images.image_files import read_volume
from lobemr.study.review import ChangedMeanwhile
from LungLobeMRLib.bridge.segment_reading import all_segments, labels_of, segment_ids
from LungLobeMRLib.bridge.volume_nodes import volume_of
from LungLobeMRLib.logic.exam_nodes import case_of, stack_of
from LungLobeMRLib.logic.exam_state import state_of
from LungLobeMRLib.logic.node_analysis import add_result, analysis_of, decide
from LungLobeMRLib.logic.study_review import StudyReview
from review_study import BROKEN, FIRST, LATER, STILL, lower_fissure, row_of, write_study


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("review"))


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


@pytest.fixture
def said():
    return []


@pytest.fixture
def reading(scene, study, said):
    """Make a reader who has a case open."""
    made = []

    def start(name, reader="Dr A"):
        made.append(review := StudyReview(scene, study, study.parent / "spare", said.append))
        review.reader = reader
        review.open(name)
        return review

    yield start
    for review in made:
        review.close()


def voxels(review):
    return labels_of(review.case.node).voxels


def test_each_case_comes_with_its_own_image_and_maps_and_leaves_nothing(scene, study, reading):
    review = reading(BROKEN)
    assert review.entries[0].case.name == BROKEN and review.case.image is None
    empty = scene.GetNumberOfNodesByClass("vtkMRMLStorableNode")
    for name in (FIRST, STILL, LATER):
        review.open(name)
        image = stack_of(node := review.case.node)
        stored = read_volume(study / "cases" / name / "image.nii.gz")
        assert case_of(image) == name and np.array_equal(volume_of(image).voxels, stored.voxels)
        assert bool(analysis_of(node).maps) == (name != STILL) != bool(analysis_of(node).other_maps)
    review.open(BROKEN)
    review.tidy()
    assert scene.GetNumberOfNodesByClass("vtkMRMLStorableNode") == empty
    with pytest.raises(InputError, match="not open"):
        review.case.accept("Dr A")
    assert row_of(study, FIRST)["edited"] == "no"


def test_a_correction_comes_back_and_is_reviewed_only_once_accepted(study, reading):
    review, before = reading(FIRST), float(row_of(study, FIRST, "function")["volume_ml"])
    drawn = lower_fissure(review.case.node)
    review.open(LATER)
    assert [row_of(study, FIRST)[key] for key in ("edited", "reviewed")] == ["yes", "no"]
    review.open(FIRST)
    assert np.array_equal(voxels(review), drawn)
    review.case.accept("Dr A")
    row = row_of(study, FIRST, "function")
    assert (row["reviewed"], row["reader"]) == ("yes", "Dr A") and float(row["volume_ml"]) < before
    assert not review.case.list_kept()


def test_next_passes_over_what_is_done_or_open_elsewhere(reading):
    review = reading(BROKEN)
    order = [entry.case.name for entry in review.entries]
    review.case.exclude("Dr A", "Unreadable")
    other = reading(order[1], "Dr B")
    review.read_list()
    assert [entry.case.name for entry in review.entries] == order
    assert review.find_next() == order[2]
    review.open(order[1])
    assert review.is_shared and not other.is_shared
    other.close()
    review.open(order[3])
    assert review.find_next() == order[1]


def test_what_was_read_ahead_is_never_shown_in_place_of_another_or_a_newer_case(reading):
    review = reading(BROKEN)
    name = review.find_next()
    review.read_ahead()
    other = reading(name, "Dr B")
    drawn = lower_fissure(other.case.node)
    other.close()
    review.open(name)
    assert np.array_equal(voxels(review), drawn)
    review.read_ahead()
    review.open(BROKEN)
    assert review.case.name == BROKEN


@pytest.mark.parametrize("as_draft_first", [False, True])
def test_of_two_readers_the_second_keeps_their_lobes_and_the_first_too(
    study, reading, as_draft_first
):
    second = reading(FIRST, "Dr B")
    mine = lower_fissure(second.case.node, 1)
    if as_draft_first:
        second.save_draft()
    first = reading(FIRST)
    theirs = lower_fissure(first.case.node, 3)
    first.case.accept("Dr A")
    with pytest.raises(ChangedMeanwhile):
        second.case.accept("Dr B")
    assert row_of(study, FIRST)["reader"] == "Dr A"

    second.open(FIRST)
    assert np.array_equal(voxels(second), theirs) and second.case.has_unused_work
    [kept] = second.case.list_kept()
    second.case.start_from_file(kept)
    assert np.array_equal(voxels(second), mine)
    second.case.accept("Dr B")
    second.open(FIRST)
    assert row_of(study, FIRST)["reader"] == "Dr B" and not second.case.has_unused_work
    second.case.start_from_file(second.case.list_kept()[0])
    assert np.array_equal(voxels(second), theirs)


def test_corrections_outlive_the_loss_of_the_drive(study, reading, said):
    review = reading(FIRST)
    drawn = lower_fissure(review.case.node)
    away = study.rename(study.with_name("away"))
    review.close()
    assert "They were kept" in said[0] and not study.exists()
    away.rename(study)
    assert not reading(LATER).case.list_kept()
    case = reading(FIRST).case
    case.start_from_file(*case.list_kept())
    assert np.array_equal(labels_of(case.node).voxels, drawn)


def test_segments_that_are_no_valid_lobes_are_kept_and_cannot_be_accepted(study, reading, said):
    review = reading(STILL)
    node, key = review.case.node, segment_ids(review.case.node)[RIGHT_UPPER]
    node.GetSegmentation().CopySegmentFromSegmentation(node.GetSegmentation(), key)
    with pytest.raises(InputError):
        review.case.accept("Dr A")
    review.open(STILL)
    assert len(all_segments(review.case.node)) == 5 and "not in the study" in said[0]
    review.case.start_from_file(*review.case.list_kept())
    assert len(all_segments(review.case.node)) == 6
    review.case.start_again()
    review.case.accept("Dr A")
    assert row_of(study, STILL)["edited"] == "no"


def test_a_reviewed_visit_gives_the_next_its_fissures(study, reading):
    review = reading(LATER)
    assert not review.has_reviewed_visit()
    review.open(FIRST)
    lower_fissure(review.case.node, 4)
    review.case.accept("Dr A")
    review.read_list()
    review.open(STILL)
    assert not review.has_reviewed_visit()
    review.open(LATER)
    before = voxels(review)
    assert review.has_reviewed_visit()
    assert review.case.start_from_visit() == row_of(study, FIRST)["visit"]
    assert np.array_equal(voxels(review) > 0, before > 0)
    assert np.sum(voxels(review) == 4) < 0.9 * np.sum(before == 4)
    review.case.start_again()
    assert np.array_equal(voxels(review), before) and not review.save_draft()


def test_a_declared_anatomy_divides_the_lungs_again(study, reading):
    review = reading(STILL)
    job = review.case.start_declaring("Dr A", Declared.parse("usual", "RM"))
    job.result()
    job.close()
    review.open(STILL)
    assert RIGHT_MIDDLE not in segment_ids(review.case.node)
    review.case.accept("Dr A")


def test_a_slice_that_is_left_out_leaves_the_studys_numbers(study, reading):
    review = reading(FIRST)
    decide(review.case.node, lambda a: replace(a, review=replace(a.review, skip_slices=(3,))))
    shown = analysis_of(review.case.node).rows[-1]
    review.open(LATER)
    row = row_of(study, FIRST, "function", "lung")
    assert float(row["ventilation_covered_percent"]) < 90
    assert float(row["vdp_percent"]) == pytest.approx(shown["vdp_percent"], abs=0.01)


def test_the_last_visit_is_shown_as_it_was_just_accepted_and_on_one_scale(study, reading):
    review = reading(FIRST)
    first = state_of(review.case.node)
    review.read_ahead()
    drawn = lower_fissure(review.case.node)
    review.case.accept("Dr A")
    review.read_list()
    review.open(LATER)
    later = state_of(review.case.node)
    assert first.last is None and later.last.date == "2024-02-12"
    assert np.array_equal(later.last.analysis.segmentation.labels.voxels, drawn)
    assert later.context.colour_ranges == first.context.colour_ranges
    change = next(row for row in later.context.changes if row["lobe"] == "RM")["vdp_change"]
    assert change == pytest.approx(float(row_of(study, LATER, "changes")["vdp_change"]), abs=0.01)


def test_moving_image_and_lobes_together_is_no_correction(scene, study, reading):
    case, matrix = reading(STILL).case, vtk.vtkMatrix4x4()
    matrix.SetElement(2, 3, 40)
    move = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    move.SetMatrixTransformToParent(matrix)
    for node in (case.image, case.node):
        node.SetAndObserveTransformNodeID(move.GetID())
    case.accept("Dr A")
    assert [row_of(study, STILL)[key] for key in ("edited", "reviewed")] == ["no", "yes"]


def test_further_lobes_on_a_cases_image_stay_in_the_scene(scene, reading):
    review = reading(STILL)
    own = add_result(scene, analysis_of(review.case.node), image := review.case.image, "Own")
    review.open(FIRST)
    review.tidy()
    assert scene.IsNodePresent(own) and stack_of(own) is image
