"""The NIfTI-1 header, and the two ways in which it places an image in the patient."""

import numpy as np

from lobemr.errors import InputError
from lobemr.images.grid import Grid

HEADER_BYTES = 348
# The fields in use, with their types and offsets in nifti1.h.
_FIELDS = {
    "sizeof_hdr": ("<i4", 0),
    "dim": ("(8,)<i2", 40),
    "intent_code": ("<i2", 68),
    "datatype": ("<i2", 70),
    "bitpix": ("<i2", 72),
    "pixdim": ("(8,)<f4", 76),
    "vox_offset": ("<f4", 108),
    "scl_slope": ("<f4", 112),
    "scl_inter": ("<f4", 116),
    "xyzt_units": ("u1", 123),
    "qform_code": ("<i2", 252),
    "sform_code": ("<i2", 254),
    "quatern": ("(3,)<f4", 256),
    "qoffset": ("(3,)<f4", 268),
    "srow": ("(3,4)<f4", 280),
    "magic": ("S4", 344),
}
HEADER = np.dtype(
    {
        "names": list(_FIELDS),
        "formats": [kind for kind, _ in _FIELDS.values()],
        "offsets": [offset for _, offset in _FIELDS.values()],
    }
)

_SCANNER_SPACE = 1
_METRE, _MILLIMETRE, _MICRON = 1, 2, 3


def read_grid(header: np.void, shape: tuple[int, ...], name: str) -> Grid:
    """The grid of a [k, j, i] array. Of two valid forms it takes the one that Slicer shows."""
    forms = {
        form: Grid.from_ijk_to_ras(shape, _to_millimetres(matrix(header), header, shape))
        for form, matrix in (("sform", _sform), ("qform", _qform))
        if header[f"{form}_code"] > 0
    }
    if not forms:
        raise InputError(
            f"{name} states no orientation (its qform and sform codes are 0), so left cannot be "
            "told from right. Convert it again from DICOM, or use the DICOM itself."
        )
    if len(forms) == 1:
        return next(iter(forms.values()))
    sform, qform = forms["sform"], forms["qform"]
    cosines = (sform.directions * qform.directions).sum(axis=0)
    if (cosines[np.array(shape) > 1] < 0.5).any():
        raise InputError(
            f"{name} states two orientations that contradict each other (qform and sform), so "
            "left cannot be told from right. Convert it again from DICOM, or remove the wrong one."
        )
    # A qform cannot hold a shear, and is less exact.
    sheared = not np.allclose(sform.directions.T @ sform.directions, np.eye(3), atol=1e-3)
    if header["sform_code"] == _SCANNER_SPACE or sheared or sform.matches(qform):
        return sform
    return qform


def set_grid(header: np.void, grid: Grid) -> None:
    """Fill in both forms, since programs differ in which they read."""
    directions = grid.directions[:, ::-1]
    handedness = np.sign(np.linalg.det(directions))
    left, _, right = np.linalg.svd(directions * [1, 1, handedness])
    header["quatern"] = _to_quaternion(left @ right)[:3]
    header["qoffset"] = grid.affine[:3, 3]
    header["pixdim"][:4] = handedness, *grid.spacing[::-1]
    header["srow"] = grid.ijk_to_ras[:3]
    header["qform_code"] = header["sform_code"] = _SCANNER_SPACE
    header["xyzt_units"] = _MILLIMETRE


def _sform(header: np.void) -> np.ndarray:
    return header["srow"].astype(float)


def _qform(header: np.void) -> np.ndarray:
    vector = np.nan_to_num(header["quatern"].astype(float))
    # As in nifti1_io.c, a remainder that is only rounding means half a turn.
    remainder = 1 - vector @ vector
    rotation = _to_rotation(np.array([*vector, np.sqrt(remainder) if remainder > 1e-7 else 0]))
    steps = np.abs(header["pixdim"][1:4]) * [1, 1, -1 if header["pixdim"][0] < 0 else 1]
    return np.column_stack([rotation * steps, header["qoffset"]])


# scipy's Rotation does these two, but importing it takes as long as segmenting a stack.
def _to_rotation(quaternion: np.ndarray) -> np.ndarray:
    *vector, scalar = quaternion / np.linalg.norm(quaternion)
    cross = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * scalar * cross + 2 * cross @ cross


def _to_quaternion(rotation: np.ndarray) -> np.ndarray:
    """The unit quaternion, whose scalar part comes last and is not negative."""
    # Four times the outer product of the quaternion with itself, so any large row is a multiple.
    outer, trace = np.empty((4, 4)), np.trace(rotation)
    outer[:3, :3] = rotation + rotation.T + (1 - trace) * np.eye(3)
    outer[3] = outer[:, 3] = *(rotation - rotation.T)[[2, 0, 1], [1, 2, 0]], 1 + trace
    row = outer[outer.diagonal().argmax()]
    return row / np.copysign(np.linalg.norm(row), row[3])


def _to_millimetres(rows: np.ndarray, header: np.void, shape: tuple[int, ...]) -> np.ndarray:
    rows = rows * {_METRE: 1000, _MICRON: 0.001}.get(int(header["xyzt_units"]) & 7, 1)
    if shape[0] == 1 and not rows[:, 2].any():
        # A 2D file need not give its third axis; it then becomes a slice of 1 mm.
        normal = np.cross(rows[:, 0], rows[:, 1])
        rows[:, 2] = normal / (np.linalg.norm(normal) or 1)
    return np.vstack([rows, [0, 0, 0, 1]])
