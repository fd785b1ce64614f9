"""`lobemr quantify`."""

import argparse
import sys
from pathlib import Path

from lobemr.analysis.quantify import columns, quantify, read_excluded
from lobemr.cli.anatomy_options import add_anatomy_arguments, read_declared
from lobemr.errors import InputError
from lobemr.exams.exam import Exam
from lobemr.exams.reading import read_map
from lobemr.functional.defects import DIRECTIONS, REFERENCES, RULE_NAMES, DefectRule, rule_name
from lobemr.labels.label_mapping import LabelMapping
from lobemr.labels.sidecar import is_edited, split_ending
from lobemr.results.stored_results import read_result
from lobemr.storage.overwriting import check_writable, staged_tables
from lobemr.tables.csv_writing import write_csv


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "lobes", type=Path, metavar="LOBES", help="a label map, .seg.nrrd or folder of masks"
    )
    parser.add_argument(
        "maps",
        type=Path,
        nargs="+",
        metavar="MAP",
        help="an image file or DICOM folder, on any grid in the same patient space",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="CSV")
    parser.add_argument(
        "--series", type=int, metavar="N", help="which map, where a DICOM folder holds several"
    )
    parser.add_argument(
        "--labels", default="", metavar="M", help="what LOBES' numbers mean, as in 10=LU,11=LL"
    )
    add_anatomy_arguments(parser)
    defects = parser.add_argument_group("defects", "Each of the settings implies --defects.")
    defects.add_argument("--defects", action="store_true", help="add the defect percentage")
    defects.add_argument(
        "--rule",
        type=rule_name,
        choices=RULE_NAMES,
        help="default: reference, below 60%% of the patient's own reference level",
    )
    defects.add_argument(
        "--threshold",
        type=float,
        metavar="X",
        help="in place of the rule's percentage, or for 'absolute' a value in the map's unit",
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
    with staged_tables([output], lambda message: print(message, file=sys.stderr)) as staged:
        _write_table(arguments, staged[output])


def _write_table(arguments: argparse.Namespace, path_to_write: Path) -> None:
    rule = _read_rule(arguments)
    result = read_result(
        arguments.lobes, LabelMapping.parse(arguments.labels), read_declared(arguments)
    )
    exams = [_read_map(path, n, arguments.series) for n, path in enumerate(arguments.maps, start=1)]
    # DICOM is named by its series, as exports name folders and files after the patient.
    names = [
        e.series_name or split_ending(p)[0] for e, p in zip(exams, arguments.maps, strict=True)
    ]
    rows, said = [], [f"Flag {flag.code}: {flag.message}" for flag in result.flags]
    edited = is_edited(arguments.lobes)
    for name, exam, path in zip(_number_repeats(names), exams, arguments.maps, strict=True):
        said += [f"{name}: {note}" for note in exam.notes]
        maps, excluded = {name: exam.stack}, read_excluded(path, exam.stack)
        for row in quantify(result.labels, result.anatomy, maps, rule, result.flags, excluded):
            said += [f"{name}, {row['lobe']}: {row['notes']}"] if row["notes"] else []
            notes = " ".join([*exam.notes, str(row["notes"])]).strip()
            rows.append(row | {"unit": exam.unit, "edited": edited, "notes": notes})
    write_csv(path_to_write, columns(rule), rows)
    if rule:
        print(rule.describe())
    for line in said:
        print(line, file=sys.stderr)


def _read_rule(arguments: argparse.Namespace) -> DefectRule | None:
    thresholds = [] if arguments.threshold is None else [arguments.threshold]
    if not any(
        (arguments.defects, arguments.rule, thresholds, arguments.direction, arguments.median)
    ):
        return None
    name, direction = arguments.rule or RULE_NAMES[0], arguments.direction or "below"
    return DefectRule.named(name, thresholds, direction, arguments.median)


def _number_repeats(names: list[str]) -> list[str]:
    """Add " (1)", " (2)" to names that occur more than once."""
    return [
        name if names.count(name) == 1 else f"{name} ({names[: index + 1].count(name)})"
        for index, name in enumerate(names)
    ]


def _read_map(path: Path, number: int, series: int | None) -> Exam:
    try:
        return read_map(path, series)
    except InputError as error:
        raise InputError(f"Map {number}: {error}") from error
