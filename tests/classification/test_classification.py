import json
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import detval
from detval import InputError, average_precision, evaluate_classification
from tests.conftest import SAMPLE

LABELS, SCORES = [1, 0, 1, 1, 0], [0.96, 0.94, 0.92, 0.90, 0.88]
WORKED = [("none", 29 / 36), ("all-point", 5 / 6), ("11-point", 37 / 44)]


def close(expected):
    return pytest.approx(expected, rel=0, abs=1e-12, nan_ok=True)


def as_boxes(labels, scores):
    """One image a sample, with an object where the label is 1."""
    box = {"category_id": 1, "bbox": [0, 0, 10, 10]}
    truth = {
        "images": [{"id": i} for i in range(len(labels))],
        "categories": [{"id": 1, "name": "thing"}],
        "annotations": [box | {"image_id": i} for i, label in enumerate(labels) if label],
    }
    return truth, [box | {"image_id": i, "score": score} for i, score in enumerate(scores)]


@pytest.mark.parametrize(("interpolation", "expected"), WORKED)
def test_worked_example_as_labels_and_as_boxes(interpolation, expected):
    assert average_precision(LABELS, SCORES, interpolation) == close(expected)
    assert evaluate_classification(LABELS, scores=SCORES, interpolation=interpolation).metrics["mAP"] == close(expected)
    for protocol in ("coco", "voc12"):
        result = detval.evaluate(*as_boxes(LABELS, SCORES), protocol, interpolation=interpolation)
        assert result.metrics[result.headline] == close(expected)


@pytest.mark.parametrize("interpolation", ["none", "all-point", "11-point", "101-point"])
def test_without_ties_a_classifier_is_a_detector(interpolation):
    rng = np.random.default_rng(0)
    labels, scores = (rng.random(300) < 0.3).tolist(), rng.normal(size=300).tolist()
    result = detval.evaluate(*as_boxes(labels, scores), "voc12", interpolation=interpolation)
    assert average_precision(labels, scores, interpolation) == close(result.metrics["mAP"])


def test_cats_and_dogs():
    result = evaluate_classification(["cat"] * 8 + ["dog"] * 4, ["cat"] * 5 + ["dog"] * 3 + ["cat"] * 2 + ["dog"] * 2)
    assert (result.per_class["cat"]["precision"], result.per_class["cat"]["recall"]) == (5 / 7, 5 / 8)
    assert result.confusion_matrix().counts.tolist() == [[5, 3], [2, 2]]


def test_roc_point():
    scores = [0.9] * 6 + [0.1] * 4 + [0.9] * 3 + [0.1] * 7
    fpr, tpr, _ = evaluate_classification([1] * 10 + [0] * 10, scores=scores).roc_curve()
    assert list(zip(fpr, tpr, strict=True)) == [(0, 0), (0.3, 0.6), (1, 1)]


def test_accuracy_stands_beside_its_baseline():
    result = evaluate_classification([0] * 9 + [1], [0] * 10)
    assert [result.metrics[key] for key in ("accuracy", "majority_baseline", "balanced_accuracy")] == [0.9, 0.9, 0.5]
    assert np.isnan(result.per_class[1]["precision"])
    assert "never predicted" in result.warnings[0]


def assert_rates_equal(result, labels, predictions, beta, classes=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, b in (("f1", 1), ("f_beta", beta)):
            for average in ("macro", "micro", "weighted", None):
                precision, recall, f, _ = sk.precision_recall_fscore_support(
                    labels, predictions, beta=b, average=average, zero_division=np.nan, labels=classes
                )
                for key, expected in (("precision", precision), ("recall", recall), (name, f)):
                    found = result.metrics[f"{key}_{average}"] if average else result.class_table()[key]
                    assert found == close(expected)
        assert result.metrics["accuracy"] == close(sk.accuracy_score(labels, predictions))


@pytest.mark.parametrize("seed", range(4))
def test_binary_equals_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, 500)
    scores = (0.3 * labels + 0.7 * rng.random(500)).round(seed + 1)
    assert len(set(scores)) < len(scores)
    result = evaluate_classification(labels, scores=scores, beta=2)
    assert_rates_equal(result, labels, (scores >= 0.5).astype(int), 2)
    assert result.metrics["roc_auc"] == close(sk.roc_auc_score(labels, scores))
    assert result.metrics["mAP"] == close(sk.average_precision_score(labels, scores))
    for found, expected in zip(result.roc_curve(), sk.roc_curve(labels, scores, drop_intermediate=False), strict=True):
        assert found == close(expected)
    precision, recall, thresholds = sk.precision_recall_curve(labels, scores)
    curve = result.curve()
    assert np.array([curve.precision, curve.recall, curve.scores]) == close(
        np.array([precision[-2::-1], recall[-2::-1], thresholds[::-1]])
    )


@pytest.mark.parametrize("seed", range(4))
def test_multi_class_equals_scikit_learn_with_absent_classes(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 5, 400)
    scores = (rng.random((400, 7)) + 0.4 * np.eye(7)[labels]).round(1).astype(np.float32)
    scores[:, 4] -= 5  # Class 4 is never predicted; 5 and 6 have no samples.
    result = evaluate_classification(labels, scores=scores, beta=0.5, top_k=[1, 3], threads=1 + seed % 2)
    predictions = scores.argmax(axis=1)
    assert_rates_equal(result, labels, predictions, 0.5, classes=range(7))
    with pytest.warns(UserWarning, match="not in y_true"):
        assert result.metrics["balanced_accuracy"] == close(sk.balanced_accuracy_score(labels, predictions))
    for k in (1, 3):
        assert result.metrics[f"top_{k}_accuracy"] == close(
            sk.top_k_accuracy_score(labels, scores, k=k, labels=range(7))
        )
    flags, widened = np.eye(5)[labels], scores[:, :5].astype(float)  # scikit-learn may sum in the scores' type.
    for key, score in (("roc_auc", sk.roc_auc_score), ("mAP", sk.average_precision_score)):
        assert result.metrics[key] == close(score(flags, widened))
        assert result.metrics[f"{key}_weighted"] == close(score(flags, widened, average="weighted"))
    assert np.isnan([result.per_class[6][key] for key in ("AP", "roc_auc", "recall")]).all()
    assert len(result.warnings) == 3
    matrix = result.confusion_matrix()
    assert np.array_equal(matrix, sk.confusion_matrix(labels, predictions, labels=range(7)))
    expected = sk.confusion_matrix(labels, predictions, labels=range(7), normalize="true")
    assert matrix.normalised()[:5] == close(expected[:5])
    assert np.isnan(matrix.normalised()[5:]).all()


def test_multi_label_equals_scikit_learn_as_flags_and_as_sets():
    rng = np.random.default_rng(1)
    labels = rng.random((300, 4)) < [0.5, 0.2, 0.1, 0.7]
    scores = (0.3 * labels + 0.7 * rng.random((300, 4))).round(2)
    result = evaluate_classification(labels, scores=scores, beta=3)
    assert_rates_equal(result, labels, scores >= 0.5, 3)
    assert result.metrics["hamming_loss"] == close(sk.hamming_loss(labels, scores >= 0.5))
    assert result.metrics["mAP"] == close(sk.average_precision_score(labels, scores))
    assert result.metrics["roc_auc"] == close(sk.roc_auc_score(labels, scores))
    sets = [set(np.array(list("abcd"))[row].tolist()) for row in labels]
    assert evaluate_classification(sets, scores=scores, beta=3).metrics == result.metrics


def test_beta_runs_from_precision_to_recall():
    for beta, key in ((0, "precision"), (np.inf, "recall")):
        row = evaluate_classification([1, 1, 1, 0], [1, 0, 0, 0], beta=beta).per_class[1]
        assert row["f_beta"] == row[key]


def test_spellings_of_the_same_labels_agree():
    labels, scores = np.array([0, 1, 2, 1, 0, 2]), np.random.default_rng(0).random((6, 3))
    names = np.array(["ant", "bee", "cat"])
    expected = evaluate_classification(labels, scores=scores).metrics
    frame = pd.DataFrame(scores, columns=names)[["cat", "ant", "bee"]]
    for spelled, table in (
        (labels * 1.0, scores.tolist()),
        (labels + 1, scores),
        (names[labels], scores),
        (pd.Series(names[labels]), frame),
    ):
        assert evaluate_classification(spelled, scores=table).metrics == close(expected)
    assert evaluate_classification(["1", "0"], [1, 0]).metrics["accuracy"] == 1
    assert average_precision(["no", "yes"], [0.1, 0.9]) == average_precision(["a", "b"], [0.9, 0.1], positive="a") == 1


def test_logits_are_cut_at_zero():
    result = evaluate_classification([1, 1, 0], scores=[0.2, 3.0, -np.inf])
    assert result.metrics["accuracy"] == 1
    assert "logits" in result.warnings[0]


def test_one_class_alone():
    assert average_precision([1, 1], [0.2, 0.3]) == 1
    with pytest.warns(RuntimeWarning, match="undefined"):
        assert np.isnan(average_precision([0, 0], [0.2, 0.3]))
    result = evaluate_classification([1, 1], scores=[0.2, 0.9])
    assert np.isnan(result.metrics["roc_auc"])
    assert any("roc_auc" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 0], None, [0.5, np.nan]), "index 1: score: found NaN"),
        (([1, 0], [1]), "length of 1, expected 2"),
        (([1, 0], None, [0.5]), "length of 1, expected 2"),
        (([], []), "labels: found"),
        (([1, 0],), "neither predictions nor scores"),
        (([1, None], [1, 0]), "index 1"),
        (([1, 0], [0.7, 0.2]), "predictions: index 0"),
        ((["a", "b"], None, [0.5, 0.1]), "positive"),
        (([0, 1, 2], None, [0.5, 0.1, 0.2]), "a column for each"),
        ((["a", "b"], None, np.ones((2, 3))), "3 columns for 2 classes"),
        ((np.array([[0, 2], [1, 0]]), None, np.ones((2, 2))), "0 or 1"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate_classification(*arguments)


@pytest.fixture
def classify(run, tmp_path):
    def classify(text, *options):
        (tmp_path / "table.csv").write_bytes(text.encode())
        done = run("classify", tmp_path / "table.csv", "--json", "-", *options)
        return json.loads(done.stdout) if done.exit_code == 0 else done.stderr

    return classify


@pytest.mark.parametrize(
    "text",
    [
        "label,score\n1,0.96\n0,0.94\n1,0.92\n1,0.9\n0,0.88\n",
        "\ufeffRun 3\r\n\r\nY_True;Prob;\r\n1,0;0,96;\r\n0,0;0,94;\r\n;;\r\n1,0;0,92;\r\n1,0;0,9;\r\n0,0;0,88;\r\n",
        "id\ttarget\tprob\n7\tTRUE\t.96\n8\tFALSE\t.94\n9\tTRUE\t.92\n10\tTRUE\t.90\n11\tFALSE\t.88",
        "label,p_spam\nspam,0.96\nham,0.94\nspam,0.92\nspam,0.9\nham,0.88\n",
    ],
)
def test_tables_as_people_save_them(classify, text):
    assert classify(text)["metrics"]["mAP"] == close(29 / 36)


def test_a_column_for_each_class(classify):
    frame = pd.read_csv(SAMPLE / "classifier.csv")
    expected = evaluate_classification(frame["label"], scores=frame.drop(columns="label")).metrics
    assert classify(frame.to_csv())["metrics"] == close(expected)
    assert classify(frame.add_prefix("Score ").rename(columns={"Score label": "Actual"}).to_csv())["metrics"] == close(
        expected
    )
    logits = np.log(frame.drop(columns="label") + 1e-4).assign(label=frame["label"], fold=1)
    assert classify(logits.to_csv())["metrics"] == close(expected)


def test_multi_label_tables(classify):
    as_sets = classify("labels,prediction\ncat|dog,cat\ndog,dog\n,cat\n")
    as_flags = classify("true_cat,true_dog,pred_dog,pred_cat\n1,1,0,1\n0,1,1,0\n0,0,0,1\n")
    assert as_sets["metrics"] == as_flags["metrics"]
    assert (as_sets["per_class"]["cat"]["precision"], as_sets["per_class"]["dog"]["recall"]) == (0.5, 0.5)


def test_a_confidence_column_is_not_a_positive_score(classify):
    result = classify("label,prediction,confidence\n1,1,0.9\n0,0,0.95\n0,0,0.6\n1,1,0.7\n")
    assert result["metrics"]["accuracy"] == 1
    assert "roc_auc" not in result["metrics"]
    assert "predicted class" in result["warnings"][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,score\n1,0.5\n0,\n", "line 3: score"),
        ("label,prediction\n1,1\n,0\n", "line 3: label"),
        ("label,score\n", "no row"),
        ("a,b\n1,2\n", "true labels"),
        ("label,other\n1,2\n", "'other'"),
        ("a,b\n1,2\n", "--label-column"),
        ("label,p_value\n1,.01\n0,.5\n", "--score-columns"),
        ("label,cat,dog,bird\ncat,2.1,-1,3.3\ndog,-1.2,1.5,.2\n", "--score-columns"),
        ("y_true,y_pred\n0,.2\n1,.9\n2,2.2\n", "one score a sample for 3 classes"),
    ],
)
def test_bad_tables_are_refused(classify, text, message):
    assert message in classify(text)


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("label,score,p_value 1,.9,.01 0,.1,.5 1,.8,.02", "0 1"),
        ("label,score,score_raw 1,.9,-3 0,.1,5", "0 1"),
        ("label,prediction,probability,prob_threshold 1,1,.9,.5 0,0,.1,.5", "0 1"),
        ("label,score,conf_low,conf_high 1,.9,.85,.95 0,.1,.05,.15", "0 1"),
        ("label,cat,dog,p_value cat,.9,.1,.5 dog,.2,.8,.9", "cat dog"),
        ("label,p_cat,p_dog,p_value cat,.6,.4,.7 dog,.2,.8,.9", "cat dog"),
        ("label,p_cat,p_dog 0,.9,.1 1,.2,.8", "cat dog"),
        ("label,prob_pos,prob_neg 1,.9,.1 0,.2,.8", "neg pos"),
        ("y_true,y_pred 1,.9 0,.2 1,.7", "0 1"),
        ("y_true;y_pred yes;0,9 no;0,2", "no yes"),
        ("label,-1,0,1 -1,.8,.1,.1 0,.1,.8,.1 1,.1,.1,.8", "-1 0 1"),
        ("label,score_-1,score_0,score_1 -1,.8,.1,.1 0,.1,.8,.1 1,.1,.1,.8", "-1 0 1"),
        ("label,p(-1),p(1) -1,.8,.2 1,.1,.9", "-1 1"),
        ("label,score-0,score-1 0,.8,.2 1,.1,.9", "0 1"),
        ("label,cat,dog,loss cat,2.1,-1,3.3 dog,-1.2,1.5,.2 cat,1.5,.3,2.5", "cat dog"),
        ("label,a,b,c,speed a,.34,.33,.32,12.5 b,.1,.8,.1,9.1 c,.1,.1,.81,.9", "a b c"),
        ("label,a,b,c,latency_ms a,.7,.1,.2,12.5 b,.1,.8,.1,9.1", "a b c"),
        ("label,logit0,logit1,logit2 0,2.5,1,-1 1,0,3.5,1", "0 1 2"),
        ("y_test,y_pred_proba 1,.9 0,.2", "0 1"),
        ("y_test,y_pred,y_proba 1,1,.9 0,0,.2", "0 1"),
        ("label,prob_positive 1,.9 0,.2", "0 1"),
        ("label,dog_prob,cat_prob cat,.1,.9 dog,.8,.2", "dog cat"),
        ("label,cat_score,dog_score cat,3,1 dog,-1,2", "cat dog"),
        ("label,y_pred_proba_1,y_pred_proba_0 0,.1,.9 1,.8,.2", "1 0"),
        ("true_a,true_b,true_c,p_a,p_b,p_c 1,0,0,.4,.3,.3 0,1,0,.3,.4,.3", "a b c"),
    ],
)
def test_the_columns_of_scores_are_found(classify, text, classes):
    result = classify(text.replace(" ", "\n"))
    assert (result["metrics"]["accuracy"], result["metrics"]["mAP"]) == (1, 1)
    assert list(result["per_class"]) == classes.split()


def test_given_columns_of_scores(classify):
    text = "label,cat,dog,bird\ncat,2.1,-1,3.3\ndog,-1.2,1.5,.2\n"
    assert classify(text, "--score-columns=cat,dog")["metrics"]["accuracy"] == 1
    assert classify(text, "--score-columns=cat,dog,bird")["metrics"]["accuracy"] == 0.5
    assert classify("label,p_-1,p_1\n-1,.8,.2\n1,.1,.9\n", "--score-columns=p_1,p_-1")["metrics"]["accuracy"] == 1


def test_fractions_that_the_truth_uses_are_classes(classify):
    assert classify("label,prediction\n1.5,1.5\n2,2\n2,2.5\n2,1.5\n")["metrics"]["accuracy"] == 0.5


def test_only_the_predictions_hold_several_labels(classify):
    result = classify("label,prediction\ncat,cat|dog\ndog,dog\n")
    assert {name: row["precision"] for name, row in result["per_class"].items()} == {"cat": 1, "dog": 0.5}


def test_data_frames_are_joined_by_column_name():
    truth = pd.DataFrame({"a": [1, 0, 1], "b": [0, 1, 1]})
    for side in ("predictions", "scores"):
        result = evaluate_classification(truth, **{side: truth[["b", "a"]]})
        assert (result.metrics["accuracy"], result.classes) == (1, ["a", "b"])
    assert evaluate_classification(truth, truth.add_prefix("pred_")).metrics["accuracy"] == 1
    with pytest.raises(InputError, match="other data frame"):
        evaluate_classification(truth, truth.rename(columns={"a": "c"}))
    labels, scores = [2, 0, 1, 2], np.eye(3)[[0, 1, 2, 0]]
    for frame, classes in (
        (pd.DataFrame(scores, columns=[2, 0, 1]), None),
        (pd.DataFrame(scores, columns=[2, 0, 1]), [0, 1, 2]),
        (pd.DataFrame(scores), [2, 0, 1]),
    ):
        assert evaluate_classification(labels, scores=frame, classes=classes).metrics["accuracy"] == 1
    for frame in (pd.DataFrame({"score": [0.1, 0.9]}), pd.DataFrame({"no": [0.9, 0.1]})):
        assert evaluate_classification(["no", "yes"], scores=frame).metrics["accuracy"] == 1


def test_one_hot_labels_are_multi_class():
    scores = np.random.default_rng(0).dirichlet([1] * 5, 500)
    labels = scores.argmax(axis=1)
    one_hot = np.eye(5)[labels]
    for spelled in (scores, scores.astype(np.float16), scores.round(2), np.log(scores), np.log(scores) + 3):
        expected = evaluate_classification(labels, scores=spelled).metrics
        assert evaluate_classification(one_hot, scores=spelled).metrics == expected
    assert evaluate_classification(one_hot, scores=scores).metrics["accuracy"] == 1
    assert evaluate_classification(one_hot, scores=scores, score_threshold=0.5).task == "multi-label"
    assert evaluate_classification(one_hot, scores=np.sqrt(scores)).task == "multi-label"


def test_labels_that_seem_counted_from_one():
    labels, columns = [1, 2, 3, 1] * 3, np.array([0, 1, 2, 0] * 3)
    result = evaluate_classification(labels, scores=np.eye(4)[columns])
    assert result.metrics["accuracy"] == 0
    assert "`classes`" in result.warnings[0]
    for shift, classes in ((0, [1, 2, 3, 4]), (1, None)):
        result = evaluate_classification(labels, scores=np.eye(4)[columns + shift], classes=classes)
        assert result.metrics["accuracy"] == 1
        assert "`classes`" not in "".join(result.warnings)


def test_a_minus_sign_is_no_spelling():
    assert evaluate_classification([-1, 1, 1], scores=[0.1, 0.9, 0.8]).warnings == []


def test_confusion_in_json_lists_the_cells_that_are_not_zero(classify):
    text = "label,prediction\na,a\na,b\na,b\na,b\nb,b\n"
    assert classify(text)["confusion"] == {"labels": ["a", "b"], "cells": [[0, 0, 1], [0, 1, 3], [1, 1, 1]]}
    for by, shares in (("truth", [0.25, 0.75, 1]), ("prediction", [1, 0.75, 0.25]), ("all", [0.2, 0.6, 0.2])):
        assert [cell[3] for cell in classify(text, "--normalise", by)["confusion"]["cells"]] == shares


def test_many_classes_need_no_whole_table():
    labels = np.arange(50_000)
    matrix = evaluate_classification(labels, np.roll(labels, 1)).confusion_matrix()
    assert (len(matrix.to_dict("truth")["cells"]), matrix.mistakes(1)) == (50_000, [(0, 49_999, 1)])
    assert "counts" not in vars(matrix)
