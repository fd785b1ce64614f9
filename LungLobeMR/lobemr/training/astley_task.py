"""What Astley's UNets learn from: windows anywhere in a scan that is turned and scaled."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lobemr.segmentation.astley.windows import WindowSettings, z_scored
from lobemr.training.config import TrainingConfig
from lobemr.training.site.exams import Labelled, SiteExam
from lobemr.training.site.prepared_exams import Stack, Stacks

_DEGREES, _SCALE = 10, 0.1
_OUTSIDE = -1


def window_settings(config: TrainingConfig) -> WindowSettings:
    """Return the settings for inference."""
    return WindowSettings(config.spacing_mm, config.inference_window, config.padding, config.border)


class WindowTask:
    classes = 2
    scored = slice(1, None)

    def __init__(self, config: TrainingConfig, use: str, exams: list[SiteExam]) -> None:
        self._settings, self._augments = window_settings(config), use == "train"
        self._window = tuple(config.window)
        self.input_shape: tuple[int, ...] = (1, *self._window[self._settings.flat :])
        self._stacks = Stacks(exams, config.output / "cache" / "splines", _splines)
        self.subjects = self._stacks.subjects

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        stack = self._stacks.any(rng)
        splines, lung = stack.layers
        spacing = np.array(stack.spacing)
        shape, steps = self._settings.lattice(lung.shape, spacing)
        room = shape + 2 * np.array(self._settings.padding) - self._window
        corner = np.where(room < 0, room // 2, rng.integers(np.maximum(room, 0) + 1))
        corner = corner - self._settings.padding - (shape - 1) / 2
        # One interpolation does the resampling, the turn and the scaling.
        linear = self._distortion(rng) * (steps * spacing) / spacing[:, None]
        offset = (np.array(lung.shape) - 1) / 2 + linear @ corner
        image = ndimage.affine_transform(
            splines, linear, offset, self._window, mode="mirror", prefilter=False
        )
        labels = ndimage.affine_transform(
            lung, linear, offset, self._window, order=0, mode="grid-constant", cval=_OUTSIDE
        )
        image[labels == _OUTSIDE] = stack.darkest
        targets = np.stack([labels < 1, labels == 1])
        return image.reshape(self.input_shape), targets.reshape(2, *self.input_shape[1:])

    def _distortion(self, rng: np.random.Generator) -> np.ndarray:
        if not self._augments:
            return np.eye(3)
        # A 2D network's slices stay slices.
        free = np.array([[1, 0, 0], [0, 1, 1]] if self._settings.flat else np.ones((2, 3)))
        angles, scales = free * rng.uniform(-1, 1, (2, 3)) * [[_DEGREES], [_SCALE]]
        return Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * (1 + scales)


def _splines(exam: Labelled) -> Stack:
    """Prepare an exam on its own grid: at 1 mm, a cohort would take a hundred gigabytes."""
    voxels = z_scored(exam.image.voxels)
    layers = np.stack([ndimage.spline_filter(voxels, output=np.float32), exam.labels > 0])
    return Stack(layers, tuple(exam.image.grid.spacing), float(voxels.min()))
