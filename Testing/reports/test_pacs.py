import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image

import lobemr
from lobemr.phantom import write_exam

OWN_NETWORK = ("unshare", "--user", "--map-root-user", "--net")
# Debian keeps Orthanc and ip out of a user's path.
PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])


def write_visit(folder):
    """A time series, and a still image and a localiser in the same study."""
    write_exam(folder / "function", slices=5, frames=80, pixels=64)
    first = pydicom.dcmread(next((folder / "function").iterdir()))
    for number, name, slices in ((20, "t2_tse_cor", 8), (21, "localizer", 3)):
        study = {"StudyInstanceUID": first.StudyInstanceUID, "SeriesDescription": name}
        study |= {"ProtocolName": name, "SeriesNumber": number, "ScanningSequence": "SE"}
        study["SeriesInstanceUID"] = pydicom.uid.generate_uid()
        write_exam(folder / name, slices=slices, frames=1, edit=lambda d, new=study: d.update(new))
    return first.StudyInstanceUID


def test_a_visit_goes_from_the_scanner_to_its_study_in_a_pacs(tmp_path):
    for program in ("Orthanc", "storescp", "storescu", "ip", "unshare"):
        if not shutil.which(program, path=PATH):
            pytest.skip(f"needs {program}")
    if subprocess.run([*OWN_NETWORK, "true"], capture_output=True).returncode:
        pytest.skip("needs leave to make a network namespace")
    study = write_visit(tmp_path / "scanner")
    done = subprocess.run(
        [*OWN_NETWORK, sys.executable, Path(__file__).with_name("pacs_round_trip.py"), tmp_path],
        env=os.environ | {"PATH": PATH, "PYTHONPATH": str(Path(lobemr.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)

    assert found["made_while_arriving"] == 0
    assert found["before"].keys() == found["after"].keys() == {study}
    added = {k: len(v) for k, v in found["after"][study].items() if k not in found["before"][study]}
    assert added == {
        "LungLobeMR segmentation": 1,
        "LungLobeMR fractional ventilation": 1,
        "LungLobeMR perfusion-weighted signal": 1,
        "LungLobeMR pictures (not reviewed)": 5,
        "LungLobeMR report (not reviewed)": 1,
        "LungLobeMR measurements (not reviewed)": 1,
    }
    assert found["instances"][0] == found["instances"][1]

    (case,) = (tmp_path / "results" / "cases").iterdir()
    rendered = np.asarray(Image.open(tmp_path / "rendered.png"))
    pictures = [pydicom.dcmread(path).pixel_array for path in case.glob("picture-*.dcm")]
    assert sum(np.array_equal(rendered, each) for each in pictures) == 1
    assert (tmp_path / "stored.pdf").read_bytes().startswith((case / "report.pdf").read_bytes())
