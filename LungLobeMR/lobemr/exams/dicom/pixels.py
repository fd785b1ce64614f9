"""Reading the pixels of images whose headers are known."""

import itertools
import warnings
from collections.abc import Sequence

import numpy as np
from pydicom import uid
from pydicom.filereader import dcmread

from lobemr.errors import InputError
from lobemr.exams.dicom.compressed import decompress
from lobemr.exams.dicom.image import DicomFile, DicomImage, PixelFormat, UnusableScan

_PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_PIXEL_DATA_TAG = b"\xe0\x7f\x10\x00"
_FLOAT_TAGS = {b"\xe0\x7f\x08\x00": "<f4", b"\xe0\x7f\x09\x00": "<f8"}
# An explicit value representation of these kinds makes an element's head four bytes longer.
_LONG_HEADS = (b"OW\0\0", b"OB\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0")


def read_pictures(images: Sequence[DicomImage], *, as_map: bool = False) -> np.ndarray:
    """Read the images into one array, which is float32 if any of them is rescaled.

    MONOCHROME1 is turned so that bright is high, unless the values are measurements.
    """
    scaled = any(image.scale.changes_values for image in images)
    measured = as_map or bool(images[0].scale.ranges)
    mixed = len({(one.file.pixels.bits_allocated, one.file.pixels.signed) for one in images}) > 1
    pictures, done = None, 0
    for pixels, alike in itertools.groupby(images, key=lambda image: image.file.pixels):
        # In batches, so that a long time series is in memory only once. A decoder is slow to start.
        size = 16 if pixels.transfer_syntax in _PLAIN else 256
        while batch := list(itertools.islice(alike, size)):
            stored = _read_stored(batch, pixels, measured)
            if pictures is None:
                kind = np.float32 if scaled or mixed else stored.dtype
                pictures = np.empty((len(images), *stored.shape[1:]), kind)
            for image, picture in zip(batch, stored, strict=True):
                pictures[done] = image.scale.apply(picture, as_map=as_map) if scaled else picture
                done += 1
    assert pictures is not None
    return pictures


def _read_stored(images: Sequence[DicomImage], pixels: PixelFormat, measured: bool) -> np.ndarray:
    if pixels.bits_allocated not in (8, 16, 32, 64) or pixels.bits_stored > pixels.bits_allocated:
        raise InputError(
            f"{images[0].file.label} has {pixels.bits_allocated} bits in a pixel, which no MR "
            "image has. Choose another series."
        )
    kind = np.dtype(f"<{'i' if pixels.signed else 'u'}{pixels.bits_allocated // 8}")
    if pixels.transfer_syntax in _PLAIN:
        stored = np.stack([_read_plain(image, kind) for image in images])
    elif pixels.transfer_syntax in (uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian):
        parts = itertools.groupby(images, key=lambda image: image.file)
        stored = np.concatenate(
            [_read_with_pydicom(file)[[i.index for i in part]] for file, part in parts]
        )
    else:
        stored = decompress(images)
    stored = stored.reshape(-1, pixels.rows, pixels.columns)
    if stored.dtype.kind == "f":
        return stored
    stored = stored.astype(kind, copy=False)
    # The unused high bits may hold anything. Shifting back also extends the sign.
    if unused := pixels.bits_allocated - pixels.bits_stored:
        stored <<= unused
        stored >>= unused
    if pixels.inverted and not measured:
        return ~stored if pixels.signed else (1 << pixels.bits_stored) - 1 - stored
    return stored


def _read_plain(image: DicomImage, kind: np.dtype) -> np.ndarray:
    """Read straight from the file, since pydicom would parse the header a second time."""
    file = image.file
    length = file.pixels.rows * file.pixels.columns * kind.itemsize
    with file.path.open("rb") as source:
        source.seek(file.pixel_offset)
        element = source.read(8)
        head = 12 if element[4:] in _LONG_HEADS else 8
        source.seek(file.pixel_offset + head + image.index * length)
        data = source.read(length)
    if element[:4] not in (_PIXEL_DATA_TAG, *_FLOAT_TAGS) or len(data) < length:
        raise UnusableScan(file.label)
    return np.frombuffer(data, _FLOAT_TAGS.get(element[:4], kind.str))


def _read_with_pydicom(file: DicomFile) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"):
            return dcmread(file.path, force=True).pixel_array.reshape(file.frame_count or 1, -1)
    except (AttributeError, ValueError) as error:
        raise UnusableScan(file.label) from error
