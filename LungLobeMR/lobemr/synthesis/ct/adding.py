"""Adding CTs to a training set, from their files or from memory."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from lobemr.datasets.cases import Case, hide_paths
from lobemr.datasets.naming import NO_ID
from lobemr.datasets.subject_split import hash_text, parse_use, person_marks
from lobemr.errors import InputError
from lobemr.exams.dicom.walking import exam_root, walk
from lobemr.images.image_files import is_image_file
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.storage.json_format import Record
from lobemr.storage.locking import locked
from lobemr.synthesis.ct.ct_files import digest_of, read_ct, read_lobes
from lobemr.synthesis.ct.set_folder import SetFolder
from lobemr.synthesis.ct.stack_folder import (
    check_stack_folder,
    is_complete,
    record_in,
    write_stack_folder,
)
from lobemr.synthesis.labelling.checks import check_ct, check_lobes, is_mirrored
from lobemr.synthesis.labelling.labeller import (
    GIVEN,
    LOBES_BY,
    MODEL,
    Labeller,
    LabellerUnavailable,
)
from lobemr.synthesis.pusterla.manifest import Member
from lobemr.synthesis.pusterla.preparation import mirror_lobes, mirror_volume, prepare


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


def build_set(
    scans: list[Case],
    into: SetFolder,
    labeller: Labeller,
    progress: ProgressCallback,
    say: Callable[[str], None],
    *,
    overwrite: bool = False,
) -> Outcome:
    """Add the CTs, passing over those that fail. The set is whole after each."""
    outcome = Outcome()
    # Uses that the user gave come first, for other scans of those people to follow. The rest
    # are shuffled by name, so that the split is random and yet the same on every run.
    for number, scan in enumerate(sorted(scans, key=lambda s: (not s.use, hash_text(s.name))), 1):
        progress((number - 1) / len(scans), f"CT {number}/{len(scans)}: {scan.name}")
        try:
            fresh = _add_scan(into, scan, labeller, say, overwrite=overwrite)
        except LabellerUnavailable:
            raise
        except (InputError, OSError) as error:
            cause = scan.problem or hide_paths(str(error), scan)
            outcome.failed.append(f"{scan.name}: {cause}")
            continue
        outcome.prepared += fresh
        outcome.resumed += not fresh
    return outcome


def _add_scan(
    into: SetFolder, scan: Case, labeller: Labeller, say: Callable[[str], None], *, overwrite: bool
) -> bool:
    """Return False if an earlier run had prepared it from the same files."""
    if scan.problem:
        raise InputError(scan.problem)
    use = scan.use and parse_use(scan.use, f"Line {scan.line}")
    place, stamp = hash_text(str(scan.path.resolve())), _stamp(scan, labeller)
    name = into.members.get(scan.name.casefold(), scan).name
    # The name of a DICOM exam can change as its patient's other exams come and go.
    if not (scan.series or scan.files or is_image_file(scan.path)):
        name = into.name_with("place", place) or name
    folder = into.folder / name
    record = record_in(folder)
    notes = {key: cell for key in ("collection", "licence") if (cell := scan.columns.get(key))}
    unchanged = is_complete(folder) and record.get("stamp") == stamp and not overwrite
    ct = None if unchanged and place == record.get("place") else read_ct(scan, say)
    digest = record["ct"] if ct is None else digest_of(ct)
    if record and place != record.get("place") and digest != record.get("ct"):
        raise InputError(
            "The set has another CT of that name. Rename this one, or give it an 'id' in a list."
        )
    marks = person_marks(scan.subject, digest)
    member = into.place(name, marks, scan.subject, use)
    member = replace(member, subject=scan.columns.get("subject") or member.subject)
    if ct is None or unchanged:
        into.enter(member, {"lobes_by": record["lobes_by"], **notes})
        return False

    check_stack_folder(folder, [scan.path, scan.labels or scan.path], overwrite=overwrite)
    if record.get("from_scene") and not overwrite:
        raise InputError("Its lobes were saved from Slicer, and stay. --overwrite replaces them.")
    lobes = (
        read_lobes(scan.labels, ct, scan.declared)
        if scan.labels
        else labeller.lobes(ct, scan.declared)
    )
    lobes_by = GIVEN if scan.labels else LOBES_BY[labeller.kind]
    record = {"ct": digest, "person": marks, "lobes_by": lobes_by, "place": place, "stamp": stamp}
    _write(into, member, ct, lobes, record, notes)
    return True


def add_volumes(
    folder: Path,
    ct: Volume,
    lobes: Volume,
    lobes_by: str,
    subject: str = "",
    patient_id: str = "",
    lung_area_cm2: float | None = None,
    progress: ProgressCallback = lambda *_: None,
) -> str:
    """Add the CT, or renew its lobes if it is in the set. Returns a sentence on the outcome."""
    progress(0, "Adding the CT")
    check_ct(ct)
    check_lobes(lobes, ct)
    with locked(folder):
        into, digest = SetFolder(folder, lung_area_cm2), digest_of(ct)
        # A node's name may be the patient's, so a new CT is named after its voxels.
        name = into.name_with("ct", digest) or f"ct-{digest[:8]}"
        check_stack_folder(folder / name, [], overwrite=False)
        # The stamp stays, so that resuming does not put the labels of the files back.
        former = record_in(folder / name)
        kept: Record = {key: former[key] for key in ("place", "stamp") if key in former}
        person = subject or ("" if NO_ID.fullmatch(patient_id) else patient_id)
        marks = sorted({*former.get("person", ()), *person_marks(person, digest)})
        member = into.place(name, marks, subject)
        member = replace(member, subject=subject or member.subject)
        record = {"ct": digest, "person": marks, "lobes_by": lobes_by, "from_scene": True, **kept}
        _write(into, member, ct, lobes, record, {})
    return f"Saved as {name}, for the use '{member.use}'. {into.summary()}"


def _write(
    into: SetFolder,
    member: Member,
    ct: Volume,
    lobes: Volume,
    record: Record,
    notes: dict[str, str],
) -> None:
    if is_mirrored(lobes):
        # The networks learn the usual five lobes, and are shown such a person's mirror image.
        ct, lobes, notes = mirror_volume(ct), mirror_lobes(lobes), {**notes, "mirrored": "yes"}
    prepared = prepare(ct, lobes, into.lung_area_cm2)
    write_stack_folder(into.folder / member.name, prepared.ct, prepared.lobes, record)
    into.enter(member, {"lobes_by": record["lobes_by"], **notes})


def _stamp(scan: Case, labeller: Labeller) -> str:
    """Hash the files' sizes and times, and the source of the lobes."""
    paths = [scan.path, scan.labels] if scan.labels else [scan.path]
    paths += [path.with_suffix(end) for path in paths for end in (".raw", ".zraw", ".raw.gz")]
    files = ([path] if path.is_file() else walk(path) for path in map(exam_root, paths))
    stats = [file.stat() for each in files for file in each]
    sizes_and_times = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    # lungmask's weights are the same wherever they come from.
    models = [path.resolve().as_posix() for path in labeller.weights if labeller.kind == MODEL]
    source = GIVEN if scan.labels else (labeller.kind, models, *filter(None, [scan.declared.situs]))
    series = (
        scan.series[0] if isinstance(scan.series, tuple) and len(scan.series) == 1 else scan.series
    )
    return hash_text(repr((sizes_and_times, series, source)))
