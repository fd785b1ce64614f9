"""Moved to label_exports.py, labels/sidecar.py and storage/overwriting.py."""

from pathlib import Path

from lobemr.labels.sidecar import holds_work, read_record, record_path
from lobemr.results.label_exports import check_destination
from lobemr.storage.overwriting import check_writable, naming_older_files

__all__ = ["check_destination", "check_writable", "holds_work", "naming_older_files"]


def remove_older_result(path: Path) -> None:
    """An older result now goes only when its successor is whole."""


def remove_record(path: Path) -> None:
    if read_record(path) is not None:
        record_path(path).unlink()
