"""One bad cell, two spellings of yes and no, and what else a classifier's table leaves open."""

import itertools

import numpy as np
import pytest

from detval import InputError, evaluate_classification
from detval.classification import classify_file

SPELLINGS = [("0", "1"), ("0.0", "1.0"), ("False", "True"), ("FALSE", "TRUE"), ("no", "yes"), ("N", "Y")]
TRUTH, SAID, SCORES = [1, 0, 1, 1, 0], [1, 0, 0, 1, 0], [0.9, 0.2, 0.4, 0.8, 0.45]


@pytest.fixture
def classify(tmp_path):
    def classify(rows, **options):
        rows = [row.split(",") for row in rows.split()] if isinstance(rows, str) else rows
        (tmp_path / "table.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return classify_file(tmp_path / "table.csv", **options)

    return classify


@pytest.mark.parametrize(("truth", "said"), list(itertools.permutations(SPELLINGS, 2)))
def test_yes_and_no_in_two_spellings(classify, truth, said):
    expected = evaluate_classification(TRUTH, SAID, SCORES).metrics
    labels, predictions = [truth[i] for i in TRUTH], [said[i] for i in SAID]
    assert classify([["label", "pred", "score"], *zip(labels, predictions, SCORES, strict=True)]).metrics == expected
    rows = [[label, round(1 - score, 2), score] for label, score in zip(labels, SCORES, strict=True)]
    assert classify([["label", *(f"p_{name}" for name in said)], *rows]).metrics["accuracy"] == 0.8
    assert evaluate_classification(labels, SAID, SCORES).metrics == expected
    assert evaluate_classification(labels, SAID, SCORES, positive=True).metrics == expected


def test_spellings_that_are_mixed_or_lack_a_class(classify):
    assert classify("label,pred True,1 1,1 False,0 0,true").metrics["accuracy"] == 0.75
    assert classify("label,pred,score True,1,.9 True,0,.2").metrics["recall"] == 0.5
    assert classify("label,pred,score True,1,.9 True,1,.7").metrics["recall"] == 1
    assert classify("label,pred -1,False 1,True -1,True").classes == [-1, 1]
    assert classify("label,pred -1,-1 0,0 1,-1").classes == [-1, 0, 1]
    assert classify("label,pred y,y 1,1 x,y").classes == [1, "x", "y"]


def test_names_against_numbers_are_refused(classify):
    with pytest.raises(InputError, match="names on both sides or numbers on both"):
        classify("label,pred cat,0 dog,1")


def _tables():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([1] * 3, 12).round(4)
    index = np.arange(12) % 3
    names, two = np.array(["cat", "dog", "bird"])[index], np.array(["cat", "dog"])[index % 2]
    flags = {f"true_{name}": (index + i) % 2 for i, name in enumerate("abc")}

    def scores(*headings):
        return dict(zip(headings, shares.T, strict=True))

    return {
        "one score": {"label": index % 2, "score": shares[:, 0]},
        "scores as predictions": {"y_true": index % 2, "y_pred": shares[:, 0]},
        "by name": {"label": names, **scores("cat", "dog", "bird")},
        "an absent class": {"label": two, "pred": two, **scores("cat", "dog", "bird")},
        "an absent class with an affix": {"label": two, **scores("p_cat", "p_dog", "p_bird")},
        "by position": {"label": index, "pred": index, **scores("p_cat", "p_dog", "p_bird")},
        "numbered": {"label": index % 2, **scores("p0", "p1", "p2")},
        "flags": flags | scores("p_a", "p_b", "p_c"),
        "numbers": {"label": index, "pred": index},
    }


@pytest.mark.parametrize("name", _tables())
@pytest.mark.parametrize("text", ["", "N/A", "#DIV/0!", "nan", "0.5x", "95.5"])
def test_one_bad_cell_is_named(classify, name, text):
    columns = _tables()[name]
    rows = [list(columns), *map(list, zip(*columns.values(), strict=True))]
    assert not any("line" in warning for warning in classify(rows).warnings)
    for position, heading in enumerate(columns):
        spoiled = [row.copy() for row in rows]
        spoiled[4][position] = text
        try:
            said = " ".join(classify(spoiled).warnings)
        except InputError as error:
            said = str(error)
        assert f"line 5: {heading}: found" in said


def test_bad_cells_that_do_not_matter(classify):
    result = classify("label,cat,dog,loss cat,.9,.1,N/A dog,.2,.8,.25 dog,.3,.7,.5")
    assert result.metrics["accuracy"] == 1
    assert result.sources["table"]["not_read"] == ["the column 'loss'"]
    assert classify("label,pred N/A,N/A yes,N/A").metrics["accuracy"] == 0.5
    assert classify("label,pred None,mild mild,mild").classes == ["None", "mild"]


def test_a_row_that_does_not_add_up(classify):
    result = classify("label,p_a,p_b 0,.9,.1 1,.2,.8 1,.3,.07 0,.6,.4")
    assert "line 4: the scores add up to 0.37" in result.warnings[0]


def test_probabilities_come_before_logits_and_equals_are_refused(classify):
    result = classify("label,logit_a,logit_b,probability_a,probability_b a,2,-1,.9,.1 b,-2,3,.2,.8")
    assert result.sources["table"]["scores"] == "from 'probability_a', 'probability_b'"
    both = "label,p_a,p_b,score_a,score_b a,.9,.1,.4,.6 b,.2,.8,.3,.7"
    with pytest.raises(InputError, match=r"2 readings of its scores.*score_columns"):
        classify(both)
    assert classify(both, score_columns=["score_a", "score_b"]).metrics["accuracy"] == 0.5
    with pytest.raises(InputError, match="2 readings of its labels"):
        classify("true_a,true_b,label_a,label_b,pred_a,pred_b 1,0,0,0,1,0")


def test_two_separators_are_refused(classify):
    rows = "label,pred a|b,a a;b,b"
    with pytest.raises(InputError, match=r"line 2.*line 3.*label_separator"):
        classify(rows)
    assert classify(rows, label_separator="|").classes == ["a", "a;b", "b"]


def test_flags(classify):
    rows = "y_true_a,y_true_b,y_pred_a,y_pred_b True,False,1,0 True,True,0,1"
    assert classify(rows).metrics["accuracy"] == 0.5
    with pytest.raises(InputError, match=r"prediction_column: .* a column of flags"):
        classify(rows, prediction_column="y_pred_a")
