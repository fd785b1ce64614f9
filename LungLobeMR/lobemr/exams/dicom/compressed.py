"""JPEG, JPEG-LS, JPEG 2000 and RLE, through the GDCM inside SimpleITK.

pydicom needs plug-ins for these, and Slicer bundles none. GDCM gets the frames in a file of our
own with nothing else in it, so that it decodes a whole slice in one call, applies no vendor's
rescaling, and never has to open the user's path.
"""

import itertools
import struct
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from pydicom import encaps, uid

from lobemr.errors import InputError
from lobemr.exams.dicom.image import DicomFile, DicomImage, PixelFormat, UnusableScan
from lobemr.images.formats.itk_guards import captured_stderr, scratch_folder

_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\0\0\0\0"
_ELEMENT_HEAD_BYTES = 12


def decompress(images: Sequence[DicomImage]) -> np.ndarray:
    """Decode compressed images of one pixel format into their stored values."""
    streams = []
    for file, part in itertools.groupby(images, key=lambda image: image.file):
        frames = _read_fragments(file)
        streams += [frames[image.index] for image in part]
    first = images[0].file
    undecodable = InputError(
        f"An image of series {first.series_number} is damaged, or its compression "
        f"({uid.UID(first.pixels.transfer_syntax).name}) cannot be decoded. "
        "Export the exam again, without compression."
    )
    with scratch_folder() as scratch:
        path = scratch / "frames.dcm"
        try:
            path.write_bytes(_encode_bare_file(first.pixels, streams))
            with captured_stderr():
                decoded = sitk.ReadImage(str(path), imageIO="GDCMImageIO")
        except OSError as error:
            raise InputError(
                f"There is no room to decompress the images. Free some space in {scratch.parent}."
            ) from error
        except RuntimeError as error:
            raise undecodable from error
    if decoded.GetSize() != (first.pixels.columns, first.pixels.rows, len(images)):
        raise undecodable
    return sitk.GetArrayFromImage(decoded)


def _read_fragments(file: DicomFile) -> list[bytes]:
    with file.path.open("rb") as source:
        source.seek(file.pixel_offset + _ELEMENT_HEAD_BYTES)
        data = source.read()
    end = data.rfind(_END_OF_FRAGMENTS)
    count = file.frame_count or 1
    try:
        if hasattr(encaps, "generate_frames"):
            frames = list(encaps.generate_frames(data[:end], number_of_frames=count))
        else:  # pydicom 2
            frames = list(encaps.generate_pixel_data_frame(data[:end], count))
    except (ValueError, EOFError, struct.error) as error:
        raise UnusableScan(file.label) from error
    if end < 0 or len(frames) != count:
        raise UnusableScan(file.label)
    return frames


def _encode_bare_file(pixels: PixelFormat, streams: list[bytes]) -> bytes:
    """Encode a DICOM file of these frames alone. pydicom 2 and 3 share no calls for that."""

    def element(tag: int, kind: bytes, value: str | int) -> bytes:
        data = struct.pack("<H", value) if isinstance(value, int) else value.encode()
        data += (b"\0" if kind == b"UI" else b" ") * (len(data) % 2)
        return struct.pack("<HH2sH", tag >> 16, tag & 0xFFFF, kind, len(data)) + data

    storage = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    meta = element(0x00020002, b"UI", storage) + element(0x00020010, b"UI", pixels.transfer_syntax)
    return b"".join(
        [
            bytes(128) + b"DICM" + struct.pack("<HH2sHI", 2, 0, b"UL", 4, len(meta)) + meta,
            element(0x00080016, b"UI", storage),
            element(0x00280002, b"US", 1),
            element(0x00280004, b"CS", "MONOCHROME2"),
            element(0x00280008, b"IS", str(len(streams))),
            element(0x00280010, b"US", pixels.rows),
            element(0x00280011, b"US", pixels.columns),
            element(0x00280100, b"US", pixels.bits_allocated),
            element(0x00280101, b"US", pixels.bits_stored),
            element(0x00280102, b"US", pixels.bits_stored - 1),
            element(0x00280103, b"US", int(pixels.signed)),
            struct.pack("<HH2sHI", 0x7FE0, 0x10, b"OB", 0, 0xFFFFFFFF),
            encaps.encapsulate(streams),
            _END_OF_FRAGMENTS,
        ]
    )
