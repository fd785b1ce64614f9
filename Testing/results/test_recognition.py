import pytest

from lobemr.anatomy.recognition import recognise_structure
from lobemr.anatomy.structures import (
    LEFT_LUNG,
    LEFT_UPPER,
    LUNG_OF,
    LUNGS,
    RIGHT_UPPER,
    WHOLE_LUNG,
)
from lobemr.errors import InputError

TISSUE = "List~SCT^85756007^Tissue~SCT^85756007^Tissue~^^~Anatomic codes~^^~^^"


@pytest.mark.parametrize("structure", [*LUNG_OF, *LUNGS], ids=lambda structure: structure.key)
def test_our_own_names_keys_and_terminology_each_suffice(structure):
    assert recognise_structure(structure.name, TISSUE) is structure
    assert recognise_structure(structure.key, None) is structure
    assert recognise_structure("Segment_3", structure.terminology) is structure


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("lung_upper_lobe_left", "LU"),
        ("lung_middle_lobe_right", "RM"),
        ("inferior lobe of right lung", "RL"),
        ("Upper lobe of lung, Right", "RU"),
        ("LeftLowerLobe", "LL"),
        ("LLL", "LL"),
        ("rul_1", "RU"),
        ("Middle lobe", "RM"),
        ("lung_left", "left"),
        ("R lung", "right"),
    ],
)
def test_common_spellings_are_recognised(name, key):
    assert recognise_structure(name, None).key == key


@pytest.mark.parametrize(
    "name",
    [
        "",
        "L1",
        "Segment_1",
        "upper lobe",
        "left lobe",
        "lung_vessels",
        "RUL tumour",
    ],
)
def test_other_things_are_not_taken_for_lung(name):
    assert recognise_structure(name, TISSUE) is None
    assert recognise_structure(name, TISSUE) is None


@pytest.mark.parametrize(
    ("name", "terminology"),
    [("Lungs", None), ("whole_lung", TISSUE), ("Lunge", WHOLE_LUNG.terminology)],
)
def test_a_whole_lung_segment_is_recognised(name, terminology):
    assert recognise_structure(name, terminology) is WHOLE_LUNG


def test_a_lobe_cut_from_a_lung_is_known_by_its_name():
    assert recognise_structure("LUL", LEFT_LUNG.terminology) is LEFT_UPPER


def test_a_name_that_contradicts_the_terminology_is_refused():
    with pytest.raises(InputError, match=r"'Left upper lobe'.*right upper lobe"):
        recognise_structure(LEFT_UPPER.name, RIGHT_UPPER.terminology)
