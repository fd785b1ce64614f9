"""Fits the templates that tell an upright chest from a mirrored one.

python -m lobemr.training.pose DATA_FOLDER TEMPLATES.json
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy import optimize, special

from lobemr.anatomy.orientation_check import coverage, mirrored_outlines
from lobemr.images.image_files import read_volume
from lobemr.storage.staging import staged_file
from lobemr.synthesis.lobe_samples import LobeSample, lobe_anatomy
from lobemr.training.subjects import subjects_of

_STACKS_PER_SHAPE = 4
_RIDGE = 2e-3


def fit_templates(data: Path) -> dict[str, list[float]]:
    rng = np.random.default_rng(0)
    outlines: dict[str, list[np.ndarray]] = {"stack": [], "slice": []}
    for shape in subjects_of(data / "shapes", "train", "lobes.nii.gz"):
        anatomy = lobe_anatomy(read_volume(shape.file), 0, rng)
        for _ in range(_STACKS_PER_SHAPE):
            stack = LobeSample(anatomy, rng)
            areas = (stack.sides > 0).sum(axis=(1, 2))
            lone = rng.choice(np.flatnonzero(areas > 0.3 * areas.max()), 3)
            for sides in (stack.sides, *stack.sides[lone, None]):
                kind = coverage(sides, stack.spacing)
                outlines[kind].append(mirrored_outlines(sides, stack.spacing))
    return {kind: _fit(np.stack(found)).round(3).tolist() for kind, found in outlines.items()}


def _fit(outlines: np.ndarray) -> np.ndarray:
    """Multinomial logistic regression in which the first, unmirrored outline is always right."""

    def loss_and_gradient(template: np.ndarray) -> tuple[float, np.ndarray]:
        log_chances = special.log_softmax(outlines @ template, axis=1)
        expected = np.einsum("nm,nmc->c", np.exp(log_chances), outlines) / len(outlines)
        loss = -log_chances[:, 0].mean() + _RIDGE / 2 * template @ template
        return loss, expected - outlines[:, 0].mean(axis=0) + _RIDGE * template

    start = np.zeros(outlines.shape[2])
    return optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    with staged_file(arguments.output) as scratch:
        scratch.write_text(json.dumps(fit_templates(arguments.data)) + "\n", encoding="utf-8")
