"""A folder of image, lobes and record, which replaces only what it wrote itself."""

from pathlib import Path

from lobemr.images.image_files import write_volume
from lobemr.images.volume import Volume
from lobemr.storage.json_format import JsonFormat, Record
from lobemr.storage.overwriting import check_replaceable
from lobemr.storage.staging import remove_scratch_files, sha256_of, staged_files
from lobemr.synthesis.pusterla.manifest import IMAGE, LOBES
from lobemr.version import VERSION

RECORD = "synthesis.json"
_FORMAT = JsonFormat("lobemr synthesis", 1)


def record_in(folder: Path) -> Record:
    return _FORMAT.read(folder / RECORD) or {}


def is_complete(folder: Path) -> bool:
    return "sha256" in record_in(folder) and all((folder / n).is_file() for n in (IMAGE, LOBES))


def check_stack_folder(folder: Path, inputs: list[Path], *, overwrite: bool) -> None:
    """Refuse to replace an image or lobes that lobemr did not write, or that were edited."""
    record = record_in(folder)
    # Version 0.1 left a record with no hashes if it was stopped while writing these files.
    unfinished = bool(record) and "sha256" not in record
    for path in filter(Path.exists, (folder / IMAGE, folder / LOBES)):
        ours = unfinished or record.get("sha256", {}).get(path.name) == sha256_of(path)
        work = "" if ours else "was edited, or was not made by lobemr"
        check_replaceable(path, inputs, work, overwrite=overwrite)


def write_stack_folder(folder: Path, image: Volume, lobes: Volume, record: Record) -> None:
    """Write the image, lobes and record together. Hold the lock of the folder above."""
    remove_scratch_files(folder)
    with staged_files(folder / name for name in (IMAGE, LOBES, RECORD)) as staged:
        write_volume(image, staged[folder / IMAGE])
        write_volume(lobes, staged[folder / LOBES])
        hashes = {name: sha256_of(staged[folder / name]) for name in (IMAGE, LOBES)}
        record = {"lobemr_version": VERSION, **record, "sha256": hashes}
        _FORMAT.write(staged[folder / RECORD], record)
