"""One slice's maps the usual open way: groupwise elastix B-splines, then plain DMD.

The settings are those of Ilicak's DMD_Lung_Python. Needs `pip install itk-elastix`.
"""

import numpy as np

_DROPPED, _DELAYS, _RANK = 10, 5, 15


def peer_maps(frames: np.ndarray, lung: np.ndarray, seconds: float) -> tuple[np.ndarray, ...]:
    """Ventilation and perfusion on the frames' pixels. The crop is the lung's box, widened."""
    rows, columns = (slice(max(at.min() - 12, 0), at.max() + 13) for at in lung.nonzero())
    film = frames[_DROPPED:, rows, columns].astype(np.float32)
    level, breath, pulse = _mode_sizes(_register(film / film.max()), seconds)
    maps = np.zeros((2, *lung.shape))
    floor = np.percentile(level, 3)
    maps[0, rows, columns] = breath / np.maximum(level + breath / 2 - floor, 1e-6)
    maps[1, rows, columns] = pulse / np.maximum(level, 1e-6)
    return tuple(maps)


def load_elastix() -> None:
    """ITK loads its libraries at first use, which takes seconds that should not be counted."""
    import itk

    itk.ParameterObject.New()


def _register(film: np.ndarray) -> np.ndarray:
    import itk

    settings = itk.ParameterObject.New()
    groupwise = settings.GetDefaultParameterMap("groupwise")
    for key, values in {
        "NumberOfResolutions": [4],
        "MaximumNumberOfIterations": [250],
        "GridSpacingSchedule": [5, 3, 2, 1],
        "ImagePyramidSchedule": [size for blur in (8, 4, 2, 1) for size in (blur, blur, 0)],
    }.items():
        groupwise[key] = tuple(map(str, values))
    settings.AddParameterMap(groupwise)
    image = itk.image_from_array(film)
    moved, _ = itk.elastix_registration_method(image, image, parameter_object=settings)
    return itk.array_from_image(moved)


def _mode_sizes(film: np.ndarray, seconds: float) -> list[np.ndarray]:
    """Give the level, and the amplitudes at the strongest breathing and cardiac modes."""
    pixels = film.reshape(len(film), -1).T
    count = len(film) - _DELAYS + 1
    stacked = np.vstack([pixels[:, delay : delay + count] for delay in range(_DELAYS)])
    left, sizes, right = np.linalg.svd(stacked[:, :-1], full_matrices=False)
    carried = stacked[:, 1:] @ right[:_RANK].T / sizes[:_RANK]
    poles, vectors = np.linalg.eig(left[:, :_RANK].T @ carried)
    modes = carried @ vectors
    weights = np.linalg.lstsq(modes, stacked[:, 0], rcond=None)[0]
    strength = np.abs(modes[: len(pixels)] * weights) * (np.abs(poles) > 0.83)
    hertz = np.abs(np.angle(poles)) / (2 * np.pi * seconds)
    maps = [strength[:, hertz < 0.05].sum(axis=1)]
    for band, width in (((hertz >= 0.05) & (hertz < 0.65), 0.35), (hertz >= 0.65, 0.2)):
        line = hertz[(strength.sum(axis=0) * band).argmax()]
        maps.append(2 * strength[:, band & (np.abs(hertz - line) <= width * line)].sum(axis=1))
    return [values.reshape(film.shape[1:]) for values in maps]
