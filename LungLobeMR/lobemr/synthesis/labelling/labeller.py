"""The choice of a network for CTs that come without lobes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.segmentation.models import load_models
from lobemr.synthesis.labelling.checks import check_ct, check_lobes
from lobemr.synthesis.labelling.lungmask_lobes import Lungmask
from lobemr.synthesis.labelling.own_model import model_lobes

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


class LabellerUnavailable(InputError):
    """No CT could be labelled, so there is no point in trying the next."""


@dataclass(frozen=True)
class Labeller:
    """`weights` are lungmask's files or a model folder; without them, the usual ones."""

    kind: str = LUNGMASK
    weights: tuple[Path, ...] = ()
    say: Callable[[str], None] = print

    def lobes(self, ct: Volume) -> Volume:
        check_ct(ct)
        try:
            label = _loaded(self)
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
def _loaded(labeller: Labeller) -> Callable[[Volume], Volume]:
    if labeller.kind == LUNGMASK:
        return Lungmask(labeller.weights, labeller.say).lobes
    return partial(model_lobes, models=load_models(labeller.weights))
