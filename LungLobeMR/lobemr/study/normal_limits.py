"""The limits of normal, from the site's own healthy controls."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import stdtrit

from lobemr.analysis.exam_numbers import Numbers
from lobemr.datasets.cases import Case
from lobemr.errors import InputError

FEWEST_CONTROLS = 5
# A trial's "control" arm has the disease too, so it counts only when it is named.
_HEALTHY = re.compile(r"healthy([ _-]?(control|volunteer)s?)?")


def is_control(case: Case, named: str) -> bool:
    group = case.columns.get("group", "").strip().casefold()
    return group == named.strip().casefold() if named else bool(_HEALTHY.fullmatch(group))


def check_controls(cases: Sequence[Case], named: str, say: Callable[[str], None]) -> None:
    if any(is_control(case, named) for case in cases):
        return
    if named:
        raise InputError(f"No row of the list has '{named}' as its group. Check --controls.")
    for group in ("control", "controls"):
        if any(is_control(case, group) for case in cases):
            say(f"If the group '{group}' is healthy, add --controls {group} for limits of normal.")


def find_limits(
    exam: Numbers, controls: Sequence[Numbers]
) -> tuple[dict[str, dict[str, float]], int]:
    """Return each region's upper limits, and how many controls were measured like the exam.

    The limit is that below which one more control falls with a probability of 95%.
    """
    alike = [each.by_lobe for each in controls if each.method == exam.method]
    limits: dict[str, dict[str, float]] = {}
    for region in exam.by_lobe if exam.has_maps else ():
        for key in ("vdp_percent", "qdp_percent"):
            values = [rows.get(region, {}).get(key) for rows in alike]
            known = np.array([value for value in values if value is not None])
            if (count := len(known)) >= FEWEST_CONTROLS:
                spread = stdtrit(count - 1, 0.95) * known.std(ddof=1) * np.sqrt(1 + 1 / count)
                # Controls that all have 0 must not make a trace of defect abnormal.
                noise = [rows.get(region, {}).get(f"{key[:3]}_scatter") or 0 for rows in alike]
                limit = float(min(known.mean() + max(spread, np.mean(noise)), 100))
                limits.setdefault(region, {})[key] = round(limit, 1)
    return limits, len(alike)
