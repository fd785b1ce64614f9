import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import encaps, uid
from pydicom.dataset import Dataset

from lobemr.errors import InputError
from lobemr.exams.reading import read_exam

PICTURES = np.random.default_rng(0).integers(0, 4096, (4, 32, 40)).astype(np.uint16)


def item(**tags):
    dataset = Dataset()
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    return [dataset]


def lossless_jpeg(picture):
    """Process 14 with the first predictor, and a five-bit code for each size of difference."""
    values = picture.astype(int)
    predicted = np.roll(values, 1, axis=1)
    predicted[:, 0] = [1 << 15, *values[:-1, 0]]
    bits = ""
    for difference in (values - predicted).ravel().tolist():
        size = abs(difference).bit_length()
        bits += f"{size:05b}"
        if 0 < size < 16:
            bits += f"{difference if difference > 0 else difference + (1 << size) - 1:0{size}b}"
    bits += "1" * (-len(bits) % 8)
    scan = int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    size = np.array(picture.shape, ">u2").tobytes()
    frame = b"\xff\xc3\0\x0b\x10" + size + b"\1\1\x11\0"
    table = b"\xff\xc4\0\x24\0" + bytes([0, 0, 0, 0, 17] + [0] * 11) + bytes(range(17))
    return b"\xff\xd8" + frame + table + b"\xff\xda\0\x08\1\1\0\1\0\0" + scan + b"\xff\xd9"


def run_length(picture):
    """Each row of each byte plane as one literal run."""
    planes = [
        b"".join(bytes([len(row) - 1]) + row.tobytes() for row in plane.astype(np.uint8))
        for plane in (picture >> 8, picture & 255)
    ]
    return np.array([2, 64, 64 + len(planes[0])] + [0] * 13, "<u4").tobytes() + b"".join(planes)


def encoded(picture, syntax, folder):
    if syntax == uid.JPEGLosslessSV1:
        return lossless_jpeg(picture)
    if syntax == uid.RLELossless:
        return run_length(picture)
    if syntax == uid.JPEGLSLossless:
        return bytes(pytest.importorskip("jpeg_ls").encode(picture))
    path = folder / "jpeg2000.dcm"
    sitk.WriteImage(sitk.GetImageFromArray(picture), str(path), True, compressor="JPEG2000")
    data = pydicom.dcmread(path).PixelData
    return data[data.index(b"\xff\x4f\xff\x51") :]


def compress(dataset, streams, syntax, fragments=1):
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.add_new("PixelData", "OB", encaps.encapsulate(streams, fragments))
    dataset["PixelData"].is_undefined_length = True
    return dataset


def enhanced(scanner):
    """Two slices of two frames in one file, stored out of order."""
    groups = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, y, 0]),
            FrameContentSequence=item(FrameAcquisitionDateTime=f"2024010109000{second}"),
        )[0]
        for y, second in ((10, 1), (0, 1), (10, 0), (0, 0))
    ]
    return scanner.dataset(
        1,
        0,
        pixels=PICTURES,
        SOPClassUID=uid.EnhancedMRImageStorage,
        NumberOfFrames=4,
        ImagePositionPatient=None,
        PixelSpacing=None,
        SharedFunctionalGroupsSequence=item(
            PixelMeasuresSequence=item(PixelSpacing=[1, 2]),
            PixelValueTransformationSequence=item(RescaleSlope=2, RescaleIntercept=-1),
        ),
        PerFrameFunctionalGroupsSequence=groups,
    )


COMPRESSIONS = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]


@pytest.mark.parametrize("syntax", COMPRESSIONS)
def test_compressed_frames_give_the_stored_values_rescaled(scanner, tmp_path, syntax, capfd):
    for frame, picture in enumerate(PICTURES):
        dataset = scanner.dataset(1, 0, frame, picture, RescaleSlope=frame + 1)
        fragments = 1 if syntax == uid.RLELossless else 2
        scanner.save(compress(dataset, [encoded(picture, syntax, tmp_path)], syntax, fragments))
    exam = read_exam(scanner.folder)
    (frame,) = exam.frames
    assert np.array_equal(exam.stack.voxels[0], PICTURES[frame] * (frame + 1))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("syntax", [None, *COMPRESSIONS])
def test_an_enhanced_file_is_sorted_into_slices_and_frames(scanner, tmp_path, syntax):
    dataset = enhanced(scanner)
    if syntax:
        compress(dataset, [encoded(picture, syntax, tmp_path) for picture in PICTURES], syntax)
    exam = read_exam(scanner.save(dataset), frames=[0, 1])
    assert np.array_equal(exam.stack.voxels, PICTURES[[3, 0]] * 2.0 - 1)
    assert exam.stack.grid.spacing.tolist() == [10, 1, 2]
    assert [source.frame_number for source in exam.sources] == [4, 1]


@pytest.mark.parametrize("syntax", COMPRESSIONS)
@pytest.mark.parametrize("fault", ["cut", "not that compression"])
def test_a_broken_compressed_file_is_refused_quietly(scanner, tmp_path, syntax, fault, capfd):
    stream = encoded(PICTURES[0], syntax, tmp_path) if fault == "cut" else b"nonsense" * 50
    path = scanner.save(compress(scanner.dataset(1, 0, pixels=PICTURES[0]), [stream], syntax))
    if fault == "cut":
        path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match="damaged"):
        read_exam(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian],
)
def test_uncompressed_encodings_give_the_same_values(scanner, syntax):
    order = ">u2" if syntax == uid.ExplicitVRBigEndian else "<u2"
    dataset = scanner.dataset(1, 0, pixels=PICTURES[0].astype(order))
    dataset.file_meta.TransferSyntaxUID = syntax
    path = scanner.folder.parent / "image"
    if hasattr(dataset, "set_pixel_data"):
        pydicom.dcmwrite(path, dataset)
    else:
        path = scanner.save(dataset)
    assert np.array_equal(read_exam(path).stack.voxels[0], PICTURES[0])


def test_a_compressed_picture_of_another_size_than_its_header_says_is_refused(scanner):
    path = scanner.save(
        compress(scanner.dataset(1, 0), [lossless_jpeg(PICTURES[0])], uid.JPEGLosslessSV1)
    )
    with pytest.raises(InputError, match="damaged"):
        read_exam(path)


def test_an_old_file_without_preamble_is_read(scanner):
    dataset = scanner.dataset(1, 0)
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    path = scanner.save(dataset)
    data = path.read_bytes()
    path.write_bytes(data[data.index(b"\x08\0\x08\0") :])
    assert read_exam(scanner.folder).stack.voxels.max() == 100


@pytest.mark.parametrize(
    ("stored", "tags", "expected"),
    [
        (np.uint16(0xF005), {}, 5),
        (np.int16(0x0FFF), {}, -1),
        (np.uint16(5), {"PhotometricInterpretation": "MONOCHROME1"}, 4090),
    ],
)
def test_twelve_bit_values_are_read_as_the_standard_defines(scanner, stored, tags, expected):
    path = scanner.image(1, 0, pixels=np.full((2, 2), stored), BitsStored=12, HighBit=11, **tags)
    assert read_exam(path).stack.voxels[0, 0, 0] == expected
