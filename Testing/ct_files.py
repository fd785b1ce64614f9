"""Generated CTs, as people store them."""

from functools import cache

import numpy as np
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from lobemr.images.image_files import write_volume
from lobemr.phantom.scanner_export import write_dataset
from lobemr.phantom.stack import chest_ct

_RAS_TO_LPS = np.array([-1, -1, 1])


@cache
def small_ct(person=0):
    return chest_ct(voxel_mm=8, seed=person)


def write_ct(path, person=0, lobes=True):
    """With its lobes beside it."""
    stem = path.name.removesuffix(".gz").rpartition(".")[0]
    if path.suffix == ".mhd":
        write_volume(small_ct(person).image, whole := path.with_suffix(".mha"))
        sitk.WriteImage(sitk.ReadImage(whole), path)
        whole.unlink()
    else:
        write_volume(small_ct(person).image, path)
    if lobes:
        write_volume(small_ct(person).lobes, path.with_name(f"{stem}_lobes.nii.gz"))
    return path


def write_dicom_ct(folder, person=0, patient_id="P1", name="Doe^Jane", modality="CT"):
    """Unsigned pixels with an intercept, as scanners write them."""
    ct, study, series = small_ct(person).image, generate_uid(), generate_uid()
    folder.mkdir(parents=True)
    for number, picture in enumerate(ct.voxels):
        data = Dataset()
        data.file_meta = FileMetaDataset()
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        data.SOPClassUID, data.SOPInstanceUID = CTImageStorage, generate_uid()
        data.StudyInstanceUID, data.SeriesInstanceUID = study, series
        data.PatientName, data.PatientID, data.Modality = name, patient_id, modality
        data.ImageType, data.InstanceNumber = ["ORIGINAL", "PRIMARY", "AXIAL"], number + 1
        data.ImagePositionPatient = list(ct.grid.to_ras([number, 0, 0]) * _RAS_TO_LPS)
        data.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        data.SliceThickness, data.PixelSpacing = ct.grid.spacing[0], list(ct.grid.spacing[1:])
        data.RescaleSlope, data.RescaleIntercept = 1, -1024
        data.Rows, data.Columns = picture.shape
        data.SamplesPerPixel, data.PhotometricInterpretation = 1, "MONOCHROME2"
        data.BitsAllocated, data.BitsStored, data.HighBit, data.PixelRepresentation = 16, 12, 11, 0
        data.PixelData = (picture + 1024).astype("<u2").tobytes()
        data.preamble = bytes(128)
        write_dataset(data, folder / f"{number}.dcm")
    return folder
