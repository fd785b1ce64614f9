"""`lobemr quantify`."""

import argparse
import sys
from pathlib import Path

from lobemr.errors import InputError
from lobemr.exams.reading import read_exam
from lobemr.images.volume import Volume
from lobemr.results.defects import DIRECTIONS, REFERENCES, DefectRule
from lobemr.results.destination import check_writable
from lobemr.results.endings import split_ending
from lobemr.results.label_files import read_labels
from lobemr.results.quantify import columns, quantify
from lobemr.results.record import read_record, recorded_result
from lobemr.tables.writing import write_csv


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "lobes", type=Path, metavar="LOBES", help="a label map of lobes or lungs, or a .seg.nrrd"
    )
    parser.add_argument(
        "maps",
        type=Path,
        nargs="+",
        metavar="MAP",
        help="an image file or DICOM folder, on any grid in the same patient space",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="CSV")
    defects = parser.add_argument_group("defects", "Each of the settings implies --defects.")
    defects.add_argument("--defects", action="store_true", help="add the defect percentage")
    defects.add_argument(
        "--threshold", type=float, metavar="PERCENT", help="percent of the median (default: 75)"
    )
    defects.add_argument(
        "--direction", choices=DIRECTIONS, help="where a defect lies (default: below)"
    )
    defects.add_argument(
        "--median", choices=REFERENCES, help="the whole lung's or each slice's (default: lung)"
    )


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    check_writable(output, [arguments.lobes, *arguments.maps])
    if output.suffix.lower() != ".csv":
        raise InputError(f"The table's name must end in .csv, and {output.name} does not.")
    try:
        _write_table(arguments)
    except InputError as error:
        if output.exists():
            raise InputError(f"{error} The {output.name} from before was left as it is.") from error
        raise


def _write_table(arguments: argparse.Namespace) -> None:
    rule = _rule(arguments)
    labels, structures = read_labels(arguments.lobes)
    # What the network knew of its own result cannot be seen in the labels.
    flags = recorded_result(labels, structures, read_record(arguments.lobes) or {}).flags
    rows = [
        row
        for name, path in _named(arguments.maps).items()
        for row in quantify(labels, structures, {name: _read_map(path)}, rule, flags)
    ]
    write_csv(arguments.output, columns(rule), rows)
    for flag in flags:
        print(f"Flag {flag.code}: {flag.message}", file=sys.stderr)
    for row in rows:
        if row["notes"]:
            print(f"{row['map']}, {row['lobe']}: {row['notes']}", file=sys.stderr)


def _rule(arguments: argparse.Namespace) -> DefectRule | None:
    settings = {
        "threshold_percent": arguments.threshold,
        "direction": arguments.direction,
        "reference": arguments.median,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return DefectRule(**given) if given or arguments.defects else None


def _named(paths: list[Path]) -> dict[str, Path]:
    """By file name without folder or ending; numbered in the order given where those repeat."""
    stems = [path.resolve().name if path.is_dir() else split_ending(path)[0] for path in paths]
    return {
        stem if stems.count(stem) == 1 else f"{stem} ({stems[: index + 1].count(stem)})": path
        for index, (stem, path) in enumerate(zip(stems, paths, strict=True))
    }


def _read_map(path: Path) -> Volume:
    exam = read_exam(path, frames=0)
    if exam.is_time_series:
        raise InputError(
            f"{path.name} is a time series, not a map. Pick a frame with 'lobemr stack --frame'."
        )
    return exam.stack
