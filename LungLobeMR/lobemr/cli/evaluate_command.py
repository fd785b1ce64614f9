"""`lobemr evaluate`."""

import argparse
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean

from lobemr.cli.anatomy_options import add_anatomy_arguments, read_declared
from lobemr.cli.progress import Progress
from lobemr.errors import InputError
from lobemr.evaluation.comparison import PLANES
from lobemr.evaluation.evaluating import ALL_CASES, Evaluation, evaluate
from lobemr.evaluation.report import TABLES, cautions, write_outputs
from lobemr.evaluation.sources import Source, find_study
from lobemr.labels.label_mapping import PRESETS, LabelMapping
from lobemr.storage.overwriting import check_writable, naming_older_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--reference",
        type=Path,
        required=True,
        metavar="PATH",
        help="the reference segmentations: a file, a folder or a list",
    )
    add(
        "--prediction",
        required=True,
        nargs="+",
        action="extend",
        metavar="[NAME=]PATH",
        help="the segmentations to score: a file, a folder or a list for each method or reader",
    )
    add("-o", "--output", type=Path, required=True, metavar="CSV", help="each case's metrics")
    add("--report", type=Path, metavar="HTML", help="also write the report, with plots")
    add("--tables", type=Path, metavar="DIR", help="also write the cohort's tables as CSV")
    add("--groups", type=Path, metavar="CSV", help="a table with the columns 'case' and 'group'")
    add(
        "--group-by",
        default="",
        metavar="COLUMN",
        help="another column of --groups to group by; 'age-group' makes five groups from 'age'",
    )
    add("--consensus", action="store_true", help="compare lobes only where both lung masks agree")
    add(
        "--slice-plane",
        choices=PLANES,
        help="the plane of the Hausdorff distance by slice (default: that of thick slices, "
        "and otherwise coronal)",
    )
    add(
        "--reference-labels",
        default="",
        metavar="MAPPING",
        help=f"what the labels mean, as in 10=LUL,11=LLL, or one of {', '.join(PRESETS)}",
    )
    add(
        "--prediction-labels",
        nargs="+",
        action="extend",
        metavar="MAPPING",
        help="the same for the predictions: one mapping for all methods, or one for each",
    )
    add_anatomy_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    _check_outputs(arguments)
    reference = Source(arguments.reference, LabelMapping.parse(arguments.reference_labels))
    outputs = {"metrics": arguments.output, "report": arguments.report, "tables": arguments.tables}
    with naming_older_files(filter(None, outputs.values())), Progress() as progress:
        study = find_study(
            reference,
            _predictions(arguments),
            arguments.groups,
            arguments.group_by,
            read_declared(arguments),
            progress.say,
        )
        evaluation = evaluate(
            study,
            consensus=arguments.consensus,
            slice_plane=arguments.slice_plane,
            progress=progress.show if sys.stderr.isatty() else None,
        )
    write_outputs(evaluation, **outputs, say=progress.say)

    for each in evaluation.left_out:
        print(f"{each.case}, {each.method or 'reference'}: {each.reason}", file=sys.stderr)
    for caution in cautions(evaluation):
        print(caution, file=sys.stderr)
    print(*_mean_dice(evaluation), sep="\n")
    written = filter(None, outputs.values())
    print(f"Cases evaluated: {len(evaluation.cases)}. See {', '.join(map(str, written))}.")
    return int(any(each.refused for each in evaluation.left_out))


def _mean_dice(evaluation: Evaluation) -> Iterator[str]:
    for method, group in product(evaluation.comparisons, (ALL_CASES, *evaluation.groups)):
        dice = {
            each.abbreviation: evaluation.values(method, each, "dice", group)
            for each in evaluation.structures
        }
        if means := [f"{key} {fmean(values):.3f}" for key, values in dice.items() if values]:
            where = f" in {group} (n = {max(map(len, dice.values()))})" * (group != ALL_CASES)
            yield f"Mean Dice of {method}{where}: {', '.join(means)}"


def _predictions(arguments: argparse.Namespace) -> list[Source]:
    mappings = arguments.prediction_labels or [""]
    if len(mappings) == 1:
        mappings *= len(arguments.prediction)
    if len(mappings) != len(arguments.prediction):
        raise InputError("Give --prediction-labels one mapping for all methods, or one for each.")
    sources = []
    for text, mapping in zip(arguments.prediction, mappings, strict=True):
        name, path = ("", text) if "=" not in text or Path(text).exists() else text.split("=", 1)
        sources.append(Source(Path(path).expanduser(), LabelMapping.parse(mapping), name))
    return sources


def _check_outputs(arguments: argparse.Namespace) -> None:
    # With these endings no output can land on a label map, so only the groups are at risk.
    inputs = [arguments.groups] if arguments.groups else []
    for path, ending in ((arguments.output, ".csv"), (arguments.report, ".html")):
        if path:
            check_writable(path, inputs)
            if path.suffix.lower() != ending:
                raise InputError(f"The name {path.name} must end in {ending}.")
    for name in TABLES if arguments.tables else ():
        check_writable(path := arguments.tables / f"{name}.csv", inputs)
        if name != "metrics" and path.resolve() == arguments.output.resolve():
            raise InputError(f"--tables writes a {path.name} of its own. Give -o another name.")
