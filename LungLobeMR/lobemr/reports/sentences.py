"""An exam's numbers, and the few sentences that sum them up."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNGS, WHOLE_LUNG, Structure
from lobemr.functional.repeatability import PUBLISHED_REPEATABILITY

Row = Mapping[str, Any]
# By map: the prefix of its defect columns.
MEASURES = {"ventilation": "vdp", "perfusion": "qdp"}
DEFINITIONS = (
    "VDP and QDP are the percentages of the measured lung with a ventilation and a perfusion "
    "defect. Ventilation and perfusion are medians. A dash is no value."
)
UNEVEN = "Only one visit's lobes were corrected."
UNCERTAINTY = (
    "± estimates, from simulations, what a second scan on the same day stays within nine times in "
    "ten; a change in bold exceeds it. It leaves out day-to-day variation."
)


@dataclass(frozen=True)
class Findings:
    """Each mapping is by the key of a lobe, a lung or "lung", and has the columns of its table."""

    anatomy: Anatomy
    rows: Mapping[str, Row]
    # Since the last visit, as in changes.csv.
    changes: Mapping[str, Row] = field(default_factory=dict)
    # The site's upper limits of "vdp_percent" and "qdp_percent", and how many controls gave them.
    limits: Mapping[str, Row] = field(default_factory=dict)
    controls: int = 0
    # Whether much of the lung was not imaged or not mapped.
    is_partial: bool = False

    @property
    def regions(self) -> list[Structure]:
        """The rows of a table: any lobes, any lungs, and the whole."""
        parts = self.anatomy.parts
        lobes = self.anatomy.expected if parts == "lobes" else ()
        return [*lobes, *(LUNGS if parts != "lung" else ()), WHOLE_LUNG]

    def value(self, region: Structure, column: str) -> Any:
        return self.rows.get(region.key, {}).get(column)

    def limit(self, region: Structure, measure: str) -> float | None:
        return self.limits.get(region.key, {}).get(f"{measure}_percent")

    def is_above_limit(self, region: Structure, measure: str) -> bool:
        value, limit = self.value(region, f"{measure}_percent"), self.limit(region, measure)
        return value is not None and limit is not None and round(value, 1) > round(limit, 1)

    def change(self, region: Structure, column: str) -> Any:
        """Give a change, or None if the visits cannot be compared in this region."""
        row = self.changes.get(region.key, {})
        return row.get(column) if row.get("comparable") else None

    def has_changed(self, region: Structure, measure: str) -> bool:
        """Tell whether a change lies beyond its ±."""
        return bool(self.change(region, f"{measure}_change_real"))


def describe_defects(findings: Findings, name: str) -> str:
    """Say how much of the lung has defects in the map of this name, and where."""
    measure = MEASURES[name]
    column = f"{measure}_percent"
    if (whole := findings.value(WHOLE_LUNG, column)) is None:
        return f"{name.capitalize()} defects could not be measured."
    sentence = f"{name.capitalize()} defects take up {whole:.0f}% of the measured lung"
    shares = {part: findings.value(part, column) for part in findings.anatomy.structures}
    ranked = sorted((p for p in shares if shares[p] is not None), key=lambda p: -shares[p])

    def name_parts(parts: Iterable[Structure]) -> str:
        return _join(f"the {part.name.lower()} ({shares[part]:.0f}%)" for part in parts)

    if findings.limit(WHOLE_LUNG, measure) is None:
        worst = [part for part in ranked if round(shares[part]) > round(whole)][:3]
        if all(shares[p] - whole <= (findings.value(p, f"{measure}_scatter") or 0) for p in worst):
            return f"{sentence}."
        return f"{sentence}, with the highest share in {name_parts(worst)}."
    high = findings.is_above_limit(WHOLE_LUNG, measure)
    sentence += f", which is {'above' if high else 'within'} this site's normal limit."
    if above := [part for part in ranked if findings.is_above_limit(part, measure)]:
        if len(above) == len(shares) > 2:
            return f"{sentence} Every lobe is above its limit, most of all {name_parts(above[:1])}."
        return f"{sentence} The limit is exceeded in {name_parts(above)}."
    return sentence


def describe_volumes(findings: Findings) -> str:
    volumes = {lung: findings.value(lung, "volume_ml") for lung in LUNGS[::-1]}
    sides = [f"{ml:.0f} ml on the {lung.key}" for lung, ml in volumes.items() if ml]
    whole = f"The imaged lung holds {findings.value(WHOLE_LUNG, 'volume_ml') or 0:.0f} ml"
    return f"{whole}: {_join(sides)}." if len(sides) > 1 else f"{whole}."


def describe_change(findings: Findings) -> str:
    """Say what changed since the last visit; nothing if there was none."""
    if not findings.changes:
        return ""
    row = findings.changes.get(WHOLE_LUNG.key) or next(iter(findings.changes.values()))
    visit = f"the visit of {row['previous_date']}" if row.get("previous_date") else "the last visit"
    if not row.get("comparable"):
        return f"This exam cannot be compared with {visit}. {row.get('notes') or ''}".strip()
    if clauses := [text for m in MEASURES.values() if (text := _describe_step(findings, m))]:
        said = f"Since {visit}, the whole lung's {_join(clauses)}.{_describe_lobe_steps(findings)}"
        return f"{said} {UNEVEN}" if UNEVEN in (row.get("notes") or "") else said
    if (ml := findings.change(WHOLE_LUNG, "volume_change_ml")) is None:
        return ""
    return (
        f"Since {visit}, the volume differs by {format_change(ml, None, 0)} ml, which also "
        "depends on the level of inspiration."
    )


def _describe_step(findings: Findings, measure: str) -> str:
    column = f"{measure}_change"
    change, spread = (findings.change(WHOLE_LUNG, column + end) for end in ("", "_scatter"))
    if change is None:
        return ""
    if spread is None:
        verdict = "has a change of unknown uncertainty"
    elif findings.has_changed(WHOLE_LUNG, measure):
        verdict = "has risen" if change > 0 else "has fallen"
    else:
        verdict = "shows no change beyond its uncertainty"
    return f"{measure.upper()} {verdict} ({format_change(change, spread)} points)"


def _describe_lobe_steps(findings: Findings) -> str:
    steps = [
        f"{part.abbreviation} {measure.upper()} {format_change(change, None)}"
        for measure in MEASURES.values()
        for part in findings.anatomy.structures
        if findings.anatomy.parts != "lung" and findings.has_changed(part, measure)
        if (change := findings.change(part, f"{measure}_change"))
    ]
    if len(steps) > 4:
        return " The table marks the lobes that changed in bold."
    return f" Changes by region beyond their uncertainty: {', '.join(steps)}." if steps else ""


def describe_yardsticks(findings: Findings) -> str:
    """Say what the numbers, and any changes, can be held against."""
    if findings.limits:
        text = (
            f"Normal limits are the 95% prediction limits of this site's {findings.controls} "
            "controls; * marks a value above its limit."
        )
    elif findings.is_partial and findings.controls:
        text = "No normal limits apply, as only part of the lung was measured."
    else:
        few = f" (too few controls: {findings.controls})" if findings.controls else ""
        text = f"There are no normal limits from this site{few}, so no value is called abnormal."
    compared = any(row.get("comparable") for row in findings.changes.values())
    return f"{text} {PUBLISHED_REPEATABILITY.in_words()}" if compared else text


def format_change(change: float, spread: float | None, decimals: int = 1) -> str:
    signed = f"{round(change, decimals) + 0:+.{decimals}f}".replace("-", "\N{EN DASH}")
    return signed if spread is None else f"{signed} ± {max(spread, 0.1):.1f}"


def _join(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last
