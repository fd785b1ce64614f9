"""The names of a label map's file and of the JSON record beside it."""

from pathlib import Path

from lobemr.storage.json_format import JsonFormat, Record
from lobemr.storage.staging import ending_of, sha256_of

SEG_NRRD = ".seg.nrrd"
DICOM_SEG = ".dcm"
EXPORT_ENDINGS = (".nii.gz", ".nii", SEG_NRRD, ".nrrd", ".mha", DICOM_SEG)
RECORD_FORMAT = JsonFormat("lobemr record", 1)


def split_ending(path: Path) -> tuple[str, str]:
    """Split a name such as `a.b.NII.GZ` into `("a.b", ".nii.gz")`."""
    ending = ending_of(path)
    return path.name.removesuffix(ending), ending.lower()


def record_path(labels: Path) -> Path:
    """Name the record of `x.nii.gz`: `x.json`, or `x.nii.gz.json` if that is something else's."""
    stem, ending = split_ending(labels)
    short, long = labels.with_name(f"{stem}.json"), labels.with_name(f"{labels.name}.json")
    taken = short.exists() and (RECORD_FORMAT.read(short) or {}).get("labels_ending") != ending
    return long if taken or long.exists() else short


def read_record(labels: Path) -> Record | None:
    """Read the record that was written with `labels`, which may have been edited since."""
    return None if labels.is_dir() else RECORD_FORMAT.read(record_path(labels))


def find_record(labels: Path) -> Record | None:
    """Read the file's own record or, failing that, the record of the result that it corrects."""
    return read_record(labels) or read_original_record(labels)


def read_original_record(correction: Path) -> Record | None:
    """Read the record of `x.nii.gz` for a correction that is saved beside it as `x.seg.nrrd`."""
    stem, ending = split_ending(correction)
    if ending != SEG_NRRD:
        return None
    record = RECORD_FORMAT.read(correction.with_name(f"{stem}.json"))
    return record if record and record.get("labels_ending") != SEG_NRRD else None


def describes(record: Record | None, labels: Path) -> bool:
    """Tell whether `labels` is still byte for byte the file that `record` was written for."""
    return record is not None and record.get("labels_sha256") == sha256_of(labels)


def describe_work(labels: Path) -> str:
    """Say why a file may be someone's work, as in "was edited"; empty for an untouched result."""
    if not labels.is_file() or labels.stat().st_size == 0:
        return ""
    if (record := read_record(labels)) is None:
        return "lobemr has no record of it"
    if is_edited(labels):
        return "was edited"
    return next((f"was {key}" for key in ("reviewed", "drawn") if record.get(key)), "")


def holds_work(labels: Path) -> bool:
    """Tell whether a file holds anything but an automatic result that nobody has touched."""
    return bool(describe_work(labels))


def is_edited(labels: Path) -> bool | None:
    """Tell whether a person has changed this result; None if there is no record to tell by."""
    record = find_record(labels) if labels.is_file() else None
    if record is None:
        return None
    return bool(record.get("edited")) or not describes(record, labels)
