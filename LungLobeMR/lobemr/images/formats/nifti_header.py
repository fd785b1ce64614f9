"""Choosing between the two ways in which a NIfTI header places its image: qform and sform."""

from typing import TYPE_CHECKING

import numpy as np

from lobemr.errors import InputError
from lobemr.images.grid import Grid

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Header

_SCANNER_SPACE = 1
_METRE, _MICRON = 1, 3
_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")


def read_grid(header: "Nifti1Header", shape: tuple[int, ...], name: str) -> Grid:
    """Place a [k, j, i] array by the form and spacing that ITK, and so Slicer, takes."""
    sform, qform = (
        _to_millimetres(form, header, shape) if header[code] > 0 else None
        for code, form in (("sform_code", header.get_sform()), ("qform_code", _qform(header)))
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


def set_grid(header: "Nifti1Header", grid: Grid) -> None:
    """Fill in both forms, since programs differ in which they read."""
    header.set_qform(grid.ijk_to_ras, _SCANNER_SPACE)
    header.set_sform(grid.ijk_to_ras, _SCANNER_SPACE)
    header.set_xyzt_units("mm")
    # A qform cannot hold a shear, and would be preferred to the sform that does.
    if not grid.matches(read_grid(header, grid.shape, "The image")):
        header["qform_code"] = 0


def _directions(form: np.ndarray) -> np.ndarray:
    """Return a form's axes as unit columns, which are NaN where it has none."""
    with np.errstate(invalid="ignore"):
        return form[:3, :3] / np.linalg.norm(form[:3, :3], axis=0)


def _is_rectangular(form: np.ndarray) -> bool:
    directions = _directions(form)
    return bool(np.abs(directions @ directions.T - np.eye(3)).max() <= 1e-4)


def _qform(header: "Nifti1Header") -> np.ndarray:
    """Build the qform, forgiving the values that ITK forgives and nibabel refuses."""
    header = header.copy()
    sizes = np.abs(np.nan_to_num(header["pixdim"][1:4], posinf=0, neginf=0))
    header["pixdim"][:4] = -1 if header["pixdim"][0] < 0 else 1, *np.where(sizes > 0, sizes, 1)
    quaternion = np.array([header[key] for key in _QUATERNION], float)
    vector = np.nan_to_num(quaternion, posinf=0, neginf=0)
    for key, value in zip(_QUATERNION, vector / max(np.linalg.norm(vector), 1), strict=True):
        header[key] = value
    return header.get_qform()


def _to_millimetres(form: np.ndarray, header: "Nifti1Header", shape: tuple[int, ...]) -> np.ndarray:
    rows = form[:3] * {_METRE: 1000, _MICRON: 0.001}.get(int(header["xyzt_units"]) & 7, 1)
    if shape[0] == 1 and not rows[:, 2].any():
        # A 2D file need not give its third axis; it then becomes a slice of 1 mm.
        normal = np.cross(rows[:, 0], rows[:, 1])
        rows[:, 2] = normal / (np.linalg.norm(normal) or 1)
    return np.vstack([rows, [0, 0, 0, 1]])
