import numpy as np
import SimpleITK as sitk
import slicer
from driving import wait_until
from panel_driving import PanelTest

from lobemr.exams.reading import read_exam
from lobemr.images.image_files import write_volume
from lobemr.images.itk import to_itk
from lobemr.images.resample import same_voxels_on
from lobemr.phantom import breathing_exam
from LungLobeMRLib.bridge.node_frames import frames_of
from LungLobeMRLib.bridge.volume_nodes import volume_of
from LungLobeMRLib.logic.exam_nodes import stack_of


def add_data(path):
    """With the reader that the Add Data dialog offers first."""
    return slicer.util.loadNodeFromFile(str(path), slicer.app.ioManager().fileType(str(path)))


class ImageFiles(PanelTest):
    def setUp(self):
        super().setUp()
        self.series = breathing_exam(frames=8, pixels=64).series

    def write_4d(self, name):
        frames = [to_itk(self.series.frame(n)) for n in range(len(self.series.frames))]
        sitk.WriteImage(sitk.JoinSeries(frames), self.folder / name)
        return self.folder / name

    def test_a_4d_nifti_goes_from_add_data_to_lobes_in_one_click(self):
        path = self.write_4d("exam.nii.gz").rename(self.folder / "Müller 肺, 1.nii.gz")
        volume = add_data(path)
        wait_until(lambda: self.settings.inputVolume is volume, seconds=20)
        expected = read_exam(path).stack
        stack = same_voxels_on(volume_of(stack_of(self.segment())), expected.grid)
        np.testing.assert_array_equal(stack.voxels, expected.voxels)

    def test_4d_nrrd_and_metaimage_load_with_all_their_frames(self):
        for name in ("exam.nrrd", "exam.mha"):
            series = frames_of(add_data(self.write_4d(name)))
            self.assertTrue(series.grid.matches(self.series.grid))
            np.testing.assert_array_equal(series.frames, self.series.frames)

    def test_a_truncated_4d_file_is_refused_with_the_cause(self):
        path = self.write_4d("exam.nii")
        path.write_bytes(path.read_bytes()[:-100])
        with self.assertRaisesRegex(RuntimeError, "truncated"):
            add_data(path)

    def test_3d_files_are_left_to_slicer(self):
        for name in ("stack.nii.gz", "stack.nrrd", "stack.mha"):
            write_volume(self.series.frame(0), self.folder / name)
            readers = slicer.app.ioManager().fileDescriptions(str(self.folder / name))
            self.assertEqual([r for r in readers if "Volume" in r or "LungLobeMR" in r], ["Volume"])
