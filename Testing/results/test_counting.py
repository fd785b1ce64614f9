import csv

import pytest

import lobemr
from lobemr.cli.main import main
from lobemr.exams.assembly import assemble_exam
from lobemr.phantom import breathing_exam


def read(path):
    return {row["lobe"]: row for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())}


@pytest.mark.parametrize("rule", ["reference", "xenon"])
def test_quantify_on_an_exams_own_maps_repeats_its_function_table(tmp_path, rule):
    known = breathing_exam(slices=3, frames=60, pixels=96)
    exam = assemble_exam([known.series], None)
    result = lobemr.measure_function(exam, rule=rule)
    result.save(folder := tmp_path / "exam")
    ours = read(folder / "function.csv")
    assert float(ours["lung"]["vessels_percent"]) > 0
    for name, share in (("ventilation", "vdp_percent"), ("perfusion", "qdp_percent")):
        files = [str(folder / f"{stem}.nii.gz") for stem in ("lobes", name)]
        assert main(["quantify", *files, "--rule", rule, "-o", str(tmp_path / "t.csv")]) == 0
        for lobe, row in read(tmp_path / "t.csv").items():
            assert (row["median"], row["defect_percent"]) == (ours[lobe][name], ours[lobe][share])
