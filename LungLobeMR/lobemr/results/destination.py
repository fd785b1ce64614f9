"""Whether a result may be written to a path, found out before the slow work."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lobemr.errors import InputError
from lobemr.labels.endings import EXPORT_ENDINGS, split_ending
from lobemr.results.record import describes, read_record, record_path
from lobemr.storage.json_format import Record


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse a path that is a folder or one of `inputs`, or where no file can be made."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path.name} is an input of this run. Write to another file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder} ({error.strerror}). Choose another place."
        ) from error


def check_destination(path: Path, inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse a path for a label map unless writing there works and destroys nobody's work."""
    inputs = list(inputs)
    check_writable(path, inputs)
    if split_ending(path)[1] not in EXPORT_ENDINGS:
        raise InputError(f"The name {path.name} must end in one of {', '.join(EXPORT_ENDINGS)}.")
    record = read_record(path)
    if record is None and record_path(path).exists():
        raise InputError(f"{record_path(path).name} is in the way. Write to another name.")
    if not holds_work(path):
        return
    if record is None and any(other.resolve() in path.resolve().parents for other in inputs):
        raise InputError(f"{path.name} is part of the input folder. Write to another file.")
    if not overwrite:
        why = "lobemr has no record of it" if record is None else "was drawn, edited or reviewed"
        raise InputError(
            f"{path.name} exists and {why}, so it was left as it is and nothing was written. "
            "Write to another name, or replace it with --overwrite."
        )


def holds_work(path: Path) -> bool:
    """Whether `path` holds anything but an automatic result that nobody has touched."""
    if not path.is_file() or path.stat().st_size == 0:
        return False
    record = _record_if_untouched(path)
    return record is None or bool(record.get("drawn"))


def holds_untouched_split(path: Path) -> bool:
    return path.is_file() and bool((_record_if_untouched(path) or {}).get("drawn"))


def _record_if_untouched(path: Path) -> Record | None:
    record = read_record(path)
    if record is None or record.get("edited") or record.get("reviewed"):
        return None
    return record if describes(record, path) else None


def remove_older_result(path: Path) -> None:
    """Remove an untouched result, so that it cannot pass for that of a run that then fails."""
    if not holds_work(path):
        path.unlink(missing_ok=True)
        remove_record(path)


def remove_record(path: Path) -> None:
    if read_record(path) is not None:
        record_path(path).unlink()


@contextmanager
def replacing_result(path: Path, inputs: Iterable[Path], *, overwrite: bool) -> Iterator[None]:
    """Around a run that ends by saving a result to `path`."""
    check_destination(path, inputs, overwrite=overwrite)
    remove_older_result(path)
    with naming_older_files([path]):
        yield


@contextmanager
def naming_older_files(paths: Iterable[Path]) -> Iterator[None]:
    """If the block fails, its message says which of `paths` are from before."""
    older = ", ".join(path.name for path in paths if path.exists())
    try:
        yield
    except (InputError, OSError) as error:
        if older:
            raise InputError(f"{error}\nNot from this run, and left as it is: {older}") from error
        raise
