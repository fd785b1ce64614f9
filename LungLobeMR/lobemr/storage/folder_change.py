"""Changing many files of a folder as one.

The new files are written into a scratch folder, and one rename commits them all. The older files
then go before any new one comes, so the two sets never stand side by side. If the process is
killed meanwhile, the next one to hold the folder finishes the change.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lobemr.storage.locking import locked
from lobemr.storage.overwriting import set_aside
from lobemr.storage.staging import (
    check_not_open,
    name_scratch_file,
    remove_scratch_files,
    replace_file,
    sha256_of,
)

COMMITTED = "unfinished-save"
_PLAN = "files-to-remove.json"


@contextmanager
def holding(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold the folder's lock, with any interrupted change finished or dropped."""
    with locked(folder, wait_seconds):
        _finish(folder, lambda _: None)
        remove_scratch_files(folder)
        yield


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder to `commit` from. Only while `holding` the folder."""
    scratch = name_scratch_file(folder / "new")
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def hash_files(folder: Path) -> dict[str, str]:
    """Hash every file at any depth, by its path from `folder`."""
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return {file.relative_to(folder).as_posix(): sha256_of(file) for file in files}


def commit(scratch: Path, outdated: Mapping[str, str], say: Callable[[str], None]) -> None:
    """Move the scratch folder's files into its parent, in place of the `outdated` ones.

    `outdated` has each file's hash as lobemr wrote it. A file that has another hash now, or that
    is in the way and not listed, may hold someone's work and is kept under another name.
    """
    folder, plan = scratch.parent, dict(outdated)
    for name, sha256 in hash_files(scratch).items():
        if (folder / name).is_file() and sha256_of(folder / name) == sha256:
            (scratch / name).unlink()
            plan.pop(name, None)
        else:
            plan.setdefault(name, "")
    # The names come from a file that anyone can edit.
    plan = {n: sha for n, sha in plan.items() if ".." not in Path(n).parts and not Path(n).anchor}
    (scratch / _PLAN).write_text(json.dumps(plan), encoding="utf-8")
    for name in plan:
        check_not_open(folder / name)
    for file in filter(Path.is_file, scratch.rglob("*")):
        # A network drive may report that it is full only now.
        with file.open("rb+") as opened:
            os.fsync(opened)
    replace_file(scratch, folder / COMMITTED)
    try:
        _finish(folder, say)
    except KeyboardInterrupt:
        _finish(folder, say)
        raise


def _finish(folder: Path, say: Callable[[str], None]) -> None:
    """Carry out a committed change. Any part of it may have been done before."""
    committed = folder / COMMITTED
    if not committed.is_dir():
        return
    with suppress(FileNotFoundError):
        for name, sha256 in json.loads((committed / _PLAN).read_bytes()).items():
            if not (path := folder / name).is_file():
                continue
            if sha256_of(path) == sha256 or not path.stat().st_size:
                path.unlink()
            else:
                kept = set_aside(path).name
                say(f"The earlier {path.name} may hold someone's work, and is now {kept}.")
        (committed / _PLAN).unlink()
    for file in sorted(filter(Path.is_file, committed.rglob("*"))):
        target = folder / file.relative_to(committed)
        target.parent.mkdir(exist_ok=True)
        if target.exists():
            set_aside(target)
        replace_file(file, target)
    shutil.rmtree(committed)
