"""The tidy table of volumes: a row for each case and lobe."""

from pathlib import Path

from lobemr.anatomy.structures import Structure
from lobemr.results.flags import describe_coverage, flag_codes
from lobemr.results.measures import LobeVolume
from lobemr.results.result import Result
from lobemr.tables.csv_writing import Cell, write_csv
from lobemr.version import VERSION

COLUMNS = (
    *("case", "lobe", "volume_ml", "share_percent", "confidence"),
    *("flags", "model_hash", "version", "notes", "situs", "covered", "consolidation_ml"),
)
# The note of a lobe that was removed. Its numbers are empty.
ABSENT = "Absent."


def lobe_rows(result: Result, case: str) -> list[dict[str, Cell]]:
    hashes = sorted(result.model_hashes.items())
    notes = [*(flag.message for flag in result.flags), *result.notes]
    notes += ["Edited."] * result.edited + ["Reviewed."] * result.reviewed
    consolidated = {key: round(ml, 2) for key, ml in result.consolidation_ml.items()}
    return [
        {
            "case": case,
            "lobe": part.key,
            "volume_ml": round(entry.ml, 2) if entry else None,
            "share_percent": round(entry.share_percent, 2) if entry else None,
            "confidence": result.standing_confidence.get(part.key) if entry else None,
            "flags": flag_codes(result.flags),
            "model_hash": " ".join(f"{task}:{sha256[:12]}" for task, sha256 in hashes),
            "version": VERSION,
            "notes": " ".join(notes if entry else [ABSENT, *notes]),
            "situs": result.anatomy.situs,
            "covered": describe_coverage(result.flags),
            "consolidation_ml": consolidated.get(part.key),
        }
        for part, entry in _list_volumes(result).items()
    ]


def write_lobe_table(result: Result, path: Path, case: str = "") -> None:
    write_csv(path, COLUMNS, lobe_rows(result, case))


def volumes_as_text(result: Result) -> str:
    """Format the volumes, shares and confidence in aligned columns, for a terminal."""
    confidence = {
        key: f"   confidence {dice:.2f}" for key, dice in result.standing_confidence.items()
    }
    return "\n".join(
        f"{part.name:<18}{entry.ml:8.1f} ml{entry.share_percent:7.1f} %"
        + confidence.get(part.key, "")
        if entry
        else f"{part.name:<18}{'absent':>8}"
        for part, entry in _list_volumes(result).items()
    )


def _list_volumes(result: Result) -> dict[Structure, LobeVolume | None]:
    """Return the volume for each row of a table; None where the structure is absent."""
    volumes = {entry.structure: entry for entry in result.volumes}
    return {part: volumes.get(part) for part in result.anatomy.expected}
