"""The JSON record beside a label map. It holds no path or file name: those can name a patient."""

import hashlib
from dataclasses import asdict
from pathlib import Path

from lobemr.anatomy.structures import Structure
from lobemr.images.volume import Volume
from lobemr.labels.endings import split_ending
from lobemr.results.result import Result
from lobemr.storage.json_format import JsonFormat, Record
from lobemr.version import VERSION

_FORMAT = JsonFormat("lobemr record", 1)


def record_of(result: Result) -> Record:
    return {
        **_FORMAT.heading,
        "lobemr_version": VERSION,
        "model_hashes": dict(result.model_hashes),
        "frames": None if result.frames is None else [int(frame) for frame in result.frames],
        "volumes": [
            {
                "label": entry.structure.label,
                "lobe": entry.structure.key,
                "name": entry.structure.name,
                "volume_ml": round(entry.ml, 2),
                "share_percent": round(entry.share_percent, 2),
            }
            for entry in result.volumes
        ],
        "confidence": {key: round(float(dice), 3) for key, dice in result.confidence.items()},
        "flags": [asdict(flag) for flag in result.flags],
        "notes": list(result.notes),
        "lung_certainty": None if result.lung_certainty is None else float(result.lung_certainty),
        "plane_overruled": bool(result.plane_overruled),
        "lung_mask_given": result.lung_mask_given,
        "drawn": result.drawn,
        "edited": result.edited,
        "reviewed": result.reviewed,
    }


def result_from_record(labels: Volume, structures: tuple[Structure, ...], record: Record) -> Result:
    """`labels` as they are now, with what only their record, which may be empty, can tell."""
    return Result(
        labels,
        structures,
        model_hashes=record.get("model_hashes", {}),
        frames=tuple(record["frames"]) if record.get("frames") else None,
        notes=tuple(record.get("notes", ())),
        lung_certainty=record.get("lung_certainty"),
        confidence=record.get("confidence", {}),
        plane_overruled=record.get("plane_overruled", False),
        lung_mask_given=record.get("lung_mask_given", False),
        drawn=record.get("drawn", False),
    )


def record_path(labels: Path) -> Path:
    """`x.json` for `x.nii.gz`; or `x.nii.gz.json` where `x.json` belongs to something else."""
    stem, ending = split_ending(labels)
    short, long = labels.with_name(f"{stem}.json"), labels.with_name(f"{labels.name}.json")
    taken = short.exists() and (_FORMAT.read(short) or {}).get("labels_ending") != ending
    return long if taken or long.exists() else short


def write_record(result: Result, labels: Path, labels_sha256: str) -> Path:
    record = record_of(result)
    record |= {"labels_ending": split_ending(labels)[1], "labels_sha256": labels_sha256}
    path = record_path(labels)
    _FORMAT.write(path, record)
    return path


def read_record(labels: Path) -> Record | None:
    """The record that was written with `labels`, which may have been edited since."""
    return _FORMAT.read(record_path(labels))


def describes(record: Record | None, labels: Path) -> bool:
    """Whether `labels` is still byte for byte the file that `record` was written for."""
    return record is not None and record.get("labels_sha256") == sha256_of(labels)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
