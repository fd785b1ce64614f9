"""Labelling the lobes of a CT that comes without them, with lungmask or our own lobe model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from lobemr.anatomy.anatomy import NOTHING_DECLARED, Declared
from lobemr.errors import InputError
from lobemr.images.resample import respace
from lobemr.images.volume import Volume
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.pipeline import segment_volume
from lobemr.synthesis.ct_lungs import label_ct
from lobemr.synthesis.labelling.checks import check_ct, check_lobes
from lobemr.synthesis.labelling.lungmask_lobes import Lungmask
from lobemr.synthesis.pusterla.preparation import (
    AIR_HU,
    clip_hu,
    make_upright,
    mirror_lobes,
    mirror_volume,
)

LUNGMASK, MODEL = "lungmask", "model"
LOBES_BY = {
    LUNGMASK: "model-labelled: lungmask, LTRCLobes fused with R231",
    MODEL: "model-labelled: the lobe model of lobemr",
}
GIVEN = "given"
_LABELLING = {
    LUNGMASK: "Labelling with lungmask, which takes minutes without a GPU",
    MODEL: "Labelling with the lobe model",
}
_SPACING = np.full(3, 2.5)
_BLOOD_HU = 60


class LabellerUnavailable(InputError):
    """No CT could be labelled, so there is no point in trying the next."""


@dataclass(frozen=True)
class Labeller:
    """A network that labels CTs. `weights` are lungmask's files or a model folder."""

    kind: str = LUNGMASK
    weights: tuple[Path, ...] = ()
    say: Callable[[str], None] = print

    def lobes(self, ct: Volume, declared: Declared = NOTHING_DECLARED) -> Volume:
        check_ct(ct)
        if declared.absent:
            raise InputError("The networks do not know what was removed. Give this CT's lobes.")
        if declared.situs == "inversus":
            return mirror_lobes(self.lobes(mirror_volume(ct)))
        try:
            label = _load_network(self)
        except InputError as error:
            raise LabellerUnavailable(str(error)) from error
        self.say(_LABELLING[self.kind])
        lobes = label(ct)
        try:
            check_lobes(lobes, ct)
        except InputError as error:
            raise InputError(
                "The network found no plausible lobes. Check that this is a CT of the whole chest "
                "and that its header has it the right way up, or give your own lobes."
            ) from error
        return lobes


@lru_cache(1)
def _load_network(labeller: Labeller) -> Callable[[Volume], Volume]:
    if labeller.kind == LUNGMASK:
        return Lungmask(labeller.weights, labeller.say).lobes
    return partial(model_lobes, models=load_models(labeller.weights))


def model_lobes(ct: Volume, models: Models) -> Volume:
    """Find the lungs by rule and divide them with our lobe model, on a grid of 2.5 mm."""
    ct = make_upright(ct, linear=True)
    ct = respace(ct.with_voxels(clip_hu(ct.voxels)), _SPACING, linear=True)
    lungs = ct.with_voxels(label_ct(ct).sides)
    # As in bSSFP, air is black and nothing is brighter than blood.
    like_mr = ct.with_voxels(np.minimum(ct.voxels, _BLOOD_HU) - AIR_HU)
    return segment_volume(like_mr, lung_mask=lungs, situs="usual", models=models).labels
