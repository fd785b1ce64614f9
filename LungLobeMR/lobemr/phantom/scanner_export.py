"""Writing the generated exam as a scanner exports it: one series a slice, one file a frame."""

from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filewriter import dcmwrite
from pydicom.uid import UID, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from lobemr.images.grid import Grid
from lobemr.phantom.breathing import DEFECT_MM, breathing_exam
from lobemr.phantom.simulated_scan import BreathingExam
from lobemr.phantom.simulation import FRAME_SECONDS
from lobemr.phantom.stack import THICKNESS_SHARE

PATIENT_NAME = "Phantom^Generated"
_START = datetime(2024, 1, 1, 9)
_RAS_TO_LPS = np.array([-1, -1, 1])


def write_exam(
    folder: Path,
    *,
    slices: int = 8,
    frames: int = 24,
    pixels: int = 96,
    size: float = 1.0,
    seed: int = 0,
    defect_mm: tuple[float, float] = DEFECT_MM,
    edit: Callable[[Dataset], None] | None = None,
) -> BreathingExam:
    """Fill `folder` with files whose names tell nothing of their order, and return the truth.

    Another `seed` gives another study. `edit` may change each file before it is written.
    """
    exam = breathing_exam(
        slices=slices, frames=frames, pixels=pixels, size=size, seed=seed, defect_mm=defect_mm
    )
    study = f"lobemr phantom {slices} {frames} {pixels} {size} {seed}"
    names = np.random.default_rng(seed).permutation(slices * frames).reshape(slices, frames)
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in np.ndindex(slices, frames):
        dataset = Dataset()
        _identify(dataset, study, number, frame)
        _describe_acquisition(dataset, FRAME_SECONDS * (number * (frames + 10) + frame))
        _place(dataset, exam.series.grid, number)
        _set_pixels(dataset, exam.series.frames[frame, number])
        if edit:
            edit(dataset)
        write_dataset(dataset, folder / f"IM{names[number, frame]:05d}.dcm")
    return exam


def write_dataset(dataset: Dataset, path: Path) -> None:
    # pydicom 2 takes the encoding from these two, and pydicom 3 from the transfer syntax.
    if not hasattr(dataset, "set_pixel_data"):
        dataset.is_little_endian, dataset.is_implicit_VR = True, False
    dcmwrite(path, dataset)


def _identify(dataset: Dataset, study: str, number: int, frame: int) -> None:
    def uid(*parts: object) -> UID:
        return generate_uid(entropy_srcs=[study, repr(parts)])

    dataset.preamble = bytes(128)
    dataset.file_meta = meta = FileMetaDataset()
    meta.FileMetaInformationGroupLength = 0  # The writer fills it in.
    meta.FileMetaInformationVersion = b"\0\1"
    meta.MediaStorageSOPClassUID = dataset.SOPClassUID = MRImageStorage
    meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID = uid("image", number, frame)
    meta.TransferSyntaxUID = ExplicitVRLittleEndian
    meta.ImplementationClassUID = generate_uid(entropy_srcs=["lobemr"])
    dataset.PatientName, dataset.PatientID = PATIENT_NAME, "PHANTOM"
    dataset.PatientBirthDate = dataset.PatientSex = ""
    dataset.AccessionNumber = dataset.ReferringPhysicianName = ""
    dataset.StudyInstanceUID, dataset.StudyID = uid("study"), "1"
    dataset.FrameOfReferenceUID, dataset.PositionReferenceIndicator = uid("space"), ""
    dataset.SeriesInstanceUID, dataset.SeriesNumber = uid("series", number), number + 1
    dataset.InstanceNumber = dataset.AcquisitionNumber = frame + 1


def _describe_acquisition(dataset: Dataset, seconds: float) -> None:
    dataset.Modality, dataset.Manufacturer, dataset.BodyPartExamined = "MR", "lobemr", "CHEST"
    dataset.ImageType = ["ORIGINAL", "PRIMARY", "M", "ND"]
    dataset.SeriesDescription = dataset.ProtocolName = "generated ufSSFP"
    dataset.ScanningSequence, dataset.SequenceVariant, dataset.ScanOptions = "GR", "SS", ""
    dataset.MRAcquisitionType, dataset.PatientPosition = "2D", "HFS"
    dataset.RepetitionTime, dataset.EchoTime, dataset.FlipAngle = "1.46", "0.64", "65"
    dataset.EchoTrainLength = 1
    dataset.StudyDate = dataset.AcquisitionDate = dataset.ContentDate = f"{_START:%Y%m%d}"
    dataset.StudyTime = f"{_START:%H%M%S}"
    moment = _START + timedelta(seconds=seconds)
    dataset.AcquisitionTime = dataset.ContentTime = f"{moment:%H%M%S.%f}"


def _place(dataset: Dataset, grid: Grid, number: int) -> None:
    def decimals(values: np.ndarray) -> list[str]:
        return [f"{value + 0.0:.6f}" for value in values]

    _, down, across = grid.directions.T * _RAS_TO_LPS
    dataset.ImagePositionPatient = decimals(grid.to_ras([number, 0, 0]) * _RAS_TO_LPS)
    dataset.ImageOrientationPatient = decimals(np.concatenate([across, down]))
    dataset.PixelSpacing = decimals(grid.spacing[1:])
    dataset.SliceThickness = f"{THICKNESS_SHARE * grid.spacing[0]:.3f}"


def _set_pixels(dataset: Dataset, picture: np.ndarray) -> None:
    dataset.Rows, dataset.Columns = picture.shape
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 12, 11
    dataset.PixelRepresentation = 0
    dataset.add_new("PixelData", "OW", picture.astype("<u2").tobytes())
