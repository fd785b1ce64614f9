"""A folder of image, lobes and record, which replaces only what it wrote itself."""

import hashlib
from pathlib import Path

from lobemr.errors import InputError
from lobemr.images.image_files import write_volume
from lobemr.images.volume import Volume
from lobemr.results.destination import check_writable
from lobemr.storage.json_format import JsonFormat, Record
from lobemr.synthesis.pusterla.manifest import IMAGE, LOBES
from lobemr.version import VERSION

RECORD = "synthesis.json"
_FORMAT = JsonFormat("lobemr synthesis", 1)


def record_in(folder: Path) -> Record:
    return _FORMAT.read(folder / RECORD) or {}


def is_complete(folder: Path) -> bool:
    return "sha256" in record_in(folder) and all((folder / n).is_file() for n in (IMAGE, LOBES))


def check_replaceable(folder: Path, inputs: list[Path], *, overwrite: bool) -> None:
    record = record_in(folder)
    for path in (folder / IMAGE, folder / LOBES):
        check_writable(path, inputs)
        # A record with no hashes was left by a run that stopped while it wrote these files.
        unfinished = bool(record) and "sha256" not in record
        if overwrite or unfinished or not path.exists():
            continue
        if record.get("sha256", {}).get(path.name) != _sha256(path):
            raise InputError(
                f"{folder.name}/{path.name} was edited, or was not made by lobemr, so it is left "
                "as it is. Write to another folder, or replace it with --overwrite."
            )


def write_pair(folder: Path, image: Volume, lobes: Volume, record: Record) -> None:
    record = {"lobemr_version": VERSION, **record}
    _FORMAT.write(folder / RECORD, record)
    # An old map must never lie beside a new image. A killed run leaves its scratch file.
    for stale in (folder / LOBES, *folder.glob(".partial-*")):
        stale.unlink(missing_ok=True)
    write_volume(image, folder / IMAGE)
    write_volume(lobes, folder / LOBES)
    hashes = {name: _sha256(folder / name) for name in (IMAGE, LOBES)}
    _FORMAT.write(folder / RECORD, record | {"sha256": hashes})


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
