import errno
import itertools
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from csv_rows import rows_in
from lobemr.analysis.analysis import Analysis
from lobemr.analysis.decisions import Review
from lobemr.analysis.folder import pack, read_folder, read_manifest, unpack
from lobemr.analysis.request import Request
from lobemr.analysis.saving import save_analysis
from lobemr.analysis.steps import OtherExam, analyse
from lobemr.anatomy.anatomy import Declared
from lobemr.errors import InputError
from lobemr.images.image_files import read_volume, write_volume
from lobemr.phantom import chest, write_exam
from lobemr.storage import locking
from lobemr.storage.folder_change import COMMITTED, holding


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exam")
    write_exam(folder, slices=5, frames=48, pixels=64)
    return folder


@pytest.fixture(scope="module")
def mapped(exam):
    return analyse(exam)


@pytest.fixture(scope="module")
def still():
    return analyse(chest(slices=6, pixels=48, size=0.8).image)


def without_middle_lobe(analysis):
    labels = analysis.segmentation.labels
    return labels.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[labels.voxels])


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.glob("[!.]*") if file.is_file()}


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_leaves_the_old_folder_or_the_new_one(still, tmp_path, monkeypatch):
    other = analyse(chest(slices=7, pixels=48).image)
    for name, analysis in (("old", still), ("new", other)):
        save_analysis(analysis, tmp_path / name)
    old, new = files_in(tmp_path / "old"), files_in(tmp_path / "new")
    endings = set()
    for fatal in itertools.count():
        folder = shutil.copytree(tmp_path / "old", tmp_path / str(fatal))
        steps = itertools.count()

        def dying(original, folder=folder, steps=steps, fatal=fatal):
            def call(*paths, **options):
                is_step = Path(paths[-1]).parent == folder and paths[0] != paths[-1]
                if (is_step or (len(paths) == 1 and paths[0].name[0] != ".")) and next(
                    steps
                ) >= fatal:
                    raise Killed
                return original(*paths, **options)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", dying(Path.replace))
            patch.setattr(Path, "unlink", dying(Path.unlink))
            try:
                save_analysis(other, folder)
                break
            except Killed:
                pass
        left = files_in(folder).items()
        assert left <= old.items() or left <= new.items()
        with holding(folder):
            assert files_in(folder) in (old, new) and not (folder / COMMITTED).exists()
        endings.add(files_in(folder) == new)
    assert endings == {False, True} and fatal > 10


def test_lobes_given_from_the_folder_under_another_ending_are_its_one_state(exam, mapped, tmp_path):
    save_analysis(mapped, tmp_path)
    write_volume(corrected := without_middle_lobe(mapped), tmp_path / "lobes.nrrd")
    save_analysis(analyse(exam, Request(lobes=tmp_path / "lobes.nrrd")), tmp_path)
    assert np.array_equal(read_volume(tmp_path / "lobes.nii.gz").voxels, corrected.voxels)
    assert rows_in(tmp_path / "function.csv")[3]["volume_ml"] == "0"
    assert read_folder(tmp_path).segmentation.edited


def test_a_readers_decisions_are_carried_on_or_refused_but_never_dropped(mapped, still, tmp_path):
    save_analysis(replace(mapped, review=Review("Coughed", "A", skip_slices=(2,))), tmp_path)
    save_analysis(mapped, tmp_path)
    assert read_manifest(tmp_path).review == Review("Coughed", "A", skip_slices=(2,))
    assert "left out" in rows_in(tmp_path / "slices.csv")[1]["no_ventilation"]
    with pytest.raises(InputError, match="reviewed another exam"):
        save_analysis(still, tmp_path)
    save_analysis(still, tmp_path, overwrite=True)
    assert "Coughed" in (tmp_path / "analysis-kept-1.json").read_text()
    assert not (tmp_path / "function.csv").exists() and not read_manifest(tmp_path).review.excluded

    declared = replace(still, review=Review(declared=Declared.parse("", "RM")))
    save_analysis(analyse(None, None, declared), tmp_path)
    with pytest.raises(InputError, match="another anatomy"):
        save_analysis(still, tmp_path)


def test_one_exams_correction_is_never_taken_over_for_another(mapped, still):
    with pytest.raises(OtherExam):
        analyse(still.image, Request(), mapped.with_lobes(without_middle_lobe(mapped)))
    assert analyse(still.image, Request(), mapped).maps is None


def test_lobes_with_no_history_are_divided_again_only_for_another_anatomy(still):
    bare = Analysis(still.segmentation)
    assert analyse(None, None, bare).segmentation is still.segmentation
    request = replace(bare.request, declared=Declared.parse("", "RM"))
    assert 4 not in analyse(None, request, bare).segmentation.labels.voxels


def test_a_slice_left_out_is_counted_again_without_the_exam(exam, mapped):
    skipped = replace(mapped, review=Review(skip_slices=(2,)))
    settings = replace(mapped.request.function, skip_slices=[2])
    assert skipped.rows == analyse(exam, Request(function=settings)).rows != mapped.rows
    restored = replace(unpack(pack(skipped)), review=Review())
    assert restored.rows == mapped.rows
    with pytest.raises(InputError, match="own images"):
        analyse(None, replace(mapped.request, function=replace(settings, pulse_bpm=80)), mapped)


@pytest.mark.parametrize("damage", [lambda text: text[:500], lambda t: t.replace('n": 1', 'n": 9')])
def test_a_damaged_or_newer_manifest_is_refused_and_kept(still, tmp_path, damage):
    save_analysis(still, tmp_path)
    path = tmp_path / "analysis.json"
    path.write_text(text := damage(path.read_text()))
    with pytest.raises(InputError, match="damaged, or from a newer"):
        save_analysis(still, tmp_path)
    assert path.read_text() == text


def test_the_manifest_holds_no_path_id_or_date(exam, mapped, tmp_path):
    save_analysis(mapped, tmp_path)
    text = json.dumps(json.loads((tmp_path / "analysis.json").read_text()))
    assert exam.name not in text and "PHANTOM" not in text


def test_a_read_only_folder_and_a_drive_without_locks_give_messages(still, tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(locking, "try_lock", lambda descriptor: None)
    save_analysis(still, tmp_path, say=said.append)
    assert "no file locks" in said[0]

    def refuse(*arguments):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(InputError, match="read-only"), holding(tmp_path):
        pass
