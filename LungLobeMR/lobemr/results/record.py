"""Moved to result.py and labels/sidecar.py."""

from pathlib import Path

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import Structure
from lobemr.images.volume import Volume
from lobemr.labels.sidecar import describes, read_record, record_path
from lobemr.results.result import Result
from lobemr.storage.json_format import Record
from lobemr.storage.staging import sha256_of

__all__ = ["Record", "describes", "read_record", "record_path", "sha256_of"]
record_of = Result.to_record


def result_from_record(labels: Volume, structures: tuple[Structure, ...], record: Record) -> Result:
    return Result.from_record(labels, Anatomy.of(structures), record)


def write_record(result: Result, labels: Path, labels_sha256: str) -> None:
    result.write_record(labels)
