"""A training set from a folder or a list of CTs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from lobemr.datasets.cases import MAX_CASES, Case
from lobemr.datasets.privacy import without_paths
from lobemr.errors import InputError
from lobemr.synthesis.ct.adding import add_scan
from lobemr.synthesis.ct.people import hashed
from lobemr.synthesis.ct.scan_lists import scans_in_list
from lobemr.synthesis.ct.scans import Scan, scans_in_folder, with_lobes_from
from lobemr.synthesis.ct.set_folder import SetFolder
from lobemr.synthesis.labelling.labeller import Labeller, LabellerUnavailable

Progress = Callable[[float, str], None]


@dataclass
class Outcome:
    prepared: int = 0
    resumed: int = 0
    failed: list[str] = field(default_factory=list)

    def summary(self, into: SetFolder) -> str:
        return (
            f"Prepared: {self.prepared}. From an earlier run: {self.resumed}. "
            f"Left out: {len(self.failed)}. {into.summary()}"
        )


def find_scans(
    root: Path, list_file: Path | None, lobes: Path | None, output: Path, say: Callable[[str], None]
) -> list[Scan]:
    for folder, what in ((root, "CTs"), (lobes, "lobes, named like the CTs")):
        if folder and not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder of {what}.")
    if root.resolve() == output.resolve():
        raise InputError("The output folder is the folder of CTs. Choose another.")
    if list_file:
        scans = scans_in_list(list_file, root, output)
    else:
        scans = scans_in_folder(root, output, say)
    if lobes:
        if root.resolve() in lobes.resolve().parents:
            scans = [scan for scan in scans if lobes.resolve() not in scan.path.resolve().parents]
        scans = with_lobes_from(lobes, scans)
    if not scans:
        raise InputError(
            f"There are no CTs in {list_file or root}. Give a folder of .mhd, NIfTI or NRRD "
            "files or of DICOM sub-folders, or a list with a row for each CT."
        )
    if len(scans) > MAX_CASES:
        raise InputError(f"{len(scans)} CTs are over the limit of {MAX_CASES}. Select fewer.")
    repeats = Counter(scan.name.casefold() for scan in scans)
    problem = "Several CTs go by that name. Rename them, or give each its own 'id' in a list."
    return [replace(s, problem=problem) if repeats[s.name.casefold()] > 1 else s for s in scans]


def build_set(
    scans: list[Scan],
    into: SetFolder,
    labeller: Labeller,
    progress: Progress,
    say: Callable[[str], None],
    *,
    overwrite: bool = False,
) -> Outcome:
    """A CT that fails is reported and passed over. The set is whole after each CT."""
    outcome = Outcome()
    # Uses that the user gave come first, for other scans of those people to follow. The rest
    # are shuffled by name, so that the split is random and yet the same on every run.
    for number, scan in enumerate(sorted(scans, key=lambda s: (not s.use, hashed(s.name))), 1):
        progress((number - 1) / len(scans), f"CT {number}/{len(scans)}: {scan.name}")
        try:
            fresh = add_scan(into, scan, labeller, say, overwrite=overwrite)
        except LabellerUnavailable:
            raise
        except (InputError, OSError) as error:
            cause = scan.problem or without_paths(str(error), Case(scan.name, scan.path))
            outcome.failed.append(f"{scan.name}: {cause}")
            continue
        outcome.prepared += fresh
        outcome.resumed += not fresh
    return outcome
