import pickle

import numpy as np
import pytest

from csv_rows import rows_in
from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.errors import InputError
from lobemr.images.image_files import read_volume, write_volume
from lobemr.phantom import chest
from lobemr.study import review
from lobemr.study.batch import run_batch
from lobemr.study.earlier_fissures import carry_fissures
from lobemr.study.study_pages import update_pages

FIRST, LATER = "007_first", "007_3-4"


@pytest.fixture
def study(visits):
    return visits / "out"


def row_of(study, name, case, lobe="RM"):
    rows = rows_in(study / f"{name}.csv")
    return next(row for row in rows if row["case"] == case and row["lobe"] in (lobe, ""))


def rerun(study):
    entries = run_batch(study.parent / "list.csv", study, keep_columns=["Notes"], workers=1)
    return {entry.case.name: entry for entry in entries}


def with_lower_fissure(opened, rows=3):
    """The right upper lobe takes the top of the middle lobe."""
    labels = opened.result.labels
    above = np.roll(labels.voxels, rows, axis=1)
    return labels.with_voxels(np.where((labels.voxels == 4) & (above == 3), 3, labels.voxels))


def test_accepting_a_correction_updates_the_tables_and_outlives_the_next_batch(study):
    before = float(row_of(study, "function", FIRST)["volume_ml"])
    opened = pickle.loads(pickle.dumps(review.open_case(study, FIRST)))
    assert (
        opened.maps.grid.matches(opened.image.grid) and opened.analysis.summary.defects.voxels.any()
    )
    review.accept(opened, "Dr A", with_lower_fissure(opened))
    row = row_of(study, "function", FIRST)
    assert (row["edited"], row["reviewed"], row["reader"]) == ("yes", "yes", "Dr A")
    assert float(row["volume_ml"]) < before - 10
    assert float(row_of(study, "changes", LATER)["volume_change_ml"]) > 10
    assert review.list_cases(study)[-1].case.name == FIRST

    update_pages(study)
    assert "Reviewed by Dr A" in (study / "subjects" / "007.html").read_text("utf-8")
    own = {r["lobe"]: r for r in rows_in(study / "cases" / FIRST / "function.csv")}
    assert own["RM"]["volume_ml"] == row["volume_ml"]
    assert rerun(study)[FIRST].resumed
    assert row_of(study, "function", FIRST) == row
    assert not list(study.rglob("*-kept-*"))


def test_a_case_accepted_as_it_is_is_reviewed_but_not_edited(study):
    opened = review.open_case(study, "008")
    assert list(opened.analysis.other_maps) == ["xenon"] and opened.maps is None
    assert review.save_draft(opened, "Dr A", opened.result.labels) is opened
    opened = review.accept(opened, "Dr A", opened.result.labels)
    assert (opened.entry.edited, opened.entry.reviewed) == (False, True)
    opened = review.save_draft(opened, "Dr A", with_lower_fissure(opened))
    assert (opened.entry.edited, opened.entry.reviewed) == (True, False)
    assert np.array_equal(
        review.open_case(study, "008").result.labels.voxels, opened.result.labels.voxels
    )


def test_two_readers_cannot_overwrite_each_other(study):
    mine, yours = (review.open_case(study, "008") for _ in range(2))
    saved = review.accept(mine, "Dr A", with_lower_fissure(mine)).result.labels
    with pytest.raises(review.ChangedMeanwhile, match=r"Dr A .* lobes-kept-1\.nii\.gz"):
        review.accept(yours, "Dr B", with_lower_fissure(yours, 1))
    with pytest.raises(review.ChangedMeanwhile):
        review.exclude(yours, "Dr B", "Coughed")
    folder = study / "cases" / "008"
    assert np.array_equal(read_volume(folder / "lobes.nii.gz").voxels, saved.voxels)
    kept = read_volume(folder / "lobes-kept-1.nii.gz")
    assert np.array_equal(kept.voxels, with_lower_fissure(yours, 1).voxels)

    again = review.open_case(study, "008")
    review.accept(again, "Dr B", kept)
    assert np.array_equal(read_volume(folder / "lobes-kept-2.nii.gz").voxels, saved.voxels)


def test_an_excluded_case_has_its_reason_and_no_numbers_until_it_is_taken_back(study):
    review.exclude(review.open_case(study, FIRST), "Dr A", "Coughed")
    rerun(study)
    row = row_of(study, "function", FIRST)
    assert (row["excluded"], row["reader"], row["vdp_percent"]) == ("Coughed", "Dr A", "")
    assert not rows_in(study / "changes.csv")
    review.exclude(review.open_case(study, FIRST), "Dr A", "")
    assert row_of(study, "changes", LATER)["vdp_change"]


def test_declared_anatomy_holds_in_the_next_batch_and_is_not_compared_silently(study):
    opened = review.declare_anatomy(
        review.open_case(study, LATER), "Dr A", Declared.parse("", "RM")
    )
    assert 4 not in opened.result.labels.voxels
    update_pages(study)
    assert rerun(study)[LATER].resumed
    assert row_of(study, "function", LATER)["notes"] == "Absent."
    assert "anatomy differs" in row_of(study, "changes", LATER, "RU")["notes"]


def test_lobes_from_another_grid_are_checked_and_a_readers_own_are_not(study):
    opened = review.open_case(study, "008")
    labels = opened.result.labels
    rolled = labels.with_voxels(np.roll(labels.voxels, 8, axis=1))
    with pytest.raises(InputError, match="does not lie on"):
        review.accept(opened, "Dr A", rolled.cropped(np.s_[:, 1:, :]))
    assert review.accept(opened, "Dr A", rolled).entry.edited


def test_lobes_can_be_drawn_for_a_refused_case(tmp_path):
    body = chest(slices=6, pixels=48)
    write_volume(body.image.with_voxels(0 * body.image.voxels), tmp_path / "in" / "a.nii")
    run_batch(tmp_path / "in", tmp_path / "out")
    opened = review.open_case(tmp_path / "out", "a")
    assert opened.entry.failure and opened.result is None
    opened = review.accept(opened, "Dr A", body.lobes)
    assert (opened.entry.failure, opened.entry.edited) == ("", True)
    assert float(row_of(tmp_path / "out", "lobes", "a")["volume_ml"]) > 0


def test_a_reviewed_visits_fissures_are_offered_for_the_next(study):
    later = review.open_case(study, LATER)
    assert review.earlier_fissures(later) is None
    first = review.open_case(study, FIRST)
    corrected = review.accept(first, "Dr A", with_lower_fissure(first, 5)).result.labels.voxels
    labels, visit = review.earlier_fissures(later)
    own = later.result.labels.voxels
    assert visit == "first" and np.array_equal(labels.voxels > 0, own > 0)
    assert abs(np.sum(labels.voxels == 4) / np.sum(corrected == 4) - 1) < 0.1
    assert np.sum(own == 4) > 1.2 * np.sum(corrected == 4)


def test_fissures_are_carried_into_a_grown_chest_in_other_slices():
    earlier = chest(slices=9, pixels=64, size=0.7, breath=-0.5).lobes
    later = chest(slices=7, pixels=80, size=0.8, breath=0.5).lobes
    undivided = later.with_voxels(np.uint8([0, 1, 1, 3, 3, 3])[later.voxels])
    carried = carry_fissures(earlier, undivided, Anatomy())
    assert (carried.voxels == later.voxels)[later.voxels > 0].mean() > 0.93
