"""Saving a reference and its strokes as FOLDER/READER/CASE.*, and never over an earlier one."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

import slicer

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.fissures.kinds import FISSURES, UNDIVIDED, fissures_of
from lobemr.fissures.markups import write_strokes
from lobemr.fissures.strokes import Stroke
from lobemr.images.volume import Volume
from lobemr.labels.label_maps import LabelMap
from lobemr.labels.sidecar import record_path
from lobemr.results.result import Result
from lobemr.storage.staging import staged_files
from LungLobeMRLib.bridge.segment_reading import anatomy_of, label_map_of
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


def read_finished_lobes(node: slicer.vtkMRMLSegmentationNode) -> LabelMap:
    """Read the reference's lobes, unless some lung is in no lobe or in two."""
    voxels, fissures = LungSegments(node).read().voxels, fissures_of(anatomy_of(node)).values()
    for lung in LUNGS:
        if (voxels == UNDIVIDED[lung]).any():
            names = " and the ".join(each.name for each in fissures if each.lung == lung)
            raise InputError(
                f"Some of the {lung.name.lower()} is in no lobe yet. Draw the {names}, "
                "or click 'Hand added lung to its lobes'."
            )
    return label_map_of(node)


def name_empty_lobes(labels: Volume, anatomy: Anatomy) -> list[str]:
    """Name the empty lobes of lungs that are there: a fissure may have been forgotten."""
    filled = {lobe for lobe in anatomy.structures if (labels.voxels == lobe.label).any()}
    groups = [lobes for lobes in map(anatomy.lobes_of, LUNGS) if filled & set(lobes)]
    return [lobe.name.lower() for lobes in groups for lobe in lobes if lobe not in filled]


def save_reference(
    node: slicer.vtkMRMLSegmentationNode, destination: Destination, *, replace: bool = False
) -> Path | None:
    """Write the lobes, their record and the strokes.

    An earlier reference is refused, or with `replace` moved to a folder, which is returned.
    """
    note = f"Manual reference by {destination.reader}."
    result = Result(*read_finished_lobes(node), notes=(note,), lung_mask_given=True, edited=True)
    if (earlier := destination.earlier_files()) and not replace:
        raise InputError(f"{earlier[0]} exists already. Give another case name.")
    strokes: dict[Path, list[Stroke]] = {}
    for each in strokes_of(node):
        in_world = Stroke(each.fissure, points_in_world(each.points, node))
        strokes.setdefault(destination.strokes(each.fissure.key), []).append(in_world)
    record = record_path(destination.labels)
    with staged_files([record, destination.labels, *strokes]) as staged:
        result.write(staged[destination.labels], staged[record])
        for path, drawn in strokes.items():
            write_strokes(drawn, staged[path])
        kept = _set_aside(earlier, destination) if earlier else None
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
