"""`lobemr synth`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from lobemr.anatomy.anatomy import NOTHING_DECLARED
from lobemr.cli.anatomy_options import add_anatomy_arguments, read_declared
from lobemr.datasets.cases import Case
from lobemr.datasets.finding import LIST_ENDINGS
from lobemr.errors import InputError
from lobemr.images.image_files import is_image_file
from lobemr.segmentation.masked_pictures import CHILD_LUNG_AREA_CM2
from lobemr.storage.locking import locked
from lobemr.synthesis.ct.adding import build_set
from lobemr.synthesis.ct.ct_files import read_ct, read_lobes
from lobemr.synthesis.ct.scans import find_lone_scan, find_scans
from lobemr.synthesis.ct.set_folder import SetFolder, is_training_set
from lobemr.synthesis.ct.synthesiser import (
    PUSTERLA,
    RANDOM_CONTRAST,
    AnyVariant,
    RandomVariant,
    Synthesiser,
    check_output,
)
from lobemr.synthesis.labelling.labeller import GIVEN, LOBES_BY, LUNGMASK, MODEL, Labeller
from lobemr.synthesis.pusterla.preparation import check_lung_area, prepare
from lobemr.synthesis.pusterla.pseudo_mr import check_step
from lobemr.synthesis.pusterla.variants import SIGMAS, THICKNESSES_MM, variants_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="CT", help="one chest CT; or a folder or CSV list of CTs")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write into")
    add("--list", type=Path, metavar="FILE", help="take only these CTs from the folder")
    add("--series", type=int, metavar="N", help="which series, where DICOM holds several")
    add("--overwrite", action="store_true", help="redo everything, even files that were edited")
    add_anatomy_arguments(parser)

    add = parser.add_argument_group("the CT's lobes").add_argument
    add("--lobes", type=Path, metavar="FILE", help="your lobes; for many CTs, a folder of them")
    add("--labeller", choices=(LUNGMASK, MODEL), help="what segments them (default: lungmask)")
    add(
        "--lungmask-weights",
        type=Path,
        nargs="+",
        metavar="PATH",
        help="the LTRCLobes and R231 files, or their folder, in place of a download",
    )
    add("--model", type=Path, metavar="DIR", help="label with this lobe model")

    add = parser.add_argument_group("the pseudo-MR images").add_argument
    add("--method", choices=(PUSTERLA, RANDOM_CONTRAST), help="the contrast (default: pusterla)")
    add("--thickness", type=float, nargs="+", metavar="MM", help="slice FWHM (default: 12 18 24)")
    add("--sigma", type=float, nargs="+", help="the blur's SD in pixels (default: 0.75 1 1.25)")
    add("--seed", type=int, nargs="+", help="for random-contrast: one per contrast (default: 0)")
    add("--step", type=float, metavar="MM", help="the distance between slices (default: 2)")
    add(
        "--lung-area",
        type=float,
        metavar="CM2",
        help="the mean coronal lung area to which the CT is scaled (default: 120)",
    )


def run(arguments: argparse.Namespace) -> int:
    source, output, lobes = arguments.source, arguments.output, arguments.lobes
    variants, labeller = _variants(arguments), _labeller(arguments)
    is_list = source.is_file() and source.suffix.lower() in LIST_ENDINGS
    if arguments.list and not source.is_dir():
        raise InputError("--list selects from a folder. Give the folder of CTs first.")
    root, list_file = (source.parent, source) if is_list else (source, arguments.list)
    if list_file or (source.is_dir() and not (lobes and lobes.is_file())):
        scans = find_scans(root, list_file, lobes, output, _say)
        # A DICOM folder may be one CT as well as many.
        is_one = len(scans) == 1 and not (list_file or lobes or is_image_file(scans[0].path))
    else:
        scan = find_lone_scan(source)
        scans, is_one = [replace(scan, labels=lobes or scan.labels)], True
    with locked(output):
        if is_one and not is_training_set(output):
            return _one_ct(scans[0], variants, labeller, arguments)
        return _many_cts(scans, labeller, arguments)


def _one_ct(
    scan: Case, variants: list[AnyVariant], labeller: Labeller, arguments: argparse.Namespace
) -> int:
    area = CHILD_LUNG_AREA_CM2 if arguments.lung_area is None else arguments.lung_area
    check_lung_area(area)
    check_step(arguments.step)
    # A dataset's own folder of masks counts unasked. A file beside one CT does not.
    masks = scan.labels if scan.labels and scan.labels.is_dir() else None
    path, given = scan.path, arguments.lobes or masks
    check_output(arguments.output, variants, [path, given or path], overwrite=arguments.overwrite)
    ct = read_ct(Case("", path, series=arguments.series), _say)
    declared = read_declared(arguments)
    lobes = read_lobes(given, ct, declared) if given else labeller.lobes(ct, declared)
    synthesiser = Synthesiser(prepare(ct, lobes, area), arguments.step)
    for variant in variants:
        synthesiser.write(variant, arguments.output, GIVEN if given else LOBES_BY[labeller.kind])
        _say(f"Wrote {variant.name}")
    return 0


def _many_cts(scans: list[Case], labeller: Labeller, arguments: argparse.Namespace) -> int:
    if any(getattr(arguments, name) for name in ("method", "thickness", "sigma", "seed", "step")):
        _say("One set serves both methods and every variant: training draws them on the fly.")
    into = SetFolder(arguments.output, arguments.lung_area)
    scans = [replace(scan, series=scan.series or arguments.series) for scan in scans]
    declared = read_declared(arguments)
    scans = [replace(s, declared=declared) if s.declared == NOTHING_DECLARED else s for s in scans]
    outcome = build_set(
        scans, into, labeller, lambda _, step: _say(step), _say, overwrite=arguments.overwrite
    )
    for failure in outcome.failed:
        print(f"Left out {failure}", file=sys.stderr, flush=True)
    _say(outcome.summary(into))
    return int(len(outcome.failed) == len(scans))


def _variants(arguments: argparse.Namespace) -> list[AnyVariant]:
    thicknesses = arguments.thickness or THICKNESSES_MM
    if arguments.method != RANDOM_CONTRAST:
        if arguments.seed:
            raise InputError("Pusterla's method has no seed. Add --method random-contrast.")
        return list(variants_of(thicknesses, arguments.sigma or SIGMAS))
    if arguments.sigma:
        raise InputError("The random contrast draws its own blur. Leave --sigma out.")
    return [RandomVariant(mm, seed) for seed in arguments.seed or [0] for mm in thicknesses]


def _labeller(arguments: argparse.Namespace) -> Labeller:
    weights, model = arguments.lungmask_weights, arguments.model
    kind = arguments.labeller or (MODEL if model else LUNGMASK)
    if weights if kind == MODEL else model:
        raise InputError("Choose one labeller: lungmask with its weights, or a lobe model.")
    return Labeller(kind, tuple([model] if model else weights or ()), _say)


def _say(message: str) -> None:
    print(message, flush=True)
