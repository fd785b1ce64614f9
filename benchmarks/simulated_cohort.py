"""Simulated free-breathing exams of real CTs, with known defects. Used by function.py."""

import functools
import itertools
import os
import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lobemr.images.image_files import read_volume
from lobemr.phantom.breathing import BreathingExam
from lobemr.phantom.lung_disease import Disease, patches, wedges
from lobemr.phantom.simulated_scan import BreathingChest, Physiology, Protocol
from lobemr.phantom.simulation import Patient
from lobemr.phantom.tissue_model import Body, body_from_ct
from lobemr.synthesis.labelling.labeller import MODEL, Labeller

DATA = Path(os.environ.get("LOBEMR_DATA", Path(__file__).parents[2] / "shared" / "data"))
# The method was designed on the first four CTs, and is reported on the others.
DESIGN_CTS = ("lidc-0002", "lidc-0003", "acrin-nsclc-042", "cptac-c3n-00247")
REPORT_CTS = ("lidc-1011", "radiogen-r01-001", "nlst-101287", "4dlung-113")
DISEASES = (
    *("healthy", "patches 20", "patches 50", "lobes 20", "lobes 50"),
    *("wedges 20", "small 10", "mild 25", "consolidation"),
)
ADULT = Patient(coughs=1)
CHILD = Patient(26, 112, unevenness=0.22, hysteresis_s=0.15, coughs=1)
_TIDAL_SPREAD = 0.25


def cached(name: str, make: Callable[[], Any]) -> Any:
    """Keep what `make` returns in the folder LOBEMR_CACHE, if that is set."""
    if "LOBEMR_CACHE" not in os.environ:
        return make()
    path = Path(os.environ["LOBEMR_CACHE"], f"{name}.pickle")
    if not path.exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


@functools.lru_cache(2)
def ct_body(name: str, sequence: str = "bssfp") -> Body:
    """Render a CT of DATA, with lobes that are model-labelled by lobemr's own lobe model."""

    def make() -> Body:
        ct = read_volume(DATA / "ct" / name / "image.nii.gz")
        return body_from_ct(ct, Labeller(MODEL, say=lambda _: None).lobes(ct), sequence)

    return cached(f"{name} {sequence}", make)


@dataclass(frozen=True)
class Subject:
    """A CT with one of DISEASES. All else about the person is drawn from these two names."""

    ct: str
    disease: str
    child: bool = False
    sequence: str = "bssfp"

    @property
    def name(self) -> str:
        return f"{self.ct} {self.disease} {'child' if self.child else 'adult'} {self.sequence}"

    def chest(self) -> BreathingChest:
        random = np.random.default_rng(zlib.crc32(self.name.encode()))
        body = ct_body(self.ct, self.sequence).scaled(0.7 if self.child else 1)
        physiology = Physiology(
            ventilation=random.uniform(0.13, 0.22),
            perfusion=random.uniform(6, 10),
            ventilation_gravity=random.uniform(1.1, 1.9),
            perfusion_gravity=random.uniform(1.3, 2.6),
            front_wall_mm=random.uniform(2.5, 5.5),
            side_wall_mm=random.uniform(0.3, 2),
            sideways=10 ** random.uniform(-1.5, 0),
            seed=int(random.integers(1000)),
        )
        return BreathingChest(body, _draw_disease(self.disease, body, random), physiology)

    def scan(self, visit: int = 1, **changes: Any) -> BreathingExam:
        """Scan with other breathing, coils and noise at each visit; `changes` are to Protocol."""
        seed = zlib.crc32(f"{self.name} {visit}".encode())
        random = np.random.default_rng(seed)
        protocol = Protocol(banding=0.6) if self.sequence == "bssfp" else Protocol(snr=10)
        if self.child:
            protocol = replace(protocol, pixel_mm=2.7, pixels=112, thickness_mm=10)
        # The outer slices of some subjects cut the chest wall.
        uncovered = 1.5 if zlib.crc32(self.name.encode()) % 2 else 0.2
        protocol = replace(protocol, uncovered=uncovered, **changes)
        tidal = np.clip(random.normal(1, _TIDAL_SPREAD, protocol.slices), 0.4, 1.8)
        patient = CHILD if self.child else ADULT
        return cached(
            f"{self.name} {visit} {changes}",
            lambda: self.chest().scan(protocol, patient, tidal, seed),
        )


def cohort(cts: tuple[str, ...]) -> list[Subject]:
    """Give each disease to each CT. Half are children, and a quarter get spoiled gradient echo."""
    return [
        Subject(ct, disease, (n + m) % 2 == 1, "spgr" if (n + m // 2) % 4 == 3 else "bssfp")
        for (n, ct), (m, disease) in itertools.product(enumerate(cts), enumerate(DISEASES))
    ]


def _draw_disease(name: str, body: Body, random: np.random.Generator) -> Disease:
    kind, _, percent = name.partition(" ")
    share = float(percent or 0) / 100
    if kind == "healthy":
        return Disease()
    if kind == "consolidation":
        return Disease(consolidated=body.lobes == random.integers(1, 6))
    if kind == "lobes":
        sizes = np.bincount(body.lobes.ravel()) / np.count_nonzero(body.lobes)
        sets = [list(each) for n in range(1, 5) for each in itertools.combinations(range(1, 6), n)]
        misses = [abs(sizes[each].sum() - share) + random.uniform(0, 0.08) for each in sets]
        ill = np.isin(body.lobes, sets[np.argmin(misses)])
        return Disease(ill, ill)
    draw = (
        wedges
        if kind == "wedges"
        else functools.partial(patches, across_mm=25 if kind == "small" else 55)
    )
    ill = draw(body, share, random)
    # In half of the subjects, the perfusion's defects lie elsewhere.
    unperfused = ill if random.uniform() < 0.5 else draw(body, share, random)
    return Disease(ill, unperfused, 0.5 if kind == "mild" else 0.2)
