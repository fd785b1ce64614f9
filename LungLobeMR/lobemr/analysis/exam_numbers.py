"""`Numbers`: all that a study's tables, and a comparison of visits, need of one exam."""

from dataclasses import dataclass, field, replace

from lobemr.results.flags import Flag
from lobemr.storage.json_format import Record


@dataclass(frozen=True)
class Numbers:
    # The exam's rows of lobes.csv, function.csv and maps.csv.
    lobe_rows: list[Record]
    function_rows: list[Record]
    map_rows: list[Record]
    flags: tuple[Flag, ...] = ()
    # The higher, the sooner a reader should look at it.
    uncertainty: float = 0
    edited: bool = False
    reviewed: bool = False
    reader: str = ""
    # Sentences on unusual anatomy.
    anatomy: str = ""
    protocol: dict[str, float] = field(default_factory=dict)
    # By map, the values that its colours should span.
    colour_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    # A digest of the lung mask that the lobes fill.
    lung: str = ""
    # The version of lobemr that made the maps.
    mapped_by: str = ""

    @classmethod
    def from_record(cls, record: Record) -> "Numbers":
        return replace(cls(**record), flags=tuple(Flag(**flag) for flag in record["flags"]))

    @property
    def has_maps(self) -> bool:
        return any(row.get("lobe") for row in self.function_rows)

    @property
    def quality(self) -> str:
        """The grade of the exam's maps; empty for a still image."""
        return self.function_rows[-1].get("quality") or "" if self.function_rows else ""

    @property
    def method(self) -> dict[str, object]:
        """What must be alike for two exams' defects to be compared. Empty without maps."""
        if not self.has_maps:
            return {}
        row = self.function_rows[0]
        rule, method = row.get("rule"), row.get("method")
        return {
            "defect rule": rule,
            "method of mapping": method,
            "version of lobemr": self.mapped_by,
        }

    @property
    def is_covered_whole(self) -> bool:
        return self.lobe_rows[0].get("covered") != "in part"

    @property
    def by_lobe(self) -> dict[str, Record]:
        """Each region's row: with ventilation and perfusion where mapped, else its volume."""
        volumes = {row["lobe"]: row for row in self.lobe_rows}
        rows = self.function_rows if self.has_maps else self.lobe_rows
        return {row["lobe"]: volumes.get(row["lobe"], {}) | row for row in rows}
