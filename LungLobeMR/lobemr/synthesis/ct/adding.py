"""Adding one CT to a training set, from its files or from memory."""

from collections.abc import Callable
from pathlib import Path

from lobemr.datasets.first_headers import files_under
from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.storage.json_format import Record
from lobemr.synthesis.ct.ct_files import digest_of, read_ct, read_lobes
from lobemr.synthesis.ct.people import hashed, person_marks
from lobemr.synthesis.ct.scans import Scan
from lobemr.synthesis.ct.set_folder import SetFolder
from lobemr.synthesis.ct.stack_folder import (
    check_stack_folder,
    is_complete,
    record_in,
    write_stack_folder,
)
from lobemr.synthesis.labelling.checks import check_ct, check_lobes
from lobemr.synthesis.labelling.labeller import GIVEN, LOBES_BY, MODEL, Labeller
from lobemr.synthesis.pusterla.manifest import Member
from lobemr.synthesis.pusterla.preparation import prepare


def add_scan(
    into: SetFolder, scan: Scan, labeller: Labeller, say: Callable[[str], None], *, overwrite: bool
) -> bool:
    """False if an earlier run had prepared it from the same files."""
    if scan.problem:
        raise InputError(scan.problem)
    name = into.members.get(scan.name.casefold(), scan).name
    folder, stamp = into.folder / name, _stamp(scan, labeller)
    record = record_in(folder)
    if is_complete(folder) and record.get("stamp") == stamp and not overwrite:
        marks = record["person"]
        member = into.placed(name, marks, scan.subject, scan.use)
        into.enter(member, marks, {"lobes_by": record["lobes_by"], **scan.notes})
        return False

    check_stack_folder(folder, [scan.path, scan.lobes or scan.path], overwrite=overwrite)
    if record.get("from_scene") and not overwrite:
        raise InputError("Its lobes were saved from Slicer, and stay. --overwrite replaces them.")
    ct, patient_id = read_ct(scan.path, scan.series, say)
    place, digest = hashed(str(scan.path.resolve())), digest_of(ct)
    if record and place != record.get("place") and digest != record.get("ct"):
        raise InputError(
            "The set has another CT of that name. Rename this one, or give it an 'id' in a list."
        )
    marks = person_marks(name, scan.subject, patient_id, digest)
    member = into.placed(name, marks, scan.subject, scan.use)
    lobes = read_lobes(scan.lobes, ct) if scan.lobes else labeller.lobes(ct)
    lobes_by = GIVEN if scan.lobes else LOBES_BY[labeller.kind]
    record = {"ct": digest, "person": marks, "lobes_by": lobes_by, "place": place, "stamp": stamp}
    _write(into, member, ct, lobes, record)
    into.enter(member, marks, {"lobes_by": lobes_by, **scan.notes})
    return True


def add_volumes(
    folder: Path,
    ct: Volume,
    lobes: Volume,
    lobes_by: str,
    subject: str = "",
    patient_id: str = "",
    lung_area_cm2: float | None = None,
) -> str:
    """Add the CT, or renew its lobes if it is in the set. Returns a sentence on the outcome."""
    check_ct(ct)
    check_lobes(lobes, ct)
    into, digest = SetFolder(folder, lung_area_cm2), digest_of(ct)
    # A node's name may be the patient's, so a new CT is named after its voxels.
    same = (m.name for m in into.members.values() if record_in(folder / m.name).get("ct") == digest)
    name = next(same, f"ct-{digest[:8]}")
    check_stack_folder(folder / name, [], overwrite=False)
    # The stamp stays, so that resuming does not put the labels of the files back.
    former = record_in(folder / name)
    kept: Record = {key: former[key] for key in ("place", "stamp") if key in former}
    marks = sorted({*former.get("person", ()), *person_marks(name, subject, patient_id, digest)})
    member = into.placed(name, marks, subject)
    record = {"ct": digest, "person": marks, "lobes_by": lobes_by, "from_scene": True, **kept}
    _write(into, member, ct, lobes, record)
    into.enter(member, marks, {"lobes_by": lobes_by})
    return f"Saved as {name}, for the use '{member.use}'. {into.summary()}"


def _write(into: SetFolder, member: Member, ct: Volume, lobes: Volume, record: Record) -> None:
    prepared = prepare(ct, lobes, into.lung_area_cm2)
    write_stack_folder(into.folder / member.name, prepared.ct, prepared.lobes, record)


def _stamp(scan: Scan, labeller: Labeller) -> str:
    """Changes with the files, their headers' data files, and the source of the lobes."""
    paths = [scan.path, scan.lobes] if scan.lobes else [scan.path]
    paths += [path.with_suffix(end) for path in paths for end in (".raw", ".zraw", ".raw.gz")]
    stats = [file.stat() for path in paths for file in files_under(path)]
    sizes_and_times = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    # lungmask's weights are the same wherever they come from.
    models = [path.resolve().as_posix() for path in labeller.weights if labeller.kind == MODEL]
    source = GIVEN if scan.lobes else (labeller.kind, models)
    return hashed(repr((sizes_and_times, scan.series, source)))
