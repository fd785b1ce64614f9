"""`lobemr quantify`."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path

from PIL import Image, ImageOps

from lobemr.analysis.other_maps import (
    MAP_COLUMNS,
    MapSource,
    MeasuredMap,
    measure_map,
    read_other_map,
)
from lobemr.anatomy.structures import LUNG_OF
from lobemr.cli.anatomy_options import add_anatomy_arguments, read_declared
from lobemr.cli.stack_command import series_argument
from lobemr.errors import InputError
from lobemr.functional.defects import DIRECTIONS, REFERENCES, RULE_NAMES, DefectRule, rule_name
from lobemr.labels.label_mapping import LabelMapping
from lobemr.labels.sidecar import is_edited, split_ending
from lobemr.reports.report_model import Slices
from lobemr.reports.report_pages import list_notes
from lobemr.results.map_figures import REDS, draw_map_tiles
from lobemr.results.overlays import join_tiles
from lobemr.results.stored_results import read_result
from lobemr.storage.overwriting import check_writable, staged_tables
from lobemr.tables.csv_writing import write_csv

_PRINTED = {
    **{"volume_ml": ".0f", "mean": ".4g", "median": ".4g", "defect_percent": ".1f"},
    **{"xenon_vdp_percent": ".1f", "bin1_percent": ".1f", "moved_mm": ".1f"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "lobes", type=Path, metavar="LOBES", help="a label map, .seg.nrrd or folder of masks"
    )
    parser.add_argument(
        "maps",
        type=Path,
        nargs="+",
        metavar="MAP",
        help="an image file or DICOM folder, on any grid",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="CSV",
        help="the table to write; its figure is saved beside it",
    )
    parser.add_argument(
        "--anatomy",
        type=Path,
        metavar="IMAGE",
        help="the anatomical image that was acquired with the maps, by which they are aligned",
    )
    parser.add_argument(
        "--no-register", action="store_true", help="measure each map where its header puts it"
    )
    parser.add_argument(
        "--gas",
        action=argparse.BooleanOptionalAction,
        help="whether the maps are hyperpolarised gas scans (default: decided from the image)",
    )
    parser.add_argument(
        "--series",
        type=series_argument,
        metavar="S",
        help="which map, where a DICOM folder holds several",
    )
    parser.add_argument(
        "--labels",
        default="",
        metavar="M",
        help="what the label values of LOBES mean, as in 10=LUL,11=LLL",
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
        "--direction",
        choices=DIRECTIONS,
        help="whether defects lie below or above the threshold (default: below)",
    )
    defects.add_argument(
        "--median",
        choices=REFERENCES,
        help="take the rule's level from the whole lung or from each slice (default: lung)",
    )


def run(arguments: argparse.Namespace) -> None:
    if (output := arguments.output) is None:
        _measure(arguments)
        return
    check_writable(output, [arguments.lobes, *arguments.maps])
    if output.suffix.lower() != ".csv":
        raise InputError(f"The table's name must end in .csv, and {output.name} does not.")
    picture = output.with_suffix(".png")
    with staged_tables([output, picture], lambda text: print(text, file=sys.stderr)) as staged:
        maps, edited = _measure(arguments), is_edited(arguments.lobes)
        rows = [row | {"edited": edited} for each in maps for row in each.rows]
        write_csv(staged[output], [key for key in MAP_COLUMNS if any(key in r for r in rows)], rows)
        _draw(maps).save(staged[picture], "PNG")


def print_table(measured: MeasuredMap, forms: Mapping[str, str]) -> None:
    """Print those of a map's columns that have numbers, each in its format, and then its notes."""
    forms = {
        k: form for k, form in forms.items() if any(r.get(k) is not None for r in measured.rows)
    }
    names = {lobe.key: lobe.abbreviation for lobe in LUNG_OF}
    print(measured.title)
    print("lobe ", *(f"{key:>9}" for key in forms), sep="  ")
    for row in measured.rows:
        cells = ("-" if row.get(key) is None else format(row[key], forms[key]) for key in forms)
        name = str(names.get(row["lobe"], row["lobe"]))
        print(f"{name:<5}", *map(str.rjust, cells, (max(len(key), 9) for key in forms)), sep="  ")
    print(measured.rule)
    for note in list_notes(measured.rows):
        print(f"{measured.title}: {note.text}", file=sys.stderr)


def _measure(arguments: argparse.Namespace) -> list[MeasuredMap]:
    rule = _read_rule(arguments)
    mapping, declared = LabelMapping.parse(arguments.labels), read_declared(arguments)
    lobes, others = read_result(arguments.lobes, mapping, declared), []
    for number, path in enumerate(arguments.maps, start=1):
        options = {"register": not arguments.no_register, "series": arguments.series}
        source = MapSource(path, arguments.anatomy, gas=arguments.gas, rule=rule, **options)
        try:
            others.append(read_other_map(source, lobes, split_ending(path)[0]))
        except InputError as error:
            raise InputError(f"Map {number}: {error}") from error
    # DICOM is named by its series, as exports name folders and files after the patient.
    names = [
        o.series_name or split_ending(p)[0] for o, p in zip(others, arguments.maps, strict=True)
    ]
    maps = [
        measure_map(*pair, lobes, rule) for pair in zip(_number_repeats(names), others, strict=True)
    ]
    for measured in maps:
        print_table(measured, _PRINTED)
    for flag in lobes.flags:
        print(f"Flag {flag.code}: {flag.message}", file=sys.stderr)
    return maps


def _draw(maps: list[MeasuredMap]) -> Image.Image:
    """Draw each map within its lobes as they were moved, one below the other."""
    sheets = []
    for each in maps:
        assert each.lobes and each.values
        tiles, limits = draw_map_tiles(each.lobes, each.values, each.defects, REDS)
        sheets.append(Slices(each.title, tiles, limits and (REDS, limits)).to_picture(4).image)
    size = (max(sheet.width for sheet in sheets), max(sheet.height for sheet in sheets))
    return join_tiles([ImageOps.pad(sheet, size, color="white") for sheet in sheets], 1)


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
