import pytest

from lobemr.anatomy.anatomy import Anatomy
from lobemr.reports.sentences import (
    Findings,
    describe_change,
    describe_defects,
    describe_yardsticks,
)

VDP = {"LU": 4.0, "LL": 40.2, "RU": 61.8, "RM": None, "RL": 8.0, "lung": 24.4}
ROWS = {key: {"vdp_percent": value} for key, value in VDP.items()}


def with_limits(**limits):
    return Findings(Anatomy(), ROWS, {}, {k: {"vdp_percent": v} for k, v in limits.items()}, 12)


def changed(comparable=True, **steps):
    rows = {
        key: {"previous_date": "2026-03-01", "comparable": comparable, "notes": "The rule differs."}
        | {"vdp_change": step, "vdp_change_scatter": 3.0, "vdp_change_real": abs(step) > 3}
        for key, step in steps.items()
    }
    return Findings(Anatomy(), ROWS, rows)


def test_without_limits_the_worst_lobes_are_named_and_nothing_is_called_abnormal():
    findings = Findings(Anatomy(), ROWS)
    assert describe_defects(findings, "ventilation") == (
        "Ventilation defects take up 24% of the measured lung, with the highest share in the "
        "right upper lobe (62%) and the left lower lobe (40%)."
    )
    assert describe_defects(findings, "perfusion") == "Perfusion defects could not be measured."
    assert describe_yardsticks(findings).startswith("There are no normal limits")


def test_no_lobe_is_singled_out_by_less_than_its_uncertainty():
    rows = {key: row | {"vdp_scatter": 40} for key, row in ROWS.items()}
    assert "lobe" not in describe_defects(Findings(Anatomy(), rows), "ventilation")


def test_each_lobe_is_held_against_its_own_limit():
    findings = with_limits(LU=3, LL=45, RU=70, RM=1, RL=8, lung=30)
    assert describe_defects(findings, "ventilation").endswith(
        "within this site's normal limit. The limit is exceeded in the left upper lobe (4%)."
    )
    assert "this site's 12 controls" in describe_yardsticks(findings)


def test_a_lobe_without_a_number_is_not_said_to_be_above_its_limit():
    said = describe_defects(with_limits(**dict.fromkeys(VDP, 1)), "ventilation")
    assert "above this site's" in said
    assert "Every lobe" not in said
    assert "middle" not in said


@pytest.mark.parametrize(
    ("step", "words"),
    [(3.1, "has risen (+3.1 ± 3.0"), (-7, "has fallen (–7.0 ± 3.0"), (-2.9, "shows no change")],
)
def test_a_change_is_called_one_only_beyond_its_uncertainty(step, words):
    findings = changed(lung=step, RU=2.0, LL=-9.0)
    said = describe_change(findings)
    assert f"2026-03-01, the whole lung's VDP {words}" in said
    assert "LLL VDP –9.0" in said
    assert "RUL" not in said
    assert "3.4" in describe_yardsticks(findings)


def test_visits_that_cannot_be_compared_get_the_reason_and_no_number():
    assert describe_change(changed(comparable=False, lung=20.0)) == (
        "This exam cannot be compared with the visit of 2026-03-01. The rule differs."
    )


def test_a_change_says_when_it_may_come_from_a_correction():
    findings = changed(lung=9.0)
    assert "corrected" not in describe_change(findings)
    findings.changes["lung"]["notes"] = "Only one visit's lobes were corrected."
    assert describe_change(findings).endswith(" Only one visit's lobes were corrected.")
