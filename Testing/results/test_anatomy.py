import json

import pytest

from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.anatomy.structures import LEFT_LUNG, LEFT_MIDDLE, LOBES, LUNGS
from lobemr.errors import InputError


def keys(structures):
    return " ".join(structure.key for structure in structures)


@pytest.mark.parametrize(
    ("situs", "absent", "left"),
    [
        ("", "", "LU LL RU RM RL"),
        (" Situs Inversus", "none", "LU LM LL RU RL"),
        ("auto", "rm", "LU LL RU RL"),
        (None, "LM", "LU LL RU RL"),
        ("usual", "RM RL", "LU LL RU"),
        ("usual", "right middle lobe; RLL", "LU LL RU"),
        ("inversus", "Right", "LU LM LL"),
        ("", "left lung, RU", "RM RL"),
    ],
)
def test_what_is_declared_leaves_these_lobes(situs, absent, left):
    anatomy = Declared.parse(situs, absent).apply_to(Anatomy())
    assert keys(anatomy.structures) == left
    assert len(anatomy.expected) == 5
    assert Anatomy.from_record(json.loads(json.dumps(anatomy.to_record()))) == anatomy


@pytest.mark.parametrize(
    ("situs", "absent", "cause"),
    [
        ("mirror", "", "solitus or inversus"),
        ("", "lingula", "not a lobe or a lung"),
        ("", "lung", "not a lobe or a lung"),
        ("inversus", "RM", "RML cannot be absent"),
        ("", "RM,LM", "LML cannot be absent"),
        ("", "LU,LL,right", "Both lungs"),
    ],
)
def test_an_impossible_declaration_is_refused(situs, absent, cause):
    with pytest.raises(InputError, match=cause):
        Declared.parse(situs, absent)


def test_a_middle_lobe_that_is_named_tells_the_situs():
    assert [Declared.parse("auto", key).situs for key in ("RM", "LM", "RU")] == [
        *("usual", "inversus", None)
    ]


def test_a_lung_without_lobes_is_an_absent_lung():
    anatomy = Anatomy(absent=frozenset({"LU", "LL"}))
    assert anatomy == Anatomy.of(LOBES[2:]) == Anatomy(absent=frozenset({"left"}))
    assert (keys(anatomy.lungs), anatomy.lobes_of(LEFT_LUNG)) == ("right", ())
    assert anatomy.describe() == "The left lung is absent."


def test_the_left_middle_lobe_lies_in_the_left_lung(phantom):
    labels = phantom.lobes.with_voxels(phantom.lobes.voxels * 0 + LEFT_MIDDLE.label)
    assert (Anatomy("inversus").sides(labels).voxels == LEFT_LUNG.label).all()


def test_a_record_without_anatomy_has_five_lobes_or_two_lungs():
    assert Anatomy.from_record({"volumes": [{}] * 5}).structures == LOBES
    assert Anatomy.from_record({"volumes": [{}] * 2}).structures == LUNGS


def test_the_abbreviations_on_screens_are_accepted_as_input():
    lobes = Anatomy().structures
    assert [lobe.abbreviation for lobe in lobes] == ["LUL", "LLL", "RUL", "RML", "RLL"]
    for lobe in lobes:
        assert Declared.parse("solitus", lobe.abbreviation) == Declared.parse("usual", lobe.key)
