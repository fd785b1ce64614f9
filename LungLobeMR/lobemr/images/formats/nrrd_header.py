"""What a NRRD header says of space and time, and the header in a form that ITK reads rightly.

ITK 5.4 takes the spaces with `-time` for LPS, mirrors LAS the wrong way, ignores units, and
refuses an axis of frames unless its kind is "list".
"""

import re
from pathlib import Path

import numpy as np

from lobemr.errors import InputError
from lobemr.images.grid import LPS_RAS, Grid
from lobemr.images.series import stated_times

_TO_LPS = {"lps": (1, 1, 1), "ras": (-1, -1, 1), "las": (1, -1, 1)}
_WORDS = re.compile(r"(left|right|anterior|posterior|superior|time)|[-_ ]")
_MILLIMETRES = {"m": 1000, "cm": 10, "um": 0.001, "microns": 0.001}
_FRAME_KINDS = {"list", "time", "domain", "none", "???"}
# As ITK, Slicer and pynrrd spell them. A time series of any other type is left to ITK.
_TYPES = {"unsigned char": "u1", "short": "i2", "unsigned short": "u2", "int": "i4"}
_TYPES |= {"uint8": "u1", "int16": "i2", "uint16": "u2", "int32": "i4", "uchar": "u1"}
_TYPES |= {"float": "f4", "double": "f8"}
# The fields that describe axes or space, all of which `rewrite_for_itk` replaces or drops.
_GEOMETRY = re.compile(
    rb"(?im)^(dimension|sizes|kinds|space[a-z ]*|measurement ?frame|spacings|thicknesses|"
    rb"axis ?m(in|ax)s|center(ing)?s|labels|units): [^\n]*\n"
)


class NrrdHeader:
    """A header whose image can be placed in the patient; any other is refused."""

    def __init__(self, text: bytes, name: str) -> None:
        self._text = text
        pairs = re.findall(r"(?m)^([a-z\d ]+):[ =]([^\r\n]*)", text.decode("latin-1").lower())
        self._fields: dict[str, str] = {key: value.strip() for key, value in pairs}
        # For each axis its step in space, and then in time if the space has that; [] if none.
        self._steps = self._vectors("space directions")
        space = self._fields.get("space", "")
        self._space = _WORDS.sub(lambda word: (word[1] or "")[:1], space).removesuffix("t")
        # ITK writes 2D and 4D images in LPS without saying so.
        if not space and self._fields.get("space dimension") in ("2", "4"):
            self._space = "lps"
        if not self._steps or self._space not in _TO_LPS:
            cause = "'space' that is tied to the patient" if self._steps else "'space directions'"
            raise InputError(
                f"{name} states no orientation (it has no {cause}), so left cannot be told from "
                "right. Convert it again from DICOM, or use the DICOM itself."
            )
        self._sizes, self._origin = self._fields["sizes"].split(), self._vectors("space origin")
        kinds = self._fields.get("kinds", "").split() or ["domain"] * len(self._steps)
        # The kind of each axis that runs in no direction of space, and "" for the others.
        self._kinds = [
            "" if any(step[:3]) else kind for step, kind in zip(self._steps, kinds, strict=True)
        ]

    @property
    def frame_axis(self) -> int | None:
        """The axis that runs through frames or layers, and not through colours or a vector."""
        return next((n for n, kind in enumerate(self._kinds) if kind in _FRAME_KINDS), None)

    @property
    def is_plain_series(self) -> bool:
        """Whether frames of three axes follow the header directly, raw or gzipped."""
        fields = self._fields
        return (
            (len(self._kinds), len(self._sizes), self._kinds.count("")) == (4, 4, 3)
            and all(size.isdecimal() and int(size) for size in self._sizes)
            and self.frame_axis in (0, 3)
            and fields.get("type") in _TYPES
            and (self.is_gzipped or fields["encoding"] == "raw")
            and not any(key.endswith(("skip", "file")) for key in fields)
        )

    @property
    def is_gzipped(self) -> bool:
        return self._fields["encoding"] in ("gz", "gzip")

    @property
    def value_type(self) -> np.dtype:
        order = ">" if self._fields.get("endian") == "big" else "<"
        return np.dtype(order + _TYPES[self._fields["type"]])

    def describe_series(self) -> tuple[Grid, int]:
        """Return a plain time series's grid and its number of frames."""
        *steps, origin = self._in_lps()
        sizes = [int(size) for size in self._sizes]
        frames, _ = sizes.pop(axis := self.frame_axis or 0), steps.pop(axis)
        ijk_to_lps = np.vstack([np.transpose([*steps, origin]), [0, 0, 0, 1]])
        return Grid.from_ijk_to_ras(tuple(sizes[::-1]), LPS_RAS @ ijk_to_lps), frames

    @property
    def suits_itk(self) -> bool:
        """Whether ITK reads the file rightly as it is, with any frames as a voxel's components."""
        unlisted = (_FRAME_KINDS - {"list"}).intersection(self._kinds)
        whole = {len(step) for step in self._steps if step} == {min(self._kinds.count(""), 3)}
        plain = self._space != "las" and self._scale() == 1
        return plain and whole and not unlisted

    def rewrite_for_itk(self, folder: Path) -> bytes:
        """Rewrite the header with three axes in LPS mm. `folder` holds any detached data."""
        *steps, origin = self._in_lps()
        sizes, kinds = self._sizes, list(self._kinds)
        if kinds.count("") == 2:  # A 2D image becomes a slice of 1 mm.
            across, down = (step for step, kind in zip(steps, kinds, strict=True) if not kind)
            normal = np.cross(across, down)
            steps, sizes = [*steps, normal / (np.linalg.norm(normal) or 1)], [*sizes, "1"]
            kinds.append("")
        *ways, corner = ("({},{},{})".format(*vector) for vector in [*steps, origin])
        ways = ["none" if kind else way for way, kind in zip(ways, kinds, strict=True)]
        kinds = ["list" if kind in _FRAME_KINDS else kind or "domain" for kind in kinds]
        geometry = (
            f"NRRD0005\ndimension: {len(sizes)}\nsizes: {' '.join(sizes)}\nspace: LPS\n"
            f"space directions: {' '.join(ways)}\nspace origin: {corner}\n"
            f"kinds: {' '.join(kinds)}\n"
        )
        rest = _GEOMETRY.sub(b"", self._text.partition(b"\n")[2] + b"\n").rstrip()
        place = bytes(folder.absolute()) + b"/"
        return geometry.encode() + re.sub(
            rb"(?m)^data ?file: (?!/|\w:)", lambda field: field[0] + place, rest
        )

    def frame_times(self, count: int) -> np.ndarray | None:
        """Read the times in seconds, from a Slicer sequence's index or the frame axis's step."""
        fields = self._fields
        # An axis with a direction in space has no unit or label of its own.
        label, unit = (re.sub(r'[" ]', "", fields.get(key, "")) for key in ("labels", "units"))
        listed = next((fields[key] for key in fields if key.endswith(" index values")), "")
        in_time = [step[3] for step in self._steps if step[3:] and not any(step[:3])]
        try:
            step = np.fmax.reduce(np.array(in_time or fields.get("spacings", "1").split(), float))
            values = np.array(listed.split(), float) if listed else step * np.arange(count)
        except ValueError:
            return None
        if in_time:
            label, unit = "time", "".join(self._space_units()[3:])
        timed = len(values) == count and (unit or label in ("", "time"))
        return stated_times(values, unit) if timed else None

    def _in_lps(self) -> list[np.ndarray]:
        """Return each axis's step and then the origin, in LPS millimetres."""
        factors = np.multiply(_TO_LPS[self._space], self._scale())
        vectors = [*self._steps, *(self._origin[:1] or [[]])]
        return [factors * [*vector, 0, 0, 0][:3] for vector in vectors]

    def _vectors(self, field: str) -> list[list[float]]:
        found = re.findall(r"none|\(([^)]*)\)", self._fields.get(field, ""))
        return [[float(number) for number in text.split(",")] if text else [] for text in found]

    def _space_units(self) -> list[str]:
        return re.findall(r'"([^"]*)"', self._fields.get("space units", ""))

    def _scale(self) -> float:
        return _MILLIMETRES.get("".join(self._space_units()[:1]), 1)
