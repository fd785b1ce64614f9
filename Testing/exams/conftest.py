import itertools

import numpy as np
import pytest
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid


@pytest.fixture
def scanner(tmp_path):
    return Scanner(tmp_path / "exam")


class Scanner:
    """Writes tiny coronal DICOM files. A picture's value is 100 × its series + its frame."""

    def __init__(self, folder):
        self.folder = folder
        self._names = (f"{n * 7919 % 10007}" for n in itertools.count(1))

    def dataset(self, series, y, frame=0, pixels=None, **tags):
        dataset = Dataset()
        dataset.preamble = bytes(128)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        pixels = np.full((6, 8), 100 * series + frame, np.uint16) if pixels is None else pixels
        study = tags.get("StudyInstanceUID", "1.2.3")
        defaults = {
            "SOPClassUID": MRImageStorage,
            "SOPInstanceUID": generate_uid(),
            "PatientName": "Müller^Anna",
            "PatientID": "P4711",
            "StudyInstanceUID": study,
            "SeriesInstanceUID": f"{study}.{series}",
            "SeriesNumber": series,
            "SeriesDescription": "ufSSFP",
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
            "InstanceNumber": frame + 1,
            "ImagePositionPatient": [-8, y, 6],
            "ImageOrientationPatient": [1, 0, 0, 0, 0, -1],
            "PixelSpacing": [3, 2],
            "SliceThickness": 8,
            "Rows": pixels.shape[-2],
            "Columns": pixels.shape[-1],
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 8 * pixels.itemsize,
            "BitsStored": 8 * pixels.itemsize,
            "HighBit": 8 * pixels.itemsize - 1,
            "PixelRepresentation": int(pixels.dtype.kind == "i"),
        }
        for keyword, value in (defaults | tags).items():
            if value is not None:
                setattr(dataset, keyword, value)
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
        dataset.add_new("PixelData", "OW", pixels.tobytes())
        return dataset

    def save(self, dataset, name=None):
        path = self.folder / (name or next(self._names))
        path.parent.mkdir(parents=True, exist_ok=True)
        if not hasattr(dataset, "set_pixel_data"):  # pydicom 2
            syntax = dataset.file_meta.TransferSyntaxUID
            dataset.is_little_endian = syntax.is_little_endian
            dataset.is_implicit_VR = syntax.is_implicit_VR
        dataset.save_as(path)
        return path

    def image(self, series, y, frame=0, name=None, **tags):
        return self.save(self.dataset(series, y, frame, **tags), name)

    def film(self, series, y, frames=3, **tags):
        return [self.image(series, y, frame, **tags) for frame in range(frames)]

    def exam(self, first_series=1, **tags):
        """Three series of three frames, 10 mm apart."""
        return [path for n in range(3) for path in self.film(first_series + n, 10 * n, **tags)]
