"""What segmenting one stack gives."""

from dataclasses import dataclass, field

from lobemr.anatomy.structures import Structure
from lobemr.images.volume import Volume


@dataclass(frozen=True)
class Segmentation:
    """`labels` holds the label values of `structures` (LOBES or LUNGS) on the image's grid."""

    labels: Volume
    structures: tuple[Structure, ...]
    # SHA-256 of each network that ran, by task: "lung", "lobes".
    model_hashes: dict[str, str]
    # Mean probability of the predicted lung, from 0.5 to 1; None when the outline was given.
    lung_certainty: float | None
    # A lone slice whose header says axial was read as the coronal picture it appears to be.
    plane_overruled: bool = False
    # By lobe key, the Dice with the true lobe that the networks expect. Empty for lungs alone.
    confidence: dict[str, float] = field(default_factory=dict)
    # By voxel, the percent chance that it belongs to another lobe of its lung.
    doubt: Volume | None = None
