"""`Context`: what an exam's report says beyond its own analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lobemr.analysis.analysis import Analysis
from lobemr.datasets.naming import with_hyphens
from lobemr.exams.dicom.identity import identify
from lobemr.storage.json_format import Record


@dataclass(frozen=True)
class Context:
    case: str = ""
    subject: str = ""
    visit: str = ""
    # As 2024-03-31.
    date: str = ""
    # The rows of changes.csv that lead to this exam; none at a first visit.
    changes: Sequence[Record] = ()
    # By region and then by column, such as "vdp_percent": the upper limit of normal, as the 95%
    # prediction limit of the site's own controls. Empty where there are too few `controls`.
    normal_limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    controls: int = 0
    # By map, the colour range of all of the subject's visits. Empty leaves it to the exam.
    colour_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, analysis: Analysis) -> "Context":
        """Name a DICOM exam by its patient ID and date. A file's name may be the patient's."""
        files = analysis.segmentation.source_frames
        header = identify(files[0][0]) if files else None
        return cls(header.patient_id, date=with_hyphens(header.study_date)) if header else cls()
