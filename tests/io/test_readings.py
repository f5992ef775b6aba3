"""The one rule for what a source leaves open."""

import pytest

from detval import InputError
from detval.io.readings import Basis, Choices, Reading
from detval.runtime.interface import Interface, advice, using

CORNERS, SIZES = (Reading(name, name, {"box_format": name}) for name in ("xyxy", "xywh"))


def on(reading, basis):
    return Reading(reading.name, reading.value, reading.options, basis)


def test_the_user_wins_over_the_file_and_the_file_over_a_convention():
    readings = [on(CORNERS, Basis.DEFAULT), on(SIZES, Basis.STATED)]
    assert Choices("a").settle("box_format", readings) == "xywh"
    choices = Choices("a", {"box_format": "xyxy"})
    assert choices.settle("box_format", readings) == "xyxy"
    assert (choices.applied, choices.others) == ({"box_format"}, [])


def test_an_option_that_no_reading_has_is_refused():
    with pytest.raises(
        InputError, match="box_format: found 'yxyx', but the box format of a can only be 'xyxy', 'xywh'"
    ):
        Choices("a", {"box_format": "yxyx"}).settle("box_format", [CORNERS, SIZES])


@pytest.mark.parametrize("readings", [[CORNERS, SIZES], [SIZES, CORNERS]])
@pytest.mark.parametrize("basis", Basis)
def test_none_wins_for_being_first(readings, basis):
    with pytest.raises(InputError, match="2 readings of its box format"):
        Choices("a").settle("box_format", [on(reading, basis) for reading in readings])


def test_readings_that_give_the_same_data_are_one():
    assert Choices("a").settle("box_format", [CORNERS, SIZES], same=lambda first, second: True) == "xyxy"


def test_a_default_keeps_the_others_and_a_statement_does_not():
    choices = Choices("a.csv")
    choices.settle("box_format", [CORNERS, on(SIZES, Basis.DEFAULT)])
    assert ([other.options for other in choices.others], str(choices)) == ([{"box_format": "xyxy"}], "a.csv (xywh)")
    choices.settle("box_format", [CORNERS, on(SIZES, Basis.STATED)])
    assert choices.others == []


@pytest.mark.parametrize(
    ("interface", "ending"),
    [
        (Interface(True, {"box_format"}), "xywh. Choose with --box-format xyxy or --box-format xywh"),
        (Interface(False, {"box_format"}), 'xywh. Choose with box_format="xyxy" or box_format="xywh"'),
        (Interface(True, ()), "xyxy; xywh"),
    ],
)
def test_a_refusal_is_in_the_words_of_the_interface(interface, ending):
    with using(interface), pytest.raises(InputError) as refusal:
        Choices("a").settle("box_format", [CORNERS, SIZES])
    assert str(refusal.value).endswith(ending)


def test_advice_leaves_out_what_the_interface_does_not_take():
    remedies = "give {images}", "use {class_offset=-1}", "use {class_agnostic=True}"
    with using(Interface(True, {"class_offset", "class_agnostic"})):
        assert advice(*remedies) == "; use --class-offset=-1, or use --class-agnostic"
    with using(Interface(False, {"class_offset"})):
        assert advice(*remedies) == "; use class_offset=-1"
