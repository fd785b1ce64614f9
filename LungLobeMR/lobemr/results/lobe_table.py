"""The tidy table of volumes: a row for each case and lobe."""

from pathlib import Path

from lobemr.results.flags import flag_codes
from lobemr.results.result import Result
from lobemr.tables.csv_writing import Cell, write_csv
from lobemr.version import VERSION

COLUMNS = (
    *("case", "lobe", "volume_ml", "share_percent", "confidence"),
    *("flags", "model_hash", "version", "notes"),
)


def lobe_rows(result: Result, case: str) -> list[dict[str, Cell]]:
    hashes = sorted(result.model_hashes.items())
    notes = [*(flag.message for flag in result.flags), *result.notes]
    notes += ["Edited."] * result.edited + ["Reviewed."] * result.reviewed
    return [
        {
            "case": case,
            "lobe": entry.structure.key,
            "volume_ml": round(entry.ml, 2),
            "share_percent": round(entry.share_percent, 2),
            "confidence": result.standing_confidence.get(entry.structure.key),
            "flags": flag_codes(result.flags),
            "model_hash": " ".join(f"{task}:{sha256[:12]}" for task, sha256 in hashes),
            "version": VERSION,
            "notes": " ".join(notes),
        }
        for entry in result.volumes
    ]


def rows_for_readers(result: Result) -> list[dict[str, Cell]]:
    """The table of the panel and the page."""
    confidence = result.standing_confidence
    rows = []
    for entry in result.volumes:
        row: dict[str, Cell] = {
            "Structure": entry.structure.name,
            "Volume (ml)": round(entry.ml, 1),
            "Share (%)": round(entry.share_percent, 1),
        }
        if confidence:
            row["Confidence"] = round(confidence.get(entry.structure.key, 0), 2)
        rows.append(row)
    return rows


def write_lobe_table(result: Result, path: Path, case: str = "") -> None:
    write_csv(path, COLUMNS, lobe_rows(result, case))


def volumes_as_text(result: Result) -> str:
    """The volumes, shares and confidence in aligned columns, for a terminal."""
    confidence = {
        key: f"   confidence {dice:.2f}" for key, dice in result.standing_confidence.items()
    }
    return "\n".join(
        f"{entry.structure.name:<18}{entry.ml:8.1f} ml{entry.share_percent:7.1f} %"
        + confidence.get(entry.structure.key, "")
        for entry in result.volumes
    )
