import pytest

from lobemr.synthesis.ct.scans import find_lone_scan


@pytest.mark.parametrize(
    ("ct", "lobes"),
    [
        ("p1.nii", "p1_lobes.nii.gz"),
        ("p1.nii", "P1-Lobes.NII.GZ"),
        ("p1/CT.nii", "p1/Lobes.seg.nrrd"),
    ],
)
def test_lobes_beside_a_ct_are_found_in_any_letter_case(tmp_path, ct, lobes):
    for name in (ct, lobes, "p2_lobes.nii"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_lone_scan(tmp_path / ct).labels == tmp_path / lobes
