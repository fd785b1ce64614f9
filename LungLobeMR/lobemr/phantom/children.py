"""A generated study: three children with two visits each, one of whom improves."""

from collections.abc import Callable
from operator import methodcaller
from pathlib import Path

from lobemr.phantom.scanner_export import write_exam

# For each visit: the study date, the body's size, and the radii in millimetres of the defects in
# the right upper and the left lower lobe.
CHILDREN = {
    # Improves.
    "CHILD1": (("20240212", 0.72, (55, 50)), ("20240819", 0.73, (25, 0))),
    # Stays the same.
    "CHILD2": (("20240304", 0.80, (40, 0)), ("20240909", 0.81, (40, 0))),
    # Gets a new defect.
    "CHILD3": (("20240415", 0.88, (0, 0)), ("20241021", 0.89, (0, 45))),
}


def write_children(
    folder: Path,
    *,
    progress: Callable[[float, str], None] = lambda fraction, step: None,
) -> None:
    """Write the six free-breathing exams as DICOM, into a sub-folder for each child and visit."""
    visits = [(child, *visit) for child, own in CHILDREN.items() for visit in own]
    for number, (child, day, size, defect_mm) in enumerate(visits):
        progress(number / len(visits), f"Generating exam {number + 1} of {len(visits)}")
        header = dict.fromkeys(("StudyDate", "AcquisitionDate", "ContentDate"), day)
        write_exam(
            folder / child / day,
            frames=60,
            size=size,
            seed=number,
            defect_mm=defect_mm,
            edit=methodcaller("update", header | {"PatientID": child}),
        )
