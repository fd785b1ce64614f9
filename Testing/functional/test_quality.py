from lobemr.functional.slice_grading import with_advice
from lobemr.functional.slice_quality import NO_LUNG, SliceQuality, grade_exam

HELD = {"no_ventilation": "no breathing: the breath was held"}
RUINED = dict.fromkeys(("no_ventilation", "no_perfusion"), "registration failed")
EMPTY = dict.fromkeys(RUINED, NO_LUNG)


def exam_of(*slices):
    return [with_advice(SliceQuality(**each), n) for n, each in enumerate(slices, 1)]


def test_a_record_stored_without_a_grade_gets_one_from_its_reasons():
    stored = [SliceQuality(n, **each) for n, each in enumerate(({}, HELD, RUINED, EMPTY), 1)]
    assert [each.quality for each in stored] == ["good", "limited", "failed", ""]
    assert "No ventilation in slice 2: no breathing" in grade_exam(stored).notes


def test_an_exam_names_the_slices_to_repeat():
    assert grade_exam(exam_of(EMPTY, {}, {})) == ("good", "", ())
    quality, notes, (flag,) = grade_exam(exam_of({}, RUINED, {}, RUINED, {}, {}, {}))
    assert (quality, flag.code) == ("limited", "function-limited")
    assert "No maps in slices 2, 4: registration failed" in notes
    assert "Repeat slices 2, 4" in flag.message


def test_slices_count_by_the_lung_that_they_hold():
    small, large = {"lung_cm2": 4}, {"lung_cm2": 300}
    assert grade_exam(exam_of(RUINED | small, large, RUINED | small)).quality == "good"
    assert grade_exam(exam_of(small, RUINED | large, small)).flags[0].code == "function-failed"
    assert grade_exam(exam_of(EMPTY)).quality == "failed"
