"""Saving a reference and its strokes as FOLDER/READER/CASE.*, and never over an earlier one."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

import slicer

from lobemr.anatomy.structures import LOBES, LOBES_OF, LUNGS
from lobemr.errors import InputError
from lobemr.fissures.kinds import FISSURES, FISSURES_OF, UNDIVIDED
from lobemr.fissures.markups import write_strokes
from lobemr.fissures.strokes import Stroke
from lobemr.images.volume import Volume
from lobemr.labels.sidecar import record_path
from lobemr.results.result import Result
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.transforms import points_in_world
from LungLobeMRLib.fissures.journal import strokes_of
from LungLobeMRLib.fissures.lobe_segments import LungSegments

_MAX_NAME = 80
# What Windows allows in a file name is the least that any system does.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.I)


@dataclass(frozen=True)
class Destination:
    folder: Path
    reader: str
    case: str

    @classmethod
    def typed(cls, folder: Path | None, reader: str, case: str) -> "Destination":
        if folder is None or not folder.is_absolute():
            raise InputError("Choose the folder that is to hold the references.")
        return cls(folder, _name(reader, "reader's name"), _name(case, "case name"))

    @property
    def labels(self) -> Path:
        return self.folder / self.reader / f"{self.case}.nii.gz"

    def strokes(self, fissure_key: str) -> Path:
        return self.labels.with_name(f"{self.case}.{fissure_key}.mrk.json")

    def earlier_files(self) -> list[Path]:
        files = [self.labels, record_path(self.labels), *map(self.strokes, FISSURES)]
        return [file for file in files if file.exists()]


def finished_lobes(node: slicer.vtkMRMLSegmentationNode) -> Volume:
    """Return the reference's lobes, unless some lung is in no lobe or in two."""
    voxels = LungSegments(node).read().voxels
    for lung in LUNGS:
        if (voxels == UNDIVIDED[lung]).any():
            fissures = " and the ".join(fissure.name for fissure in FISSURES_OF[lung])
            raise InputError(
                f"Some of the {lung.name.lower()} is in no lobe yet. Draw the {fissures}, "
                "or click 'Hand added lung to its lobes'."
            )
    return labels_of(node)


def empty_lobes(lobes: Volume) -> list[str]:
    """Name the empty lobes of lungs that are there: a fissure may have been forgotten."""
    filled = {lobe for lobe in LOBES if (lobes.voxels == lobe.label).any()}
    expected = [lobe for group in LOBES_OF.values() if filled & set(group) for lobe in group]
    return [lobe.name.lower() for lobe in expected if lobe not in filled]


def save_reference(
    node: slicer.vtkMRMLSegmentationNode, destination: Destination, *, replace: bool = False
) -> Path | None:
    """Write the lobes, their record and the strokes.

    An earlier reference is refused, or with `replace` moved to a folder, which is returned.
    """
    note = f"Manual reference by {destination.reader}."
    result = Result(finished_lobes(node), notes=(note,), lung_mask_given=True, edited=True)
    earlier, kept = destination.earlier_files(), None
    if earlier:
        if not replace:
            raise InputError(f"{earlier[0]} exists already. Give another case name.")
        kept = _set_aside(earlier, destination)
    result.save(destination.labels)
    strokes = [Stroke(s.fissure, points_in_world(s.points, node)) for s in strokes_of(node)]
    for key, fissure in FISSURES.items():
        if drawn := [stroke for stroke in strokes if stroke.fissure == fissure]:
            write_strokes(drawn, destination.strokes(key))
    node.SetName(f"{destination.case} by {destination.reader}")
    return kept


def _set_aside(files: list[Path], destination: Destination) -> Path:
    # Outside the reader's folder, where an evaluation would take them for further cases.
    parent = destination.folder / f"{destination.reader} (replaced)"
    folders = (parent / f"{destination.case} {number}" for number in itertools.count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir(parents=True)
    for file in files:
        file.rename(folder / file.name)
    return folder


def _name(text: str, what: str) -> str:
    # Windows drops a final full stop, as in "J. S.", from a folder's name.
    name = " ".join(text.split()).rstrip(". ")
    if not name:
        raise InputError(f"Enter the {what}.")
    if _FORBIDDEN.search(name) or len(name) > _MAX_NAME:
        raise InputError(
            f"The {what} cannot be part of a file name. "
            f"Use up to {_MAX_NAME} letters, digits, spaces and hyphens."
        )
    return name
