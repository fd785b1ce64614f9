import zlib

import numpy as np
import pydicom
import slicer
from DICOMLib import DICOMUtils
from driving import open_module, screenshot, wait_until
from panel_driving import DicomTest, import_and_load

import lobemr
from lobemr.phantom import write_exam
from lobemr.phantom.scanner_export import PATIENT_NAME
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.segment_writing import write_labels
from LungLobeMRLib.bridge.transforms import as_matrix
from LungLobeMRLib.logic.exam_nodes import stack_of


def in_one_series(image):
    """All slices as one series, numbered by time point."""
    image.TemporalPositionIdentifier = image.InstanceNumber
    image.InstanceNumber += 100 * image.SeriesNumber
    image.SeriesNumber, image.SeriesInstanceUID = 1, image.StudyInstanceUID[:-3] + "1"


def of_another_patient(image):
    in_one_series(image)
    image.PatientName, image.PatientID = "Phantom^Second", "SECOND"


def without_times(image):
    del image.AcquisitionTime, image.ContentTime


class DicomExams(DicomTest):
    def write(self, frames=4, study=0, **options):
        # Slicer remembers tags by an image's UID across databases, so no two tests share one.
        seed = zlib.crc32(self.id().encode()) + study
        write_exam(self.exam, frames=frames, pixels=64, seed=seed, **options)

    def load(self, keep=lambda image: True, **options):
        self.write(**options)
        for path in list(self.exam.iterdir()):
            if not keep(pydicom.dcmread(path, stop_before_pixels=True)):
                path.unlink()
        open_module("DICOM")
        import_and_load(self.exam, self.database)
        open_module("LungLobeMR")

    def test_one_series_for_each_slice_takes_one_click_and_its_seg_loads_back(self):
        self.load()
        # Slicer loads each series twice: by its acquisition time and by its content time.
        self.assertGreaterEqual(len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")), 8)
        node = self.segment()
        exam = self.assert_stack_of_the_command_line(node)
        self.assertEqual(record_of(node)["frames"], list(exam.frames))
        views = map(slicer.app.layoutManager().sliceWidget, ("Red", "Green", "Yellow"))
        self.assertEqual([v.sliceOrientation for v in views], ["Axial", "Coronal", "Sagittal"])
        screenshot("dicom")
        self.assertEqual(self.assert_seg_loads_back(node, exam), {"AUTOMATIC"})

        self.click("reuseFrames")
        self.control("frames").text = "0" + self.text("frames")[1:]
        node = self.segment()
        exam = self.assert_stack_of_the_command_line(node, [0, *exam.frames[1:]])
        edited = labels_of(node)
        edited.voxels[0] = 0
        write_labels(node, edited)
        moved = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
        moved.SetMatrixTransformToParent(as_matrix(np.eye(4) + 30 * np.eye(4, k=3)))
        for each in (node, stack_of(node)):
            each.SetAndObserveTransformNodeID(moved.GetID())
        self.assertEqual(self.assert_seg_loads_back(node, exam, "edited"), {"SEMIAUTOMATIC"})

        for each in (node, stack_of(node)):
            each.HardenTransform()
        self.save("export .dcm", "hardened")
        hardened, edited = (
            pydicom.dcmread(*self.folder.glob(f)) for f in ("hard*.dcm", "edited a*/*")
        )
        self.assertEqual(hardened.PixelData, edited.PixelData)
        self.save("export .html", "report")
        family_name = PATIENT_NAME.split("^")[0]
        self.assertNotIn(family_name, (self.folder / "report.html").read_text("utf-8"))

    def test_one_sequence_for_each_slice(self):
        self.write()
        DICOMUtils.importDicom(str(self.exam), self.database)
        importer = slicer.modules.dicomPlugins["MultiVolumeImporterPlugin"]()
        for series in DICOMUtils.allSeriesUIDsInDatabase(self.database):
            ways = importer.examine([self.database.filesForSeries(series)])
            importer.load(next(way for way in ways if hasattr(way, "loadAsVolumeSequence")))
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLSequenceNode")), 8)
        wait_until(lambda: self.settings.inputVolume, seconds=20)
        node = self.segment()
        self.assert_seg_loads_back(node, self.assert_stack_of_the_command_line(node))

    def test_one_series_of_all_slices_as_a_multivolume(self):
        self.load(edit=in_one_series)
        self.assertTrue(self.settings.inputVolume.IsA("vtkMRMLMultiVolumeNode"))
        node = self.segment()
        self.assert_seg_loads_back(node, self.assert_stack_of_the_command_line(node))

    def test_a_time_series_from_the_database_is_mapped_with_the_times_in_its_headers(self):
        self.load(frames=40, slices=3, edit=in_one_series)
        self.segment()
        rows = lobemr.measure_function(self.exam).rows
        self.assertEqual(
            self.cells("volumes")["Whole lung"]["Vent."], f"{rows[-1]['ventilation']:.2f}"
        )

    def test_images_with_a_study_each_are_joined_as_the_command_joins_them(self):
        def alone(image):
            in_one_series(image)
            for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
                setattr(image, keyword, pydicom.uid.generate_uid())
            image.PatientID = image.PatientName = ""

        self.load(frames=1, edit=alone)
        self.assert_stack_of_the_command_line(self.segment())

    def test_a_map_is_measured_in_the_real_unit_that_slicers_importer_leaves_out(self):
        def doubled(image):
            in_one_series(image)
            mapping, unit = pydicom.Dataset(), pydicom.Dataset()
            unit.CodeValue = "ms"
            mapping.MeasurementUnitsCodeSequence = [unit]
            mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept = 2.0, 0.0
            mapping.add_new("RealWorldValueFirstValueMapped", "US", 0)
            mapping.add_new("RealWorldValueLastValueMapped", "US", 65535)
            image.RealWorldValueMappingSequence = [mapping]

        self.load(frames=1, edit=doubled)
        loaded = self.settings.inputVolume
        self.segment()
        self.choose("scanKind", "map")
        self.control("mapVolume").nodeActivated(loaded)
        self.finish()
        measured, raw = (
            self.analysis.other_maps["map"].values.voxels,
            slicer.util.arrayFromVolume(loaded),
        )
        np.testing.assert_allclose(measured, 2.0 * raw)

    def test_frames_without_times_are_not_taken_for_slices(self):
        self.load(edit=without_times)
        self.assert_stack_of_the_command_line(self.segment())

    def test_a_still_stack_with_a_missing_slice_lands_in_the_right_place(self):
        self.load(frames=1, edit=in_one_series, keep=lambda image: image.InstanceNumber != 301)
        node = self.segment()
        self.assert_seg_loads_back(node, self.assert_stack_of_the_command_line(node))

    def test_the_next_patient_is_chosen_once_loaded(self):
        self.load(frames=1, edit=in_one_series)
        first = self.settings.inputVolume
        self.exam = self.folder / "next"
        self.load(frames=1, study=1, edit=of_another_patient)
        self.assertNotIn(self.settings.inputVolume, (first, None))

    def test_of_a_slice_that_was_scanned_twice_the_chosen_scan_is_used(self):
        def scanned_again(image):
            image.SOPInstanceUID = pydicom.uid.generate_uid()
            image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
            image.SeriesInstanceUID = image.SeriesInstanceUID[:-3] + "1"
            image.SeriesNumber += 20

        self.load(frames=3)
        self.exam = self.folder / "again"
        self.load(frames=3, edit=scanned_again, keep=lambda image: image.SeriesNumber == 24)
        again = {path.name for path in self.exam.iterdir()}
        self.segment()
        used = [source.path.name for source in self.analysis.segmentation.sources]
        folders = [source.path.parent.name for source in self.analysis.segmentation.sources]
        self.assertEqual((len(used), folders.count("again")), (8, 1))
        self.assertIn(used[folders.index("again")], again)
