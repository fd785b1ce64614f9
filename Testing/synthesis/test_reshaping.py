import numpy as np
import pytest

from lobemr import phantom
from lobemr.evaluation.metrics import dice
from lobemr.images.orientation import coronal_grid
from lobemr.synthesis import tissues
from lobemr.synthesis.bodies import body_from_lobes, body_reshaped


@pytest.fixture(scope="module")
def lobes():
    return phantom.chest(grid=coronal_grid((56, 80, 80), (4, 4, 4))).lobes


def squashed(labels):
    """Shorter lungs, and more so at the top."""
    rows = labels.shape[1]
    at = np.interp(np.arange(rows), np.array([0, 0.38, 0.85]) * rows, [0, 0.5 * rows, rows - 1])
    return labels[:, at.astype(int)]


def test_a_reshaped_body_takes_the_other_lungs_shape_and_keeps_its_sides(lobes):
    rng = np.random.default_rng(0)
    body = body_from_lobes(lobes, rng)
    model = body_from_lobes(lobes.with_voxels(squashed(lobes.voxels)), rng)
    reshaped = body_reshaped(body, model)
    for first in (tissues.LEFT, tissues.RIGHT):
        before, wanted, after = (
            (codes >= first) & (codes < first + tissues.LUNG_LEVELS)
            for codes in (body, model, reshaped)
        )
        assert dice(before, wanted) < 0.9 < dice(after, wanted)
