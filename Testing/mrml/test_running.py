import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

slicer = pytest.importorskip("slicer", reason="needs the slicer-core wheel")

import runpy

from packaging.requirements import Requirement

import lobemr
from lobemr.analysis.request import Request
from lobemr.errors import InputError
from lobemr.exams.assembly import assemble_exam
from lobemr.phantom import breathing_exam, chest
from LungLobeMRLib.bridge.node_frames import add_sequence
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.transforms import as_matrix
from LungLobeMRLib.bridge.volume_nodes import add_volume, volume_of
from LungLobeMRLib.logic import installing
from LungLobeMRLib.logic.analysing import parse_frames, start_analysis
from LungLobeMRLib.logic.exam_nodes import stack_of


@pytest.fixture
def volume(scene):
    return add_volume(scene, chest(pixels=64).image, "MR")


def test_a_sequence_gives_the_librarys_voxels_and_follows_a_move_during_the_run(scene):
    series = breathing_exam(frames=12, pixels=64).series
    proxy = add_sequence(scene, series, "MR")
    run = start_analysis(proxy)
    shift = np.eye(4)
    shift[0, 3] = 40
    transform = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetMatrixTransformToParent(as_matrix(shift))
    proxy.SetAndObserveTransformNodeID(transform.GetID())
    node = run.result()

    expected = lobemr.segment(assemble_exam([series]))
    labels, stack = labels_of(node), volume_of(stack_of(node))
    assert np.array_equal(labels.voxels, expected.labels.voxels)
    assert np.array_equal(stack.voxels, expected.image.voxels)
    assert np.allclose(labels.grid.affine, shift @ series.grid.affine)
    assert stack.grid.matches(labels.grid)
    assert record_of(node)["frames"] == list(expected.frames)
    assert not run.job.folder.exists()


def test_the_workers_refusal_reaches_the_user_and_adds_no_node(scene, volume):
    with pytest.raises(InputError, match="no frame 3"):
        start_analysis(volume, Request(frames=3)).result()
    assert scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 0


def test_a_crash_names_its_cause(volume, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('DLL load failed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(InputError, match="DLL load failed"):
        start_analysis(volume).result()


def test_removing_the_volume_ends_the_run(scene, volume):
    run = start_analysis(volume)
    scene.RemoveNode(volume)
    with pytest.raises(InputError, match="removed"):
        run.result()
    assert not run.job.running


@pytest.mark.skipif(os.name == "nt", reason="the launcher here is a shell script")
def test_cancel_ends_the_python_behind_a_launcher(volume, tmp_path, monkeypatch):
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(stat.S_IRWXU)
    monkeypatch.setattr(sys, "executable", str(launcher))
    run = start_analysis(volume)
    while (pid := run.job.pid) is None and run.job.running:
        time.sleep(0.02)
    run.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert not run.job.folder.exists()


def test_frames_are_read_as_people_type_them():
    assert parse_frames(" 40, 52;47 3 ") == [40, 52, 47, 3]
    assert parse_frames("  ") is None
    with pytest.raises(InputError, match="whole numbers"):
        parse_frames("4.5")


def test_a_package_that_is_there_is_not_asked_for():
    installing.ensure_installed(["numpy>=1"], "This needs", pytest.fail)


def test_declining_and_a_failed_install_each_give_the_way_out(monkeypatch):
    def no_network(arguments):
        assert f"numpy=={np.__version__}" in Path(arguments[-1]).read_text().split()
        raise subprocess.CalledProcessError(1, "pip")

    monkeypatch.setattr(slicer.util, "pip_install", no_network, raising=False)
    with pytest.raises(InputError, match=r"not installed.*no network"):
        installing.ensure_installed(["absent_package>=1"], "This needs", lambda _: False)
    with pytest.raises(InputError, match=r"Installing absent_package failed.*no network"):
        installing.ensure_installed(["absent_package>=1"], "This needs", lambda _: True)


@pytest.mark.parametrize(("platform", "is_allowed"), [("win32", False), ("linux", True)])
def test_windows_gets_an_onnxruntime_that_runs_with_slicers_cpp_runtime(
    monkeypatch, platform, is_allowed
):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        wanted = Requirement(runpy.run_path(installing.__file__)["REQUIREMENTS"][0])
    assert wanted.name == "onnxruntime" and "1.20.1" in wanted.specifier
    assert ("1.21.0" in wanted.specifier) == is_allowed
