import shutil
from dataclasses import replace

import numpy as np
import pytest

from lobemr import phantom
from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNG_LABEL_OF_LOBE
from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.exams.reading import read_exam
from lobemr.images.image_files import write_volume
from lobemr.images.orientation import AXIAL, reorient
from lobemr.results.result import Result
from lobemr.study import review
from lobemr.synthesis.pusterla.preparation import mirror_lobes, mirror_volume
from lobemr.training.recipes import read_recipe
from lobemr.training.site.cohort import check_cohort


def cohort_of(data, recipe="fine-tune", said=None, **changes):
    run = data.parent / "run"
    *_, config = read_recipe(recipe, {"data": data, "output": run, **changes}).stages.values()
    return check_cohort(config, run, (said if said is not None else []).append)


def content(cohort):
    return sorted((exam.digest, exam.case.use) for exam in cohort.exams)


def corrected(chest):
    return Result(chest.lobes, model_hashes={"lobes": "ab"}, edited=True)


@pytest.fixture(scope="module")
def expected(labelled_mr):
    return content(cohort_of(labelled_mr))


@pytest.fixture
def exams(labelled_mr, tmp_path):
    return shutil.copytree(labelled_mr, tmp_path / "exams")


@pytest.mark.parametrize(
    ("image", "labels"),
    [
        ("{}/Segmented stack.nrrd", "{}/Lung lobes.seg.nrrd"),
        ("{}/4 ufSSFP.nrrd", "{}/corrected by JS.nii.gz"),
        ("{}.nii.gz", "{}_lobes.nii.gz"),
        ("{}/T2 lung.nii.gz", "{}/lobes.nii.gz"),
        ("{}_image.mha", "{}.seg.nrrd"),
        ("images/{}.nii.gz", "labels/{}.nii.gz"),
        ("imagesTr/{}_0000.nii.gz", "labelsTr/{}.nii.gz"),
    ],
)
def test_common_layouts_give_the_same_cohort(tmp_path, chests, expected, image, labels):
    for number, chest in enumerate(chests):
        write_volume(reorient(chest.image, AXIAL), tmp_path / "in" / image.format(f"e{number}"))
        corrected(chest).save(tmp_path / "in" / labels.format(f"e{number}"))
    assert content(cohort_of(tmp_path / "in")) == expected


def test_the_modules_doubt_map_and_other_volumes_are_not_taken_for_the_exam(
    tmp_path, chests, expected
):
    for number, chest in enumerate(chests):
        folder = tmp_path / "in" / f"e{number}"
        write_volume(chest.image, folder / "4 ufSSFP.nrrd")
        write_volume(chest.lobes, folder / "Lung lobes doubt.nrrd")
        corrected(chest).save(folder / "Lung lobes.seg.nrrd")
    assert content(cohort_of(tmp_path / "in")) == expected
    write_volume(chests[0].lobes, tmp_path / "in" / "e0" / "perfusion.nrrd")
    with pytest.raises(InputError, match="2 images"):
        cohort_of(tmp_path / "in")


def test_a_list_as_a_spreadsheet_saves_it_gives_subjects_and_uses(exams):
    (exams / "list.csv").write_text(
        "Our study\n\nImage;Segmentation;Patient ID;Split\n"
        "Ann Smith\\image.nii.gz;Ann Smith\\lobes.nii.gz;7;Validation\n"
        "b/image.nii.gz;b/lobes.nii.gz;7;\nc/image.nii.gz;c/lobes.nii.gz;8;\n"
    )
    uses = [exam.case.use for exam in cohort_of(exams / "list.csv").exams]
    assert uses == ["validate", "validate", "train"]


def test_a_backup_beside_the_exams_does_not_stop_the_run(exams, expected):
    (exams / "backup.zip").touch()
    assert content(cohort_of(exams)) == expected


def test_a_manifest_keeps_test_cases_out(exams):
    (exams / "manifest.csv").write_text("id,use\nAnn Smith,test\nb,train\nc,validate\n")
    cohort = cohort_of(exams)
    assert [exam.case.name for exam in cohort.of_use("train")] == ["b"]
    assert [exam.case.name for exam in cohort.of_use("validate")] == ["c"]


def test_one_image_under_two_names_is_one_person(exams):
    shutil.copytree(exams / "b", exams / "d")
    (exams / "manifest.csv").write_text("id,use\nAnn Smith,\nb,train\nc,\nd,validate\n")
    with pytest.raises(InputError, match="are of one person"):
        cohort_of(exams)


def test_visits_of_one_person_cannot_be_split(exams):
    for visit, folder in enumerate(sorted(exams.iterdir())):
        folder.rename(exams / f"P07_visit{visit}")
    with pytest.raises(InputError, match="two people"):
        cohort_of(exams)


def test_a_batchs_output_counts_only_where_someone_corrected_it(tmp_path, chests):
    for number, chest in enumerate(chests):
        write_volume(chest.image, tmp_path / "in" / f"e{number}.nii.gz")
        result = replace(corrected(chest), edited=number > 0)
        result.save(tmp_path / "batch" / "cases" / f"e{number}" / "lobes.nii.gz")
    said = []
    cohort = cohort_of(tmp_path / "in", said=said, labels=tmp_path / "batch")
    assert [exam.case.name for exam in cohort.exams] == ["e1", "e2"]
    assert "nobody edited or reviewed them: 1" in said[0]


def test_a_time_series_is_read_at_the_frames_that_were_segmented(exams):
    film = phantom.write_exam(exams / "d" / "dicom", slices=4, pixels=48, frames=6)
    chosen = read_exam(exams / "d" / "dicom", frames=5)
    assert chosen.frames != read_exam(exams / "d" / "dicom").frames
    lobes = film.truth.lobes
    Result(lobes, frames=chosen.frames, edited=True).save(exams / "d" / "lobes.seg.nrrd")
    exam = cohort_of(exams).exams[-1]
    np.testing.assert_array_equal(exam.read().image.voxels, reorient(chosen.stack).voxels)


def test_lung_masks_train_the_lung_whichever_way_they_are_numbered(exams, chests):
    lungs = np.take(LUNG_LABEL_OF_LOBE, chests[1].lobes.voxels).astype(np.uint8)
    write_volume(chests[1].lobes.with_voxels((3 - lungs) % 3), exams / "b" / "lobes.nii.gz")
    np.testing.assert_array_equal(cohort_of(exams, "astley-3d").exams[1].read().labels, lungs)


@pytest.mark.parametrize(
    ("numbers", "cause"),
    [
        ((0, 4, 5, 1, 2, 3), "1 and 2 lie on the patient's right"),
        ((0, 2, 1, 5, 4, 3), "do not lie where their numbers say"),
        ((0, 20, 21, 22, 23, 24), "unknown labels"),
        ((0, 0, 0, 0, 0, 0), "empty"),
    ],
)
def test_wrong_labels_stop_the_run_before_it_writes(exams, chests, capsys, numbers, cause):
    labels = np.array(numbers, np.uint8)[chests[1].lobes.voxels]
    write_volume(chests[1].lobes.with_voxels(labels), exams / "b" / "lobes.nii.gz")
    run = exams.parent / "run"
    words = [
        "--set",
        "task=mr-lobes",
        "--set",
        "start_from=",
        "--set",
        "widths=[4]",
        "--set",
        "steps=1",
    ]
    assert main(["train", "fine-tune-lung", "--data", str(exams), "-o", str(run), *words]) == 1
    message = capsys.readouterr().err
    assert cause in message and "b: " in message
    assert not run.exists()


def test_cts_are_not_taken_for_mr(training_set):
    with pytest.raises(InputError, match="needs MR"):
        cohort_of(training_set)


def test_the_visits_in_one_top_folder_are_one_subject(exams):
    (exams / "CF012").mkdir()
    (exams / "Ann Smith").rename(exams / "CF012" / "2023")
    (exams / "b").rename(exams / "CF012" / "2024")
    uses = {exam.case.name: exam.case.use for exam in cohort_of(exams).exams}
    assert uses["CF012/2023"] == uses["CF012/2024"] != uses["c"]


def test_a_dicom_folders_name_is_in_no_message_and_not_in_the_split(exams, tmp_path):
    folder = exams / "Family_Given"
    film = phantom.write_exam(folder, slices=4, pixels=48, frames=2)
    write_volume(film.truth.lobes, exams / "Family_Given_lobes.nii.gz")
    cohort_of(exams).write_split(tmp_path / "split.csv")
    assert len((tmp_path / "split.csv").read_text().splitlines()) == 5
    assert "Family" not in (tmp_path / "split.csv").read_text()
    (exams / "Family_Given_lobes.nii.gz").write_bytes(b"torn")
    with pytest.raises(InputError, match="cannot be used") as refusal:
        cohort_of(exams)
    assert "Family" not in str(refusal.value)


def test_a_mirrored_person_teaches_the_lobes_as_their_mirror_image(exams, chests):
    write_volume(mirror_volume(chests[1].image), exams / "b" / "image.nii.gz")
    write_volume(mirror_lobes(chests[1].lobes), exams / "b" / "lobes.nii.gz")
    image, labels = cohort_of(exams).exams[1].read()
    np.testing.assert_array_equal(image.voxels, chests[1].image.voxels)
    np.testing.assert_array_equal(labels, chests[1].lobes.voxels)
    unmirrored = cohort_of(exams, "astley-3d").exams[1].read().image.voxels
    np.testing.assert_array_equal(unmirrored, chests[1].image.voxels[:, :, ::-1])


def test_a_person_with_a_lobe_removed_teaches_the_lung_and_not_the_lobes(exams, chests):
    operated = chests[1].lobes.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[chests[1].lobes.voxels])
    result = Result(operated, Anatomy(absent=frozenset({"RM"})), edited=True)
    result.save(exams / "b" / "lobes.nii.gz", overwrite=True)
    said = []
    assert len(cohort_of(exams, said=said).exams) == 2
    assert "b. The right middle lobe is absent" in said[0]
    assert len(cohort_of(exams, "fine-tune-lung").exams) == 3


def test_a_reviewed_study_is_a_training_set_without_its_exams(exams, tmp_path, chests):
    write_volume(phantom.chest(slices=4, pixels=48, seed=7).image, exams / "d" / "image.nii.gz")
    write_volume(phantom.chest(slices=4, pixels=48, seed=8).image, exams / "e" / "image.nii.gz")
    study = tmp_path / "study"
    assert main(["batch", str(exams), "-o", str(study), "--jobs", "1"]) == 0
    shutil.rmtree(exams)
    review.accept(review.open_case(study, "b"), "JS", chests[1].lobes, Anatomy())
    review.accept(review.open_case(study, "c"), "JS")
    review.exclude(review.accept(review.open_case(study, "d"), "JS"), "JS", "Moved")
    found = cohort_of(study).exams
    assert [exam.case.name for exam in found] == ["b", "c"]
    np.testing.assert_array_equal(found[0].read().labels, chests[1].lobes.voxels)
