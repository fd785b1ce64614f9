"""The NIfTI-1 and NIfTI-2 headers, and the two ways in which they place an image in the patient."""

from typing import IO

import numpy as np
import SimpleITK as sitk

from lobemr.errors import InputError
from lobemr.images.grid import Grid

# The fields in use, with their types and offsets in nifti1.h and in nifti2.h.
_FIELDS = {
    "sizeof_hdr": (("<i4", 0), ("<i4", 0)),
    "dim": (("(8,)<i2", 40), ("(8,)<i8", 16)),
    "intent_code": (("<i2", 68), ("<i4", 504)),
    "datatype": (("<i2", 70), ("<i2", 12)),
    "bitpix": (("<i2", 72), ("<i2", 14)),
    "pixdim": (("(8,)<f4", 76), ("(8,)<f8", 104)),
    "vox_offset": (("<f4", 108), ("<i8", 168)),
    "scl_slope": (("<f4", 112), ("<f8", 176)),
    "scl_inter": (("<f4", 116), ("<f8", 184)),
    "xyzt_units": (("u1", 123), ("<i4", 500)),
    "descrip": (("S80", 148), ("S80", 240)),
    "qform_code": (("<i2", 252), ("<i4", 344)),
    "sform_code": (("<i2", 254), ("<i4", 348)),
    "quatern": (("(3,)<f4", 256), ("(3,)<f8", 352)),
    "qoffset": (("(3,)<f4", 268), ("(3,)<f8", 376)),
    "srow": (("(3,4)<f4", 280), ("(3,4)<f8", 400)),
    "magic": (("S4", 344), ("S4", 4)),
}
HEADER, HEADER_2 = (
    np.dtype(
        {
            "names": list(_FIELDS),
            "formats": [field[version][0] for field in _FIELDS.values()],
            "offsets": [field[version][1] for field in _FIELDS.values()],
            "itemsize": size,
        }
    )
    for version, size in enumerate((348, 540))
)

_SCANNER_SPACE = 1
_METRE, _MILLIMETRE, _MICRON = 1, 2, 3


def read_header(file: IO[bytes]) -> np.void | None:
    """The header of either version, in either byte order; None if the file opens with neither."""
    start = file.read(HEADER_2.itemsize)
    for layout, magic in ((HEADER, b"n+1"), (HEADER_2, b"n+2")):
        for order in ("<", ">"):
            if np.array(layout.itemsize, f"{order}i4").tobytes().startswith(start[:4]):
                if len(start) < layout.itemsize:
                    raise EOFError
                header = np.frombuffer(start, layout.newbyteorder(order), count=1)[0]
                return header if header["magic"] == magic else None
    return None


def read_grid(header: np.void, shape: tuple[int, ...], name: str) -> Grid:
    """The grid of a [k, j, i] array, by the form and spacing that ITK, and so Slicer, takes."""
    sform, qform = (
        _to_millimetres(matrix(header), header, shape) if header[code] > 0 else None
        for code, matrix in (("sform_code", _sform), ("qform_code", _qform))
    )
    if sform is None or qform is None:
        chosen = qform if sform is None else sform
    elif _is_rectangular(sform) and (
        header["sform_code"] == _SCANNER_SPACE or np.allclose(sform, qform, rtol=0, atol=1e-3)
    ):
        chosen = sform
    else:
        chosen = qform
    if chosen is None:
        raise InputError(
            f"{name} states no orientation (its qform and sform codes are 0), so left cannot be "
            "told from right. Convert it again from DICOM, or use the DICOM itself."
        )
    grid = Grid.from_ijk_to_ras(shape, chosen)
    # ITK mirrors an axis with a negative spacing, which the forms themselves do not.
    reversed_axes = header["pixdim"][1:4] < 0
    if sform is not None and qform is not None:
        reversed_axes |= (_directions(sform) * _directions(qform)).sum(axis=0) < 0.5
    if reversed_axes[np.array(shape[::-1]) > 1].any():
        raise InputError(
            f"{name} states two orientations that contradict each other (qform, sform or a "
            "negative spacing), so left cannot be told from right. Convert it again from DICOM, "
            "or remove the wrong one."
        )
    # ITK cannot read a shear at all. Of any other form it takes the directions alone.
    if chosen is sform and _is_rectangular(sform):
        stated = np.linalg.norm(_to_millimetres(_qform(header), header, shape)[:3, :3], axis=0)
        ratios = np.where(np.arange(3) < header["dim"][0], stated / grid.spacing[::-1], 1)
        if not np.allclose(ratios, 1):
            return Grid.from_ijk_to_ras(shape, sform * [*ratios, 1])
    return grid


def set_grid(header: np.void, grid: Grid) -> None:
    """Fill in both forms, since programs differ in which they read."""
    directions = grid.directions[:, ::-1]
    handedness = np.sign(np.linalg.det(directions))
    left, _, right = np.linalg.svd(directions * [1, 1, handedness])
    # Not scipy's Rotation: importing it takes as long as segmenting a stack.
    turn = sitk.VersorTransform()
    turn.SetMatrix((left @ right).ravel())
    header["quatern"] = np.multiply(turn.GetVersor()[:3], np.copysign(1, turn.GetVersor()[3]))
    header["qoffset"] = grid.affine[:3, 3]
    header["pixdim"][:4] = handedness, *grid.spacing[::-1]
    header["srow"] = grid.ijk_to_ras[:3]
    header["qform_code"] = header["sform_code"] = _SCANNER_SPACE
    header["xyzt_units"] = _MILLIMETRE
    # A qform cannot hold a shear, and would be preferred to the sform that does.
    if not grid.matches(read_grid(header, grid.shape, "The image")):
        header["qform_code"] = 0


def _directions(form: np.ndarray) -> np.ndarray:
    """Its axes as unit columns, which are NaN where it has none."""
    with np.errstate(invalid="ignore"):
        return form[:3, :3] / np.linalg.norm(form[:3, :3], axis=0)


def _is_rectangular(form: np.ndarray) -> bool:
    directions = _directions(form)
    return bool(np.abs(directions @ directions.T - np.eye(3)).max() <= 1e-4)


def _sform(header: np.void) -> np.ndarray:
    return header["srow"].astype(float)


def _qform(header: np.void) -> np.ndarray:
    vector = np.nan_to_num(header["quatern"].astype(float))
    # As in nifti1_io.c, a remainder that is only rounding means half a turn.
    remainder = 1 - vector @ vector
    versor = [*vector, np.sqrt(remainder) if remainder > 1e-7 else 0]
    rotation = np.reshape(sitk.VersorTransform(versor).GetMatrix(), (3, 3))
    sizes = np.abs(np.nan_to_num(header["pixdim"][1:4], posinf=0, neginf=0))
    steps = np.where(sizes > 0, sizes, 1) * [1, 1, -1 if header["pixdim"][0] < 0 else 1]
    return np.column_stack([rotation * steps, header["qoffset"]])


def _to_millimetres(rows: np.ndarray, header: np.void, shape: tuple[int, ...]) -> np.ndarray:
    rows = rows * {_METRE: 1000, _MICRON: 0.001}.get(int(header["xyzt_units"]) & 7, 1)
    if shape[0] == 1 and not rows[:, 2].any():
        # A 2D file need not give its third axis; it then becomes a slice of 1 mm.
        normal = np.cross(rows[:, 0], rows[:, 1])
        rows[:, 2] = normal / (np.linalg.norm(normal) or 1)
    return np.vstack([rows, [0, 0, 0, 1]])
