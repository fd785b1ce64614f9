"""`Analysis`: one exam's facts, lobes, maps and review, from which every number is derived."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lobemr.analysis.decisions import Review
from lobemr.analysis.exam_numbers import Numbers
from lobemr.analysis.facts import ExamFacts
from lobemr.analysis.function_table import FunctionSummary, summarize_function
from lobemr.analysis.left_out_slices import without_slices
from lobemr.analysis.other_maps import MeasuredMap, OtherMap, measure_other_map
from lobemr.analysis.request import Request
from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.errors import InputError
from lobemr.exams.exam import Exam
from lobemr.functional.exam_maps import FunctionMaps
from lobemr.functional.slice_quality import grade_exam
from lobemr.images.resample import resample, same_voxels_on
from lobemr.images.volume import Volume
from lobemr.results.flags import WEIGHTS, Flag
from lobemr.results.lobe_table import lobe_rows
from lobemr.results.map_figures import choose_range
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on
from lobemr.storage.json_format import Record


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """`Analysis(result)` holds lobes alone; `analyse` fills in the rest.

    To change one, use `with_lobes` or `dataclasses.replace`. The numbers follow.
    """

    # With its image. The labels are empty where segmenting was refused.
    segmentation: Result
    facts: ExamFacts = field(default_factory=ExamFacts)
    request: Request = field(default_factory=lambda: Request().fulfilled())
    review: Review = field(default_factory=Review)
    # The maps of every slice, left out or not; or, for a time series, why there are none.
    computed_maps: FunctionMaps | None = None
    no_maps: str = ""
    other_maps: Mapping[str, OtherMap] = field(default_factory=dict)
    # By step, a digest of what it was last done with.
    made_from: Mapping[str, str] = field(default_factory=dict)
    # The exam at the lobes' frames, if `analyse` read it from files. It is not stored.
    exam: Exam | None = None

    def __repr__(self) -> str:
        if not self.is_segmented:
            return f"<{type(self).__name__} without lobes>"
        lung = self.rows[-1] if self.maps else {}
        parts = [f"{sum(each.ml for each in self.segmentation.volumes):.0f} ml"]
        for name in ("vdp", "qdp"):
            if (percent := lung.get(f"{name}_percent")) is not None:
                parts.append(f"{name.upper()} {percent:.1f}%")
        parts += [flag.code for flag in self.flags]
        return f"<{type(self).__name__}: {', '.join(parts)}>"

    @property
    def image(self) -> Volume:
        assert self.segmentation.image is not None
        return self.segmentation.image

    @cached_property
    def is_segmented(self) -> bool:
        return bool(self.segmentation.labels.voxels.any())

    @property
    def holds_correction(self) -> bool:
        """Whether a person has drawn, edited or accepted the lobes."""
        return self.segmentation.edited or self.segmentation.reviewed or self.segmentation.drawn

    @property
    def declared(self) -> Declared:
        return self.review.declared or self.request.declared

    @property
    def skip_slices(self) -> tuple[int, ...]:
        """The slices that are left out, counted from 1."""
        if self.review.skip_slices is not None:
            return self.review.skip_slices
        return tuple(self.request.function.skip_slices) if self.request.function else ()

    @cached_property
    def maps(self) -> FunctionMaps | None:
        kept = self.computed_maps and without_slices(self.computed_maps, self.skip_slices)
        return kept and kept.for_rule(self.request.rule)

    @cached_property
    def flags(self) -> tuple[Flag, ...]:
        """The flags of the lobes and of the maps, the gravest first."""
        of_maps = grade_exam(self.maps.slices).flags if self.maps else ()
        flags = (*self.segmentation.flags, *of_maps)
        return tuple(sorted(flags, key=lambda flag: -WEIGHTS.get(flag.code, 0)))

    @cached_property
    def summary(self) -> FunctionSummary | None:
        lobes = self.segmentation
        if not (self.maps and self.is_segmented):
            return None
        return summarize_function(
            self.maps,
            lobes.labels,
            lobes.anatomy,
            self.request.rule,
            flags=self.flags,
            edited=lobes.edited,
        )

    @cached_property
    def measured_maps(self) -> list[MeasuredMap]:
        return [
            measure_other_map(name, other, self.segmentation, self.request.rule, self.summary)
            for name, other in self.other_maps.items()
        ]

    @property
    def rows(self) -> list[Record]:
        """The rows of function.csv. A time series without maps has one, with the reason."""
        if self.summary:
            return self.summary.rows
        return [{"quality": "failed", "notes": self.no_maps}] if self.no_maps else []

    @property
    def slice_rows(self) -> list[Record]:
        return self.summary.slice_rows if self.summary else []

    @property
    def lobe_rows(self) -> list[Record]:
        return lobe_rows(self.segmentation, "")

    @property
    def map_rows(self) -> list[Record]:
        return [row for measured in self.measured_maps for row in measured.rows]

    @cached_property
    def colour_ranges(self) -> dict[str, tuple[float, float]]:
        """By map, the values that its colours span: those of the parenchyma."""
        if not self.maps:
            return {}
        labels = self.segmentation.labels
        parenchyma = labels.with_voxels(labels.voxels * (self.maps.vessels.voxels == 0))
        maps = {n: self.maps.within(n, parenchyma).voxels for n in ("ventilation", "perfusion")}
        known = {name: values[np.isfinite(values)] for name, values in maps.items()}
        return {name: choose_range(values) for name, values in known.items() if values.size}

    @cached_property
    def numbers(self) -> Numbers:
        lobes = self.segmentation
        weight = sum(WEIGHTS.get(code, 0) for code in {flag.code for flag in self.flags})
        # Among exams with the same flags, the models' own uncertainty, at most 1, decides.
        sureness = min(lobes.standing_confidence.values(), default=lobes.lung_certainty or 1)
        return Numbers(
            *(self.lobe_rows, self.rows, self.map_rows, self.flags, weight + 1 - float(sureness)),
            *(lobes.edited, lobes.reviewed, lobes.reader, lobes.anatomy.describe()),
            *(self.facts.protocol, self.colour_ranges, digest_lung(lobes.labels)),
            self.made_from.get("mapped by", ""),
        )

    def with_lobes(self, labels: Volume, anatomy: Anatomy | None = None) -> "Analysis":
        """Return the analysis with these lobes as a correction, or itself if they are its own."""
        old, image = self.segmentation, self.image
        anatomy = anatomy or old.anatomy
        # What the reader drew on the image's own voxels is theirs to judge, however coarse.
        if not same_voxels_on(labels, image.grid):
            check_lies_on(labels, image)
        labels = resample(labels, image.grid, linear=False)
        if anatomy == old.anatomy and np.array_equal(labels.voxels, old.labels.voxels):
            return self
        check_anatomy(labels, anatomy)
        lobes = replace(old, labels=labels, anatomy=anatomy, edited=True, reviewed=False, reader="")
        if anatomy == old.anatomy:
            return replace(self, segmentation=lobes)
        declared = Declared(anatomy.situs, anatomy.absent)
        return replace(
            self,
            segmentation=lobes,
            review=replace(self.review, declared=declared),
            made_from={**self.made_from, "declared": describe_declared(declared)},
        )


def no_lobes(image: Volume, facts: ExamFacts) -> Result:
    """Make the empty lobes of an exam that a reader has yet to draw on."""
    labels = image.with_voxels(np.zeros(image.grid.shape, np.uint8))
    return Result(labels, image=image, frames=facts.frames, notes=facts.notes, findings=facts.flags)


def check_anatomy(labels: Volume, anatomy: Anatomy) -> None:
    if not {*np.unique(labels.voxels)} <= {0, *(part.label for part in anatomy.structures)}:
        raise InputError(
            "Some of the lung is in a lobe that the declared anatomy rules out. Give it to another "
            "lobe, or change the declaration."
        )


def agrees(declared: Declared, anatomy: Anatomy) -> bool:
    """Tell whether an anatomy has all that was declared."""
    try:
        return declared.apply_to(anatomy) == anatomy
    except InputError:
        return False


def describe_declared(declared: Declared) -> str:
    return " ".join([declared.situs or "auto", *sorted(declared.absent)])


def digest_lung(labels: Volume) -> str:
    return hashlib.sha256(np.packbits(labels.voxels > 0).data).hexdigest()
