"""`Case`: one exam of a study or a data set, with its subject, visit, date and files."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from lobemr.anatomy.anatomy import NOTHING_DECLARED, Declared
from lobemr.errors import InputError
from lobemr.exams.assembly import Frames
from lobemr.exams.dicom.walking import is_dicom, is_empty_dicom, walk
from lobemr.exams.series_option import Series
from lobemr.exams.slice_files import find_slice_files
from lobemr.images.formats.nifti import sidecar_path
from lobemr.images.image_files import image_ending
from lobemr.storage.staging import sha256_of

MAX_CASES = 100_000
# A word that says what a label map is, and not whose.
ROLE = "(lobes?|lungs?|seg(mentation)?|labels?|masks?|ref(erence)?|gt|manual|pred(iction)?|auto)"
_PORTABLE = re.compile(
    r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))\w([\w .,()+-]{0,60}[\w)])?", re.IGNORECASE
)


@dataclass(frozen=True)
class Case:
    """The paths may hold a patient's name, so only `name` and `subject` go into results."""

    name: str
    # The image file, or the DICOM file or folder.
    path: Path
    subject: str = ""
    visit: str = ""
    # As 2024-03-31.
    date: str = ""
    labels: Path | None = None
    lung_mask: Path | None = None
    # Lobes to measure in, in place of segmenting. `labels` are only a reference.
    corrected_lobes: Path | None = None
    frames: Frames = None
    series: Series = None
    # Where `path` holds several visits, the DICOM files of this one.
    files: tuple[Path, ...] = field(default=(), repr=False)
    # Maps made elsewhere, by name.
    maps: Mapping[str, Path] = field(default_factory=dict)
    # The anatomical image that was taken with a map, by the map's name.
    map_anatomies: Mapping[str, Path] = field(default_factory=dict)
    # A second inflation. `path` is then the inspiration.
    expiration: Path | None = None
    declared: Declared = NOTHING_DECLARED
    frame_seconds: float | None = None
    skip_slices: tuple[int, ...] = ()
    # The heart rate that was recorded during the exam, in beats a minute.
    pulse: float | None = None
    # Why its list leaves it out of the study's numbers. Empty if it counts.
    excluded: str = ""
    # What it serves for in training, as a list gives it.
    use: str = ""
    # Its list's other cells, by column, and its line there.
    columns: Mapping[str, str] = field(default_factory=dict)
    line: int = 0
    # Why it cannot be used, where that is plain before trying.
    problem: str = ""
    # Its subject would have come from headers that cannot be read now.
    unidentified: bool = False

    @property
    def folder_name(self) -> str:
        return to_folder_name(self.name)


def to_folder_name(name: str) -> str:
    """Return `name`, shortened and given a suffix if some file system would refuse it."""
    if _PORTABLE.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return re.sub(r"\W+", "_", name)[:40] + f"-{digest}"


def number_repeats(cases: Iterable[Case]) -> list[Case]:
    """Add " (2)", " (3)" to repeated names. As on Windows, letter case makes no difference."""
    cases = list(cases)
    given = {case.name.casefold() for case in cases}
    repeats: dict[str, int] = {}
    named = []
    for case in cases:
        key = case.name.casefold()
        number = repeats.get(key, 0) + 1
        while number > 1 and f"{key} ({number})" in given:
            number += 1
        repeats[key] = number
        named.append(case if number == 1 else replace(case, name=f"{case.name} ({number})"))
    return named


def is_reachable(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # Not ours to read, or no path at all. Reading the exam will say which.
        return False


def hide_paths(message: str, case: Case) -> str:
    """Replace the case's paths in `message`, since they may hold a patient's name."""
    files = [
        *(("<labels>", path) for path in (case.labels, case.corrected_lobes)),
        *(
            ("<lung mask>", case.lung_mask),
            ("<exam>", case.path),
            ("<expiration>", case.expiration),
        ),
        *(("<map>", path) for path in case.maps.values()),
        *(("<map's anatomy>", path) for path in case.map_anatomies.values()),
    ]
    for stand_in, path in files:
        if path and path.name:
            # An OSError quotes its path, which doubles backslashes, and may name a file below it.
            for form in (str(path), repr(str(path))[1:-1], path.name):
                below = r"([/\\][^'\"]*(?=['\"]))?"
                message = re.sub(rf"(?<!\w){re.escape(form)}(?!\w){below}", stand_in, message)
    return " ".join(message.split())


def slices_in(folder: Path) -> list[Path]:
    """List the NIfTI files that are the slices of one exam. A damaged file fails by itself."""
    with suppress(InputError, OSError):
        return find_slice_files(folder)
    return []


def files_of(path: Path) -> list[Path]:
    """List an exam's files: a folder's DICOM or slices, or a file and any data file it heads."""
    if path.is_dir():
        # Stray files, and results that are written into the exam's folder, are no part of it.
        dicom = [file for file in walk(path) if is_dicom(file) or is_empty_dicom(file)]
        slices = [] if dicom else slices_in(path)
        return dicom or [*slices, *filter(Path.is_file, map(sidecar_path, slices))]
    if image_ending(path) in (".nii", ".nii.gz"):
        # The converter's sidecar may give the time from frame to frame.
        return [path, *filter(Path.is_file, [sidecar_path(path)])]
    data = path.parent.glob("*.*raw*") if path.suffix.lower() in (".mhd", ".nhdr") else ()
    return [path, *sorted(file for file in data if file.name.startswith(path.stem))]


def digest_files(path: Path, only: Sequence[Path] = ()) -> str:
    """Hash what an exam's files hold, whatever their names and times. Empty if it has none."""
    try:
        hashes = sorted(map(sha256_of, only or files_of(path)))
    except OSError:
        return ""
    return hashlib.sha256("".join(hashes).encode()).hexdigest() if hashes else ""
