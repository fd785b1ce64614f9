"""The manifest of a folder that lobemr 0.1.0 or 0.2.0 wrote."""

import functools
from pathlib import Path

from lobemr.analysis.analysis import describe_declared
from lobemr.analysis.decisions import Review
from lobemr.analysis.exam_manifest import Manifest
from lobemr.analysis.exam_numbers import Numbers
from lobemr.analysis.facts import ExamFacts, digest_copy, digest_stack
from lobemr.analysis.map_files import MAPS_FILE
from lobemr.analysis.request import Request
from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.datasets.batch_folder import CASES, IMAGE, LABELS, find_result, read_older_outcome
from lobemr.datasets.cases import to_folder_name
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.exam_maps import Settings
from lobemr.images.image_files import read_volume
from lobemr.labels.sidecar import find_record
from lobemr.results.flags import Flag
from lobemr.storage.json_format import JsonFormat, Record
from lobemr.storage.overwriting import hash_as_written
from lobemr.storage.staging import sha256_of
from lobemr.tables.csv_reading import read_csv

# The one of them that made maps.
_VERSION = "0.2.0"
_FUNCTION, _FUNCTION_FORMAT = "function.json", JsonFormat("lobemr function", 1)
_MAPS = "ventilation perfusion ventilation_delay blood_arrival blood_flow loop_correlation defects"
_DRAWN = (
    *("report.html", "function.csv", "slices.csv", "ventilation.dcm", "perfusion.dcm"),
    *(f"{name}.nii.gz" for name in _MAPS.split()),
)


def migrate_manifest(folder: Path) -> Manifest | None:
    """Make the manifest from what those versions kept instead. None if it is no such folder."""
    outcome, function = read_older_outcome(folder), _FUNCTION_FORMAT.read(folder / _FUNCTION) or {}
    record = find_record(find_result(folder) or folder / LABELS) or {}
    in_study = bool(outcome) or (bool(record) and folder.absolute().parent.name == CASES)
    if not (in_study or function):
        return None
    flags = tuple(Flag(**flag) for flag in record.get("flags") or ())
    pixels: tuple[str, ...] = (outcome["stack"],) if outcome.get("stack") else ()
    if not pixels and (folder / IMAGE).is_file():
        pixels = digest_stack(image := read_volume(folder / IMAGE)), digest_copy(image)
    facts = ExamFacts(
        outcome.get("source", "") if outcome.get("format_version") != 1 else "",
        pixels,
        tuple(record["frames"]) if record.get("frames") else None,
        tuple(record.get("notes") or ()),
        outcome.get("protocol", {}),
        tuple(flag for flag in flags if flag.code == "wide-gap"),
    )
    review = _review_of(outcome) if outcome or not in_study else _review_in_tables(folder, record)
    rule = outcome.get("rule") or function.get("rule")
    request = Request(
        keep_lobes=True,
        function=Settings(**function.get("settings", {})),
        rule=DefectRule.from_record(rule) if rule else DEFAULT_RULE,
    )
    others = {
        name: {
            "record": about,
            "files": {} if about["problem"] else {"": f"maps/{to_folder_name(name)}.nii.gz"},
        }
        for name, about in outcome.get("other_maps", {}).items()
    }
    own = [_FUNCTION, ".outcome", ".section", *[IMAGE] * (in_study or bool(function))]
    own += [MAPS_FILE] * bool(outcome.get("has_maps", function))
    own += [name for other in others.values() for name in other["files"].values()]
    files = {name: sha256_of(folder / name) for name in own if (folder / name).is_file()}
    labels = outcome.get("labels", {})
    return Manifest(
        review,
        facts,
        request,
        outcome.get("no_maps", ""),
        {"declared": describe_declared(review.declared or request.declared), "mapped by": _VERSION},
        others,
        _numbers_of(outcome, flags),
        files | (labels if isinstance(labels, dict) else {LABELS: labels}),
        {name: hash_as_written(folder / name) for name in _DRAWN if (folder / name).is_file()},
    )


def _review_of(outcome: Record) -> Review:
    review = outcome.get("review", {})
    declared = Declared.parse(*review["declared"]) if review.get("declared") else None
    excluded, by = review.get("excluded", ""), review.get("by", "")
    return Review(excluded, by, declared, resolved=outcome.get("mended", ""))


def _review_in_tables(folder: Path, record: Record) -> Review:
    """Recover a reader's decisions in a study that was copied without its hidden files."""
    table = folder.absolute().parents[1] / "lobes.csv"
    excluded = _read_exclusions(table, table.stat().st_mtime_ns) if table.is_file() else {}
    anatomy = Anatomy.from_record(record)
    declared = Declared(anatomy.situs, anatomy.absent) if anatomy.describe() else None
    reason, reader = excluded.get(f"{CASES}/{folder.name}", ("", ""))
    return Review(reason, reader, declared)


@functools.lru_cache(maxsize=1)
def _read_exclusions(table: Path, _modified: int) -> dict[str, tuple[str, str]]:
    rows = read_csv(table, ["case"])
    return {row["folder"]: (row["excluded"], row["reader"]) for row in rows if row["excluded"]}


def _numbers_of(outcome: Record, flags: tuple[Flag, ...]) -> Numbers | None:
    if not outcome.get("rows"):
        return None
    keys = ("edited", "reviewed", "reader", "anatomy", "protocol")
    return Numbers(
        *(outcome["rows"], outcome.get("function_rows", []), outcome.get("map_rows", [])),
        *(flags, outcome.get("doubt", 0)),
        mapped_by=_VERSION,
        **{key: outcome[key] for key in keys if key in outcome},
    )
