"""From the lobes and maps in a case's folder to its rows, and to its pictures and page.

Nothing here reads the exam or registers a frame, so it can follow every correction.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from lobemr.analysis.function_table import FunctionSummary, summarize_function
from lobemr.analysis.quantify import find_defects, quantify
from lobemr.datasets.batch_folder import DRAWN_LABELS, IMAGE, LABELS, OUTCOME, OUTCOME_FORMAT
from lobemr.datasets.cases import Case, to_folder_name
from lobemr.errors import InputError
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.exam_maps import FunctionMaps
from lobemr.functional.function_page import write_function_page
from lobemr.functional.map_files import load_maps, write_function_files
from lobemr.images.image_files import read_volume
from lobemr.images.volume import Volume
from lobemr.labels.sidecar import find_record
from lobemr.results.flags import WEIGHTS
from lobemr.results.lobe_table import lobe_rows
from lobemr.results.page import MapNumbers, exam_section, write_exam_page
from lobemr.results.result import Result
from lobemr.results.stored_results import read_result
from lobemr.storage.json_format import Record
from lobemr.storage.overwriting import staged_tables
from lobemr.storage.staging import sha256_of, staged_file

PAGE = "report.html"
# The case's part of the study's page.
SECTION = ".section"


@dataclass(frozen=True, eq=False)
class Measured:
    """A case's result, with everything that was measured within its lobes."""

    result: Result
    maps: FunctionMaps | None
    summary: FunctionSummary | None
    other_maps: list[MapNumbers]


def read_lobes(path: Path, image: Volume | None = None) -> Result:
    """Read a case's lobes, on the image beside them. Lobes without a record were drawn."""
    result = replace(read_result(path), image=image or read_volume(path.with_name(IMAGE)))
    return result if find_record(path) else replace(result, edited=True)


def other_map_path(folder: Path, name: str) -> Path:
    """Return where a case's folder keeps its copy of a map that was made elsewhere."""
    return folder / "maps" / f"{to_folder_name(name)}.nii.gz"


def rule_of(outcome: Record) -> DefectRule:
    return DefectRule.from_record(outcome["rule"]) if "rule" in outcome else DEFAULT_RULE


def measure_case(
    folder: Path, result: Result, outcome: Record, maps: FunctionMaps | None = None
) -> Measured:
    """Measure the maps that `outcome` lists. `maps` spares reading them again."""
    rule, summary = rule_of(outcome), None
    if maps := (maps or load_maps(folder)) if outcome.get("has_maps") else None:
        summary = summarize_function(
            maps, result.labels, result.anatomy, rule, flags=result.flags, edited=result.edited
        )
    others = [
        _measure_other_map(folder, result, name, about, rule)
        for name, about in outcome.get("other_maps", {}).items()
    ]
    return Measured(result, maps, summary, others)


def _measure_other_map(
    folder: Path, result: Result, name: str, about: Record, study_rule: DefectRule
) -> MapNumbers:
    # Thresholds in the units of ventilation and perfusion mean nothing in another map.
    rule = None if study_rule.limits else study_rule
    try:
        if about["problem"]:
            raise InputError(about["problem"])
        values = read_volume(other_map_path(folder, name))
        rows = quantify(result.labels, result.anatomy, {name: values}, rule, result.flags)
    except InputError as error:
        return MapNumbers(name, [{"map": name, "notes": f"Not measured: {error}"}])
    for row in rows:
        row |= {"unit": about["unit"], "notes": f"{about['notes']} {row['notes']}".strip()}
    if rule is None:
        return MapNumbers(name, rows, values)
    return MapNumbers(
        name, rows, values, find_defects(result.labels, values, rule), rule.describe()
    )


def store_numbers(folder: Path, measured: Measured, outcome: Record) -> Record:
    """Add a case's rows to its outcome, where the study's tables take them from, and write it."""
    result, note = measured.result, outcome.get("no_maps")
    unmeasured = [{"notes": note}] if note else []
    outcome = outcome | {
        "labels": hash_labels(folder),
        "outgrown": bool(measured.summary and measured.summary.outgrown),
        "doubt": rate_doubt(result),
        **{key: getattr(result, key) for key in ("edited", "reviewed", "reader")},
        "anatomy": result.anatomy.describe(),
        "rows": lobe_rows(result, ""),
        "function_rows": measured.summary.rows if measured.summary else unmeasured,
        "map_rows": [row for numbers in measured.other_maps for row in numbers.rows],
        "drawn_as": None,
    }
    OUTCOME_FORMAT.write(folder / OUTCOME, outcome)
    return outcome


def is_drawn(case: Case, outcome: Record) -> bool:
    """Tell whether a case's files and page show its numbers, under its present name."""
    return outcome.get("drawn_as") == [case.name, case.date]


def draw_case(
    folder: Path, case: Case, measured: Measured, outcome: Record, say: Callable[[str], None]
) -> None:
    """Write a case's maps, tables and page, and its part of the study's page."""
    result, maps, summary = measured.result, measured.maps, measured.summary
    numbers = measured.other_maps
    with staged_tables([folder / PAGE], say) as staged:
        page = staged[folder / PAGE]
        if maps and summary:
            write_function_files(maps, summary, result.labels, folder, say)
            write_function_page(
                page, result, maps, summary, case=case.name, date=case.date, numbers=numbers
            )
        else:
            write_exam_page(result, page, case.name, date=case.date, numbers=numbers)
    with staged_file(folder / SECTION) as scratch:
        scratch.write_text(exam_section(result, ""), encoding="utf-8")
    OUTCOME_FORMAT.write(folder / OUTCOME, outcome | {"drawn_as": [case.name, case.date]})


def rate_doubt(result: Result) -> float:
    """Add up the flags' weights. Among equals the models' own doubt, at most 1, decides."""
    weight = sum(WEIGHTS[code] for code in {flag.code for flag in result.flags})
    sureness = min(result.standing_confidence.values(), default=result.lung_certainty or 1)
    return weight + 1 - float(sureness)


def hash_labels(folder: Path) -> dict[str, str]:
    files = (folder / LABELS, folder / DRAWN_LABELS)
    return {file.name: sha256_of(file) for file in files if file.is_file()}
