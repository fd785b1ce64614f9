import shutil
from collections import Counter

import numpy as np
import pytest

from ct_files import small_ct, write_ct, write_dicom_ct
from lobemr.cli.main import main
from lobemr.datasets.subject_split import next_use, strip_visit
from lobemr.errors import InputError
from lobemr.images.image_files import read_volume, write_volume
from lobemr.storage.locking import locked
from lobemr.synthesis.ct import stack_folder
from lobemr.synthesis.ct.adding import add_volumes
from lobemr.synthesis.ct.scans import find_scans
from lobemr.synthesis.ct.set_folder import SHARES
from lobemr.synthesis.pusterla.manifest import read_manifest
from lobemr.synthesis.pusterla.preparation import mirror_lobes, mirror_volume
from lobemr.synthesis.pusterla.training_set import TrainingSet
from lobemr.synthesis.pusterla.variants import Variant

UIDS = [f"1.3.6.1.4.1.14519.5.2.1.6279.6001.{number}0522570364" for number in (1, 2, 3)]


@pytest.fixture
def cts(tmp_path):
    for person, name in enumerate("abc"):
        write_ct(tmp_path / "cts" / f"{name}.nii.gz", person)
    return tmp_path / "cts"


@pytest.fixture
def luna(tmp_path):
    """Sub-folders of CTs, and a folder of lung masks with the same names."""
    for person, uid in enumerate(UIDS):
        write_ct(tmp_path / "luna" / f"subset{person % 2}" / f"{uid}.mhd", person)
        write_ct(tmp_path / "luna" / "seg-lungs-LUNA16" / f"{uid}.mhd", lobes=False)
    return tmp_path / "luna"


def uses(folder):
    return {member.name: member.use for member in read_manifest(folder)}


def test_a_set_draws_what_the_command_writes_for_one_ct(synth, cts, output, tmp_path):
    synth(cts)
    assert sorted(uses(output).values()) == ["test", "train", "validate"]
    training = TrainingSet(output, "train")
    (member,) = training.subjects
    alone = [cts / f"{member.name}.nii.gz", "--lobes", cts / f"{member.name}_lobes.nii.gz"]
    one = ["--thickness", "18", "--sigma", "1", "-o", tmp_path / "one"]
    assert main(["synth", *map(str, alone + one)]) == 0
    written = read_volume(tmp_path / "one" / "fwhm18-sigma1" / "image.nii.gz")
    np.testing.assert_array_equal(
        training.stack(member, Variant(18, 1)).image.voxels, written.voxels
    )

    first, again, other = (training.sample(np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert first[0].shape == (256, 256)
    np.testing.assert_array_equal(first[0] > 0, first[1] > 0)
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first[0], other[0])


def test_luna16_is_taken_as_it_is_downloaded(synth, luna, output):
    assert "Left out: 0" in synth(luna)
    assert list(uses(output)) == UIDS


@pytest.mark.parametrize(
    "text",
    [
        "{0}\n\n{2}.mhd\n",
        "seriesuid,coordX,diameter_mm\n{0},1,5\n{0},2,6\n{2},3,4\n",
        "\ufeffChosen\r\n\r\nFile;Note\r\nsubset0\\{0}.mhd;x\r\n;\r\nsubset0/{2}.mhd;\r\n",
    ],
    ids=["names", "annotations", "spreadsheet"],
)
def test_a_list_selects_from_the_folder(luna, output, text):
    (path := luna / "list.csv").write_bytes(text.format(*UIDS).encode())
    scans = find_scans(luna, path, None, output, print)
    assert [(scan.name, scan.problem) for scan in scans] == [(UIDS[0], ""), (UIDS[2], "")]


def test_a_list_gives_people_and_uses_and_names_what_is_missing(synth, cts, output):
    rows = "path,Patient ID,Split\na.nii.gz,X,\nb.nii.gz,x,Validation\nc.nii.gz,Y,\nd.nii.gz,Z,\n"
    (cts / "list.csv").write_text(rows)
    assert "line 5: No CT has that path" in synth(cts / "list.csv")
    assert uses(output) == {"a": "validate", "b": "validate", "c": "train"}


def test_a_list_cannot_put_one_strip_visit_two_splits(synth, cts, output):
    (cts / "list.csv").write_text("path,subject,use\na.nii.gz,X,train\nb.nii.gz,X,test\n")
    assert "are of one person" in synth(cts / "list.csv")
    assert len(uses(output)) == 1


def test_a_manifest_that_was_edited_to_leak_is_refused(tmp_path):
    (tmp_path / "manifest.csv").write_text("id,subject,use\na,X,train\nb,x,test\n")
    with pytest.raises(InputError, match="same subject is in both train and test"):
        TrainingSet(tmp_path, "train")


def test_scans_of_one_person_share_a_split(synth, output, tmp_path):
    cts = tmp_path / "cts"
    write_ct(cts / "P07_visit1.nii.gz", 0)
    write_ct(cts / "P07_visit2.nii.gz", 1)
    write_ct(cts / "original.nii.gz", 2)
    write_ct(cts / "copy.nrrd", 2)
    for person, name in ((3, "spring"), (4, "autumn")):
        write_dicom_ct(cts / name, person, "4711", "Meier^Eva")
        write_volume(small_ct().lobes, cts / f"{name}_lobes.nii.gz")
    synth(cts)
    found = uses(output)
    pairs = (
        ("P07_visit1", "P07_visit2"),
        ("original", "copy"),
        tuple(n for n in found if n.startswith("4711")),
    )
    assert sorted([found[name] for name in pair] for pair in pairs) == [
        [use, use] for use in ("test", "train", "validate")
    ]


@pytest.mark.parametrize(
    ("names", "people"),
    [
        (("sub-01_ses-1_ct", "sub-01_ses-2_ct"), 1),
        (("CF12_insp", "CF12_exp", "CF12_2023"), 1),
        (("patient1", "patient10"), 2),
        (("LIDC-IDRI-0001", "LIDC-IDRI-0002"), 2),
        (UIDS, 3),
    ],
)
def test_names_tell_people_apart(names, people):
    assert len(set(map(strip_visit, names))) == people


def test_people_are_split_in_the_papers_shares():
    found = []
    for _ in range(100):
        found.append(next_use(found, SHARES))
    assert Counter(found) == {"train": 70, "validate": 15, "test": 15}


def test_a_patients_name_is_neither_printed_nor_stored(synth, output, tmp_path):
    write_dicom_ct(tmp_path / "cts" / "Doe_Jane")
    write_volume(small_ct().lobes, tmp_path / "cts" / "Doe_Jane_lobes.nii.gz")
    write_dicom_ct(tmp_path / "cts" / "Roe_Rick", 1, "P2", "Roe^Rick", modality="MR")
    printed = synth(tmp_path / "cts")
    assert "Prepared: 1" in printed
    assert "not CT" in printed
    stored = [p.read_text() for p in output.rglob("*") if p.suffix in (".csv", ".json")]
    everything = " ".join([printed, *stored, *(path.name for path in output.iterdir())])
    assert not any(name in everything for name in ("Doe", "Jane", "Roe", "Rick"))


def test_a_stopped_run_resumes_to_the_same_set(synth, cts, output, tmp_path, monkeypatch):
    whole, written = tmp_path / "whole", []
    assert main(["synth", str(cts), "-o", str(whole)]) == 0

    def write_then_stop(volume, path):
        write_volume(volume, path)
        written.append(path)
        if len(written) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(stack_folder, "write_volume", write_then_stop)
        assert main(["synth", str(cts), "-o", str(output)]) == 130
    assert len(uses(output)) == 1
    assert "Prepared: 2. From an earlier run: 1" in synth(cts)
    for path in (path for path in whole.rglob("*") if path.suffix in (".csv", ".json")):
        assert (output / path.relative_to(whole)).read_text() == path.read_text()


def test_new_and_changed_cts_are_prepared_and_nobody_changes_split(synth, cts, output, tmp_path):
    synth(cts)
    before = uses(output)
    write_ct(cts / "0-new.nii.gz", 3)
    write_ct(cts / "b.nii.gz", 4)
    assert "Prepared: 2. From an earlier run: 2" in synth(cts)
    synth(write_ct(tmp_path / "lone.nii", 5))
    assert uses(output) == {**before, "0-new": "train", "lone": "train"}


def test_lobes_that_were_corrected_in_the_set_stay(synth, cts, output):
    synth(cts)
    made = read_volume(path := output / "a" / "lobes.nii.gz")
    write_volume(made.with_voxels(made.voxels.clip(0, 4)), path)
    write_ct(cts / "a.nii.gz", 5)
    assert "was edited" in synth(cts)
    assert read_volume(path).voxels.max() == 4


def test_lobes_from_slicer_renew_the_cts_and_survive_a_rerun(synth, cts, output):
    synth(cts)
    before, lobes = uses(output), small_ct(1).lobes
    without_middle = lobes.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[lobes.voxels])
    assert "Saved as b" in add_volumes(output, small_ct(1).image, without_middle, "given")
    synth(cts)
    assert uses(output) == before
    assert 4 not in read_volume(output / "b" / "lobes.nii.gz").voxels


def test_a_bad_file_is_left_out_and_the_rest_goes_on(synth, cts, output):
    (cts / "b.nii.gz").write_bytes(b"torn")
    assert "Left out b: " in synth(cts)
    assert list(uses(output)) == ["a", "c"]


def test_lobes_come_from_a_folder_by_name(synth, cts, output, tmp_path):
    (tmp_path / "mine").mkdir()
    for name in "ab":
        shutil.move(cts / f"{name}_lobes.nii.gz", tmp_path / "mine" / f"{name}.nii.gz")
    (cts / "c_lobes.nii.gz").unlink()
    assert "Left out c: The folder of lobes has no files" in synth(
        cts, "--lobes", tmp_path / "mine"
    )
    assert list(uses(output)) == ["a", "b"]


def test_folders_that_cannot_serve_are_refused(refusal, cts, output, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "no CTs" in refusal(tmp_path / "empty")
    assert "not a folder" in refusal(cts, "--lobes", tmp_path / "absent")
    output.mkdir()
    assert "Choose another" in refusal(output)
    (output / "manifest.csv").write_text("id,use\nmine,train\n")
    assert "did not make" in refusal(cts)


def test_a_set_keeps_one_lung_area(synth, refusal, cts):
    synth(cts, "--lung-area", 90)
    assert "90 cm²" in refusal(cts, "--lung-area", 120)


def test_a_second_run_into_one_folder_is_told_that_it_is_in_use(refusal, cts, output):
    with locked(output):
        assert "in use" in refusal(cts)
        assert "in use" in refusal(cts / "a.nii.gz", "--lobes", cts / "a_lobes.nii.gz")


def test_a_dicom_ct_keeps_the_name_that_it_has_in_the_set(synth, output, tmp_path):
    write_dicom_ct(tmp_path / "cts" / "spring")
    write_volume(small_ct().lobes, tmp_path / "cts" / "spring_lobes.nii.gz")
    (tmp_path / "cts" / "list.csv").write_text("path,id\nspring,first\n")
    synth(tmp_path / "cts" / "list.csv")
    assert "From an earlier run: 1" in synth(tmp_path / "cts")
    assert list(uses(output)) == ["first"]


def test_a_mirrored_ct_keeps_its_sides_alone_and_joins_a_set_as_its_mirror_image(
    synth, output, tmp_path
):
    write_volume(mirror_volume(small_ct().image), ct := tmp_path / "cts" / "m.nii.gz")
    write_volume(mirror_lobes(small_ct().lobes), lobes := tmp_path / "cts" / "m_lobes.nii.gz")
    synth(ct, "--lobes", lobes, "--thickness", 12, "--sigma", 1)
    alone = read_volume(output / "fwhm12-sigma1" / "lobes.nii.gz").voxels
    assert set(np.unique(alone)) >= {1, 2, 3, 5, 6} and (alone == 4).sum() == 0
    synth(tmp_path / "cts")
    assert read_manifest(output)[0].notes["mirrored"] == "yes"
    assert set(np.unique(read_volume(output / "m" / "lobes.nii.gz").voxels)) == set(range(6))
