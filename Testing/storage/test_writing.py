import subprocess
import sys
from pathlib import Path

import pytest

from lobemr.errors import InputError
from lobemr.storage.json_format import JsonFormat
from lobemr.storage.locking import locked
from lobemr.storage.overwriting import check_replaceable, set_aside, staged_tables
from lobemr.storage.staging import staged_file


def write_tables(paths, text, say=print):
    with staged_tables(paths, say) as staged:
        for scratch in staged.values():
            scratch.write_text(text)


def visible(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def test_a_run_that_fails_halfway_leaves_all_older_tables(tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    write_tables(paths, "old")
    with pytest.raises(InputError, match=r"left as it is: a\.csv"), staged_tables(paths) as staged:
        staged[paths[0]].write_text("new")
        raise InputError("Mistyped.")
    assert visible(tmp_path) == {"a.csv": "old", "b.csv": "old"}
    assert not list(tmp_path.glob(".partial*"))


def test_only_a_changed_table_is_kept_beside_its_successor(tmp_path):
    paths, said = [tmp_path / "a.csv", tmp_path / "b.csv"], []
    write_tables(paths, "old")
    paths[1].write_text("mine")
    write_tables(paths, "new", said.append)
    assert visible(tmp_path) == {"a.csv": "new", "b.csv": "new", "b-kept-1.csv": "mine"}
    assert len(said) == 1 and "b-kept-1.csv" in said[0]


def test_a_table_that_is_open_in_excel_stops_all_from_being_replaced(tmp_path, monkeypatch):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    write_tables(paths, "old")
    replace = Path.replace

    def as_on_windows(source, target):
        if paths[1] in (source, target):
            raise PermissionError(13, "The file is being used by another process")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(InputError, match=r"b\.csv cannot be replaced.*close it"):
        write_tables(paths, "new")
    assert visible(tmp_path) == {"a.csv": "old", "b.csv": "old"}


@pytest.mark.parametrize("ending", [".csv", ".nii.gz", ".seg.nrrd"])
def test_a_file_that_is_set_aside_keeps_its_ending(tmp_path, ending):
    for number in (1, 2):
        (path := tmp_path / f"v1.2{ending}").touch()
        assert set_aside(path).name == f"v1.2-kept-{number}{ending}"


def test_work_needs_overwrite_and_an_input_is_never_replaced(tmp_path):
    (path := tmp_path / "lobes.nii.gz").touch()
    check_replaceable(path, [], "was edited", overwrite=True)
    with pytest.raises(InputError, match="was edited"):
        check_replaceable(path, [], "was edited", overwrite=False)
    with pytest.raises(InputError, match="an input"):
        check_replaceable(path, [path], "", overwrite=True)


def test_a_folder_is_in_use_only_while_its_run_lives(tmp_path):
    script = (
        "import pathlib, sys; from lobemr.storage.locking import locked\n"
        "with locked(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as run:
        run.stdout.readline()
        with pytest.raises(InputError, match="in use"), locked(tmp_path):
            pass
        run.kill()
    with locked(tmp_path, wait_seconds=10):
        pass


def test_a_lock_leaves_no_trace(tmp_path):
    with locked(tmp_path / "new" / "folder"):
        pass
    assert list(tmp_path.iterdir()) == []


def test_json_of_an_earlier_version_is_read_and_of_a_later_one_is_not(tmp_path):
    JsonFormat("ours", 2).write(path := tmp_path / "a.json", {"value": 7})
    assert JsonFormat("ours", 3).read(path)["value"] == 7
    assert JsonFormat("ours", 1).read(path) is None
    assert JsonFormat("theirs", 2).read(path) is None


def test_a_file_that_a_virus_scanner_holds_for_a_moment_is_replaced(tmp_path, monkeypatch):
    replace, held = Path.replace, [True] * 2

    def as_on_windows(source, target):
        if source != target and held and held.pop():
            raise PermissionError(13, "The file is being used by another process")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    write_tables([tmp_path / "a.csv"], "new")
    assert not held and visible(tmp_path) == {"a.csv": "new"}


def test_a_scratch_name_stays_short_however_long_the_name_and_deep_the_staging(tmp_path):
    with staged_file(tmp_path / f"{'a' * 90}.Seg.nrrd") as outer, staged_file(outer) as inner:
        assert len(inner.name) < 30 and inner.name.endswith(".Seg.nrrd")


def test_a_file_is_no_folder_to_lock(tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(InputError, match="Give a folder"), locked(tmp_path / "a"):
        pass
