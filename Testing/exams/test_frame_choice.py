import numpy as np
import pytest

from lobemr.errors import InputError
from lobemr.exams.assembly import assemble_exam
from lobemr.exams.frame_choice import find_mid_breath_frame
from lobemr.exams.reading import read_exam
from lobemr.images.image_files import read_series
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.series import TimeSeries
from lobemr.phantom import breathing_exam, write_exam


@pytest.fixture(scope="module")
def breathing():
    return breathing_exam(slices=4, frames=80, pixels=96)


def test_each_slice_gets_a_steady_frame_halfway_through_a_breath(breathing):
    frames = assemble_exam([breathing.series]).frames
    assert min(frames) >= breathing.steady_from
    assert np.abs(breathing.breath[range(4), frames]).max() < 0.2


def test_a_slow_approach_to_steady_state_is_waited_out(breathing):
    gain = 1 + 2 * np.exp(-np.arange(80) / 9)
    frame = find_mid_breath_frame(breathing.series.frames[:, 2] * gain[:, None, None])
    assert gain[frame] < 1.03
    assert abs(breathing.breath[2, frame]) < 0.2


@pytest.mark.parametrize("count", [160, 500])
@pytest.mark.parametrize("period", [5.2, 7.8, 10, 13, 21.5])
def test_a_sample_of_a_long_series_finds_mid_breath_at_any_rate(count, period):
    depth = np.sin(np.pi * np.arange(count) / period + 0.3) ** 4
    diaphragm = np.clip(np.arange(32) - 10 - 10 * depth[:, None], 0.1, 1)
    frames = np.broadcast_to(diaphragm[:, None, :, None], (count, 1, 32, 8))
    (frame,) = assemble_exam([TimeSeries(frames, coronal_grid((1, 32, 8), (9, 2, 2)))]).frames
    assert abs(depth[frame] - 0.5) <= max(0.1, np.abs(depth - 0.5).min() + 0.01)


def test_pulsing_blood_and_blank_frames_do_not_mislead(breathing):
    frames = breathing.series.frames[:, 1].astype(float)
    frames[:, 44:60, 44:62] *= 1.5 + 0.5 * np.sin(2.3 * np.arange(80))[:, None, None]
    frames[[50, 51]], frames[60] = 0, np.nan
    frame = find_mid_breath_frame(frames)
    assert frame not in (50, 51, 60)
    assert abs(breathing.breath[1, frame]) < 0.2


@pytest.mark.parametrize("value", [0, 7, np.nan])
@pytest.mark.parametrize("count", [1, 2, 3, 20])
@pytest.mark.filterwarnings("error")
def test_frames_that_show_nothing_still_give_a_frame(value, count):
    assert find_mid_breath_frame(np.full((count, 4, 4), value)) in range(count)


def test_the_choice_does_not_depend_on_axis_order_or_intensity_scale(breathing):
    series = breathing.series
    turned = [reorient(series.frame(n), np.eye(3)) for n in range(80)]
    other = TimeSeries(np.stack([volume.voxels for volume in turned]) / 1e6, turned[0].grid)
    stack = reorient(assemble_exam([other]).stack)
    assert np.allclose(stack.voxels * 1e6, assemble_exam([series]).stack.voxels)


def test_a_3d_scan_gets_one_frame_for_all_its_slices(breathing):
    thin = TimeSeries(breathing.series.frames, coronal_grid((4, 96, 96), (3, 3, 3)))
    assert len(set(assemble_exam([thin]).frames)) == 1


def test_dicom_and_sequences_in_memory_give_the_same_voxels(tmp_path):
    series = write_exam(tmp_path, slices=3, frames=16, pixels=48).series
    sequences = [
        TimeSeries(series.frames[:, [n]], series.frame(0).cropped(np.s_[n : n + 1, :, :]).grid)
        for n in (1, 2, 0)
    ]
    from_files = read_exam(tmp_path)
    for exam in (assemble_exam([series]), assemble_exam(sequences)):
        assert exam.frames == from_files.frames
        assert exam.stack.grid.matches(from_files.stack.grid)
        assert np.array_equal(exam.stack.voxels, from_files.stack.voxels)


@pytest.mark.parametrize(
    ("frames", "cause"), [(80, "0 to 79"), (-1, "0 to 79"), ([1, 2], "2 frames were given for 4")]
)
def test_frames_that_do_not_exist_are_refused(breathing, frames, cause):
    with pytest.raises(InputError, match=cause):
        assemble_exam([breathing.series], frames)


def test_the_chosen_frame_of_a_real_series_has_a_middling_lung_area(shared_data):
    folder = shared_data / "mr" / "ucl-preful-series"
    areas = (read_series(folder / "lung.nii.gz").frames > 0).sum(axis=(1, 2, 3))
    (frame,) = read_exam(folder / "image.nii.gz").frames
    # The first frame is a deep breath, three times the depth of the others.
    assert 0.3 < (areas[frame] - areas.min()) / np.ptp(areas[1:]) < 0.7


def test_the_chosen_frame_of_a_real_sagittal_series_has_the_diaphragm_halfway(shared_data):
    path = shared_data / "mr" / "eth-sag-010r" / "image.nii.gz"
    through_the_dome = read_series(path).frames[:, 0, 150:220, 135]
    lung_rows = (through_the_dome < 60).sum(axis=1)
    (frame,) = read_exam(path).frames
    assert 0.3 < (lung_rows[frame] - lung_rows.min()) / np.ptp(lung_rows) < 0.7
