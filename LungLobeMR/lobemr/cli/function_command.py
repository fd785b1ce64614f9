"""`lobemr function`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from lobemr.analysis.folder import TABLE
from lobemr.analysis.function_table import summary_as_text
from lobemr.analysis.other_maps import MapSource
from lobemr.analysis.reporting import PAGE, describe_quality
from lobemr.analysis.request import Request
from lobemr.analysis.saving import check_folder, save_analysis
from lobemr.analysis.steps import analyse
from lobemr.cli.anatomy_options import add_anatomy_arguments, read_declared
from lobemr.cli.progress import Progress
from lobemr.cli.segment_command import add_segmenting_arguments
from lobemr.cli.stack_command import whole_numbers
from lobemr.functional.defects import DEFAULT_RULE, RULE_NAMES, DefectRule, rule_name
from lobemr.functional.exam_maps import METHOD_NAMES, Settings
from lobemr.storage.overwriting import naming_older_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, metavar="EXAM", help="a DICOM folder, or a 4D NIfTI or NRRD file"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write into"
    )
    outline = parser.add_mutually_exclusive_group()
    outline.add_argument(
        "--lobes", type=Path, metavar="FILE", help="corrected lobes, in place of segmenting"
    )
    outline.add_argument(
        "--lung-mask",
        type=Path,
        metavar="FILE",
        help="a lung mask to keep; a single slice may then lie in any plane",
    )
    parser.add_argument(
        "--map",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "FILE"),
        help="also measure this map, such as a xenon scan, by lobe; may be repeated",
    )
    add_analysis_arguments(parser)
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace a reader's work in DIR, and keep a copy of it",
    )


def add_analysis_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `function` and `batch` share, which `read_request` reads."""
    add_segmenting_arguments(parser)
    add_anatomy_arguments(parser)
    parser.add_argument(
        "--method",
        type=str.lower,
        choices=METHOD_NAMES,
        default=METHOD_NAMES[0],
        help="how ventilation and perfusion are computed (default: %(default)s)",
    )
    parser.add_argument(
        "--rule",
        type=rule_name,
        choices=RULE_NAMES,
        default=RULE_NAMES[0],
        help=f"what counts as a defect (default: {DEFAULT_RULE.in_words().replace('%', '%%')})",
    )
    parser.add_argument(
        "--threshold",
        type=float,
        nargs="+",
        default=[],
        metavar="X",
        help="the rule's threshold in percent; for 'absolute', two values: ventilation in ml/ml, "
        "then perfusion in percent",
    )
    parser.add_argument(
        "--frame-seconds",
        type=float,
        metavar="S",
        help="the time between frames in seconds, in place of that in the files",
    )
    parser.add_argument(
        "--pulse", type=float, metavar="BPM", help="the recorded heart rate, in beats a minute"
    )
    parser.add_argument(
        "--skip-slices",
        type=whole_numbers,
        default=[],
        metavar="N,...",
        help="slices to leave out, counted from 1 as in the report",
    )
    parser.add_argument(
        "--no-register", action="store_true", help="do not register other maps to the lobes"
    )
    parser.add_argument(
        "--dicom", action="store_true", help="also write the results as DICOM, in the exam's study"
    )


def read_request(arguments: argparse.Namespace) -> Request:
    return Request(
        arguments.frame,
        arguments.series,
        lung_only=arguments.lung_only,
        declared=read_declared(arguments),
        models=tuple(arguments.model),
        function=Settings(
            arguments.method, arguments.skip_slices, arguments.frame_seconds, arguments.pulse
        ),
        rule=DefectRule.named(arguments.rule, arguments.threshold),
        register=not arguments.no_register,
    )


# The matrices are small, and idle BLAS threads would spin on the cores that map the slices.
@threadpool_limits.wrap(limits=1, user_api="blas")
def run(arguments: argparse.Namespace) -> None:
    folder, lobes, mask = arguments.output, arguments.lobes, arguments.lung_mask
    others = {
        n: MapSource(Path(file), register=not arguments.no_register) for n, file in arguments.map
    }
    request = replace(
        read_request(arguments), lobes=lobes, lung_mask=mask, needs_maps=True, other_maps=others
    )
    inputs = [Path(p) for p in (arguments.input, lobes, mask, *dict(arguments.map).values()) if p]
    check_folder(folder, inputs, lobes_given=bool(lobes), overwrite=arguments.overwrite)
    with naming_older_files([folder / TABLE, folder / PAGE]), Progress() as progress:
        show = progress.show if sys.stderr.isatty() else None
        analysis = analyse(arguments.input, request, progress=show)
    page = save_analysis(
        analysis, folder, overwrite=arguments.overwrite, dicom=arguments.dicom, say=progress.say
    )
    assert analysis.exam and analysis.summary
    said = [analysis.exam.describe_frames(), *analysis.exam.notes]
    said += [f"Flag {flag.code}: {flag.message}" for flag in analysis.flags]
    said += [
        f"The map '{n}' was not measured: {m.problem}"
        for n, m in analysis.other_maps.items()
        if m.problem
    ]
    for line in said:
        progress.say(line)
    print(summary_as_text(analysis.summary))
    print(describe_quality(analysis))
    print(f"Wrote {page}, with the PDF, the maps and {TABLE} beside it")
