"""The one-byte tissue codes of a body map, and random MR contrasts for them."""

import numpy as np

from lobemr.synthesis.fields import log_uniform

AIR = 0
GAS = 1
BLOOD = 2
MYOCARDIUM = 3
# Three runs of codes from pure parenchyma to pure blood. Unsure tissue stays out of the loss.
LUNG_LEVELS = 32
LEFT = 8
RIGHT = LEFT + LUNG_LEVELS
UNSURE = RIGHT + LUNG_LEVELS
# Everything else that a CT shows, finest where the soft tissues lie.
_FIRST_HU_CODE = UNSURE + LUNG_LEVELS
_HU_OF_CODE = np.concatenate(
    [np.linspace(-1000, -190, 16), np.linspace(-160, 200, 73), np.linspace(220, 1000, 23)]
)
# Invented organs, each with a brightness of its own.
FIRST_ORGAN = _FIRST_HU_CODE + len(_HU_OF_CODE)
ORGAN_COUNT = 256 - FIRST_ORGAN


def code_of_hu(hu: np.ndarray | float) -> np.ndarray:
    borders = (_HU_OF_CODE[1:] + _HU_OF_CODE[:-1]) / 2
    return (_FIRST_HU_CODE + np.searchsorted(borders, hu)).astype(np.uint8)


def lung_codes(first: int, blood_share: np.ndarray) -> np.ndarray:
    return (first + np.rint(np.clip(blood_share, 0, 1) * (LUNG_LEVELS - 1))).astype(np.uint8)


FAT, MUSCLE, MARROW, CORTEX = (int(code_of_hu(hu)) for hu in (-100, 40, 240, 800))


def random_appearance(rng: np.random.Generator) -> np.ndarray:
    """A table by tissue code of brightness, then membership of left, right, unsure and gas."""
    if balanced := rng.random() < 0.35:
        # Balanced SSFP: fat and blood glare, while muscle and liver are nearly as dark as lung.
        muscle, fat, blood = log_uniform(rng, 0.09, 0.35), *rng.uniform(0.6, 1.2, 2)
    else:
        muscle = rng.uniform(0.2, 0.8)
        fat = rng.uniform(0.7, 1.2) if rng.random() < 0.65 else rng.uniform(0.12, 0.8)
        blood = rng.uniform(0.5, 1.2) if rng.random() < 0.45 else rng.uniform(0.15, 0.6)
    # Where fat and water are out of phase, their border is drawn in black.
    border = (fat + muscle) / 2 * (rng.uniform(0.15, 0.8) if rng.random() < 0.35 else 1)
    organ = muscle * rng.uniform(0.7, 1.9 if balanced else 1.4)
    marrow, cortex = rng.uniform(0.1, 0.8), muscle * rng.uniform(0.05, 0.8)
    by_hu = {
        -1000: 0.0,
        -130: fat * 0.9,
        -75: fat,
        -30: border,
        15: muscle,
        45: muscle * rng.uniform(0.8, 1.2),
        85: organ,
        160: rng.choice([organ, blood]),
        280: rng.choice([marrow, blood]),
        450: marrow,
        800: cortex,
    }
    # From gradient echo, where lung is as black as air, to UTE, where it is half as bright as wall.
    parenchyma = muscle * log_uniform(rng, 0.1 if balanced else 0.02, 0.55)
    vessel = parenchyma + max(blood - parenchyma, 0.1) * rng.choice([0.15, 0.4, 0.8, 1.2])

    table = np.zeros((256, 5), np.float32)
    table[_FIRST_HU_CODE:FIRST_ORGAN, 0] = np.interp(_HU_OF_CODE, list(by_hu), list(by_hu.values()))
    table[FIRST_ORGAN:, 0] = np.clip(organ * rng.lognormal(0, 0.45, ORGAN_COUNT), 0.6 * muscle, 1.3)
    table[[BLOOD, MYOCARDIUM], 0] = blood, muscle * rng.uniform(0.8, 1.5)
    table[GAS] = parenchyma * rng.random(), 0, 0, 0, 1
    for column, first in enumerate((LEFT, RIGHT, UNSURE), start=1):
        top = organ if first == UNSURE else vessel
        table[first : first + LUNG_LEVELS, 0] = np.linspace(parenchyma, top, LUNG_LEVELS)
        table[first : first + LUNG_LEVELS, column] = 1
    return table
