"""Simulated free-breathing exams of real anatomy, with known maps. Used by function.py."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from lobemr.images.image_files import read_volume
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.resample import resample
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.phantom.simulation import FRAME_SECONDS, Patient, Scene, film_scene

DATA = Path(os.environ.get("LOBEMR_DATA", Path(__file__).parents[2] / "shared" / "data"))
ADULT = Patient(coughs=1)
CHILD = Patient(26, 112, travel_mm=14, unevenness=0.22, hysteresis_s=0.15, coughs=1)


@dataclass(frozen=True)
class Subject:
    """A chest with its disease. The same subject can be scanned again."""

    scenes: list[Scene]
    lobes: Volume
    ventilation: np.ndarray
    perfusion: np.ndarray
    unventilated: np.ndarray
    unperfused: np.ndarray
    vessels: np.ndarray


def make_subject(
    case: str, share: float, seed: int, *, slices: int = 4, size: float = 1.0, pixels: int = 128
) -> Subject:
    """The body and lobes of a case in DATA, with `share` of its lung unventilated and as much
    unperfused. Texture, vessels, maps and the defects' depth are drawn from `seed`."""
    random = np.random.default_rng(seed)
    image, lobes = (
        reorient(read_volume(DATA / case / name)) for name in ("image.nii.gz", "lobes.nii.gz")
    )
    inside = lobes.grid.to_ras(np.argwhere(lobes.voxels > 0))
    depth = np.ptp(np.percentile(inside[:, 1], [4, 96]))
    grid = coronal_grid((slices, pixels, pixels), (depth / slices, 425 / pixels, 425 / pixels))
    affine = grid.affine.copy()
    affine[:3, 3] += inside.mean(axis=0) - (0, 0, 20)
    grid = type(grid)(grid.shape, affine)
    body, labels = resample(image, grid, linear=True), resample(lobes, grid, linear=False).voxels
    grid = coronal_grid(grid.shape, grid.spacing * size)
    lung, pixel = labels > 0, float(grid.spacing[1])

    def field(millimetres: float) -> np.ndarray:
        noise = random.standard_normal(grid.shape)
        noise = ndimage.gaussian_filter(noise, millimetres * size / grid.spacing)
        return (noise - noise[lung].mean()) / noise[lung].std()

    def lowest(values: np.ndarray) -> np.ndarray:
        return values < np.quantile(values[lung], share) if share else np.zeros_like(lung)

    def soft(mask: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(mask.astype(float), (0, 1.6 / pixel, 1.6 / pixel))

    disease = field(22) + random.normal(0, 0.6, 7)[labels]
    unventilated, unperfused = lowest(disease + 0.4 * field(15)), lowest(disease + 0.4 * field(15))
    back = np.linspace(-1, 1, slices)[:, None, None]
    ventilation = random.uniform(0.12, 0.22) * (1 + 0.1 * back + 0.12 * field(18))
    ventilation *= 1 - random.uniform(0.7, 0.95) * soft(unventilated)
    perfusion = random.uniform(0.05, 0.1) * (1 + 0.1 * back + 0.12 * field(18))
    perfusion *= 1 - random.uniform(0.7, 0.95) * soft(unperfused)
    delay = 0.5 * soft(field(20) > 1.2)

    blood = np.percentile(body.voxels, 99)
    level = random.uniform(0.1, 0.16) * blood
    parenchyma = level * (1 + 0.1 * back + 0.05 * field(4) + 0.05 * field(25))
    parenchyma *= 1 - 0.15 * soft(unventilated)
    scenes, vessels = [], []
    for number in range(slices):
        tree, aorta, from_hilum = _blood(lung[number], pixel / size, random)
        within = soft(lung)[number]
        inner = parenchyma[number] * (1 - tree) + 0.8 * blood * tree
        # Real lungs are darker than ufSSFP shows them, which would leave a dark line.
        wall = np.maximum(
            body.voxels[number], level * ndimage.binary_dilation(lung[number], None, 3)
        )
        picture = (within * inner + (1 - within) * wall) * (1 - aorta) + blood * aorta
        swing = within * (perfusion[number] * level * (1 - tree) + 0.1 * blood * tree)
        scenes.append(
            Scene(
                picture,
                lung[number],
                pixel,
                ventilation[number]
                * within
                * inner.clip(0, parenchyma[number])
                * (1 - tree)
                / picture.clip(1e-6),
                swing + 0.25 * blood * aorta,
                delay[number],
                0.001 * from_hilum * (1 - aorta),
            )
        )
        vessels.append(tree > 0.02)
    return Subject(
        scenes,
        Volume(labels, grid),
        ventilation,
        perfusion,
        unventilated,
        unperfused,
        np.array(vessels),
    )


def scan(
    subject: Subject, patient: Patient, seed: int, *, frames: int = 160, snr: float = 15
) -> TimeSeries:
    """The subject's films, with coil shading, a gain for each slice and Rician noise."""
    random = np.random.default_rng(seed)
    shape = subject.lobes.grid.shape
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape[1:]), indexing="ij")
    slope = random.uniform(-0.35, 0.35, 2)
    shading = np.exp(slope[0] * x + slope[1] * y + 0.4 * x**2 - 0.4 * y**2).astype(np.float32)
    level = np.median(np.concatenate([scene.picture[scene.lung] for scene in subject.scenes]))
    voxels = np.empty((frames, *shape), np.uint16)
    for number, scene in enumerate(subject.scenes):
        clean = film_scene(scene, patient, frames, random).frames * shading / np.float32(level)
        real, imaginary = random.standard_normal((2, *clean.shape), np.float32) / np.float32(snr)
        voxels[:, number] = 100 * random.uniform(0.7, 1.3) * np.hypot(clean + real, imaginary)
    return TimeSeries(voxels, subject.lobes.grid, FRAME_SECONDS * np.arange(frames))


def _blood(
    lung: np.ndarray, pixel: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's share of lung vessels and of aorta, and its distance from the middle in mm."""
    tree, points = np.zeros(lung.shape), np.argwhere(lung)
    if not len(points):
        return tree, tree, tree
    middle = points.mean(axis=0)
    distance = np.hypot(*(np.indices(lung.shape) - middle[:, None, None])) * pixel
    for end in points[random.integers(len(points), size=len(points) // round(1500 / pixel**2))]:
        share = np.linspace(random.uniform(0.3, 0.8), 1, 200)[:, None]
        path = (
            middle
            + share * (end - middle)
            + 6 / pixel * np.sin(6 * share + random.uniform(0, 6, 2))
        )
        at = tuple(np.clip(np.rint(path).astype(int), 0, lung.shape[0] - 1).T)
        tree[at] = np.maximum(tree[at], random.uniform(1, 5) / pixel * (1.1 - share[:, 0]))
    tree = np.minimum(ndimage.gaussian_filter(tree, 1.8 / pixel), 1) * lung
    clear = ndimage.distance_transform_edt(~lung) * pixel > 3
    return tree, ndimage.gaussian_filter(1.0 * ((distance < 13) & clear), 1.5 / pixel), distance
