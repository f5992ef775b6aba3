"""Resampling, slices and the comparison of checkpoints."""

import json

import numpy as np
import pytest

import detval
from detval.analysis.bootstrap import Resampling
from detval.stored.result import require_comparable
from tests.builders.scenes import coco_scene, reference_eval
from tests.conftest import SAMPLE

TRUTH = SAMPLE / "coco/instances.json"
EPOCHS = [SAMPLE / f"coco/epoch_{epoch}.json" for epoch in (12, 2, 6)]


def close(expected):
    return pytest.approx(expected, rel=0, abs=1e-12, nan_ok=True)


def copied(truth, found, weights):
    """The data set in which each image is present as often as it was drawn."""
    copies = dict(zip(sorted(image["id"] for image in truth["images"]), weights, strict=True))

    def repeat(records, key):
        return [record | {key: 100 * record[key] + i} for record in records for i in range(copies[record[key]])]

    document = truth | {
        "images": repeat(truth["images"], "id"),
        "annotations": repeat(truth["annotations"], "image_id"),
    }
    return document, repeat(found, "image_id")


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("coco", {}),
        ("voc07", {}),
        ("voc12", {"interpolation": "none"}),
        ("lvis", {}),
        ("openimages", {}),
        ("ultralytics", {}),
    ],
)
def test_weights_equal_physical_copies(protocol, options):
    truth, found = coco_scene(4)
    found = [record | {"score": record["score"] + 1e-9 * i} for i, record in enumerate(found)]  # Only copies tie.
    result = detval.evaluate(truth, found, protocol, **options)
    intervals, draws = result.bootstrap(4, seed=5), next(Resampling(4, 5).weights(result, 4))
    assert draws.max() > 2
    assert (draws.sum(axis=1) == len(truth["images"])).all()
    for resample, weights in enumerate(draws):
        physical = detval.evaluate(*copied(truth, found, weights), protocol, **options).metrics
        drawn = {name: samples[resample] for name, samples in intervals.samples.items()}
        assert drawn == close({name: physical[name] for name in drawn})


def test_copies_of_a_detection_rank_side_by_side():
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}
    found = [box | {"bbox": [50, 50, 9, 9], "score": 0.5}, box | {"score": 0.5}]
    result = detval.evaluate({"annotations": [box]}, found, "voc12", interpolation="none")
    summary = result.summary(np.array([[2]]))
    assert summary.per_weighting(detval.analysis.bootstrap.chosen_metrics(result.protocol, "mAP")[0]) == close(
        [(1 / 3 + 2 / 4) / 2]
    )


def test_intervals_are_seeded_and_near_the_percentiles_at_any_thread_count():
    one, other = (detval.evaluate(TRUTH, EPOCHS[0], threads=threads).bootstrap(250) for threads in (1, 3))
    assert (one.metrics, one.per_class) == (other.metrics, other.per_class)
    moved = one.samples["AP"] - np.median(one.samples["AP"]) + detval.evaluate(TRUTH, EPOCHS[0]).metrics["AP"]
    assert one["AP"] == pytest.approx(tuple(np.percentile(moved, [2.5, 97.5])), abs=0.01)
    assert detval.evaluate(TRUTH, EPOCHS[0]).bootstrap(250, seed=1)["AP"] != one["AP"]


def test_groups_are_drawn_whole_and_subsets_stay_subsets():
    result = detval.evaluate(TRUTH, EPOCHS[0], image_ids=range(1, 31))
    weights = next(Resampling(50, groups={image: (image - 1) // 5 for image in range(1, 61)}).weights(result, 50))
    assert not weights[:, 30:].any()
    assert (weights[:, :30].reshape(50, 6, 5).std(axis=2) == 0).all()
    assert (weights.sum(axis=1) == 30).all()
    with pytest.raises(detval.InputError, match="no group for the images 2, 3"):
        result.bootstrap(groups={1: "a"})


def test_slices_equal_pycocotools_on_their_images(tmp_path):
    truth, found = coco_scene(5)
    for image in truth["images"]:
        image["side"] = "even" if image["id"] % 2 == 0 else "odd"
    result = detval.evaluate(truth, found)
    for name, scores in result.slices("side").items():
        ids = [image["id"] for image in truth["images"] if image["side"] == name]
        assert np.nan_to_num(list(scores.values()), nan=-1) == close(
            [*reference_eval(truth, found, imgIds=ids).stats, len(ids)]
        )
    (tmp_path / "slices.csv").write_text(
        "File Name;Side\n" + "".join(f"{i['file_name']};{i['side']}\n" for i in truth["images"])
    )
    assert result.slices(tmp_path / "slices.csv")["odd"] == close(result.slices("side")["odd"])


def test_pairing_finds_a_small_steady_gain():
    records = json.loads(EPOCHS[0].read_text())
    fewer = [record for row, record in enumerate(records) if row % 12]
    comparison = detval.compare(TRUTH, {"all": records, "fewer": fewer}, bootstrap=300)
    assert comparison.ranking[0].interval[0] < comparison.ranking[1].interval[1]
    assert comparison.groups == [["all"], ["fewer"]]


@pytest.mark.parametrize("metric", ["oLRP", "MR"])
def test_a_metric_may_be_better_when_lower(run, metric):
    comparison = detval.compare(TRUTH, EPOCHS, baseline="epoch_6", metric=metric, bootstrap=100)
    assert [row.name for row in comparison.ranking] == ["epoch_12", "epoch_6", "epoch_2"]
    assert all(row.interval[0] < row.value < row.interval[1] for row in comparison.ranking)
    assert comparison.regressions(0.01) == comparison.regressions(0.01, significant=True) == ["epoch_2"]
    gate = run("compare", TRUTH, EPOCHS[0], EPOCHS[1], "--metric", metric, "--margin=0.01", "--bootstrap=20")
    assert f"Lower {metric} is better" in gate.stdout
    assert "epoch_2 is above epoch_12" in gate.stderr


def test_the_json_of_many_checkpoints_lists_a_few_pairs_for_each():
    records = json.loads(EPOCHS[0].read_text())
    comparison = detval.compare(TRUTH, {str(n): records[: 12 * n] for n in range(1, 31)}, bootstrap=20)
    pairs = {tuple(pair["names"]) for pair in comparison.to_dict()["pairs"]}
    assert {(first, name) for first, *others in comparison.groups for name in others} <= pairs
    assert 29 <= len(pairs) <= 3 * 30


def test_compare():
    comparison = detval.compare(TRUTH, EPOCHS, bootstrap=200)
    assert list(comparison.results) == ["epoch_2", "epoch_6", "epoch_12"]
    assert comparison.groups == [["epoch_12"], ["epoch_6"], ["epoch_2"]]
    best, worst = (detval.evaluate(TRUTH, path) for path in EPOCHS[:2])
    assert (comparison.ranking[0].value, comparison.ranking[0].interval) == (
        best.metrics["AP"],
        best.bootstrap(200)["AP"],
    )
    gains = {name: row["AP"] - worst.per_class[name]["AP"] for name, row in best.per_class.items()}
    assert comparison.class_changes()[0].name == max(gains, key=gains.get)
    tables = [result.image_table(result.operating_point().threshold) for result in (worst, best)]
    fewer = tables[0]["fp"] + tables[0]["fn"] - tables[1]["fp"] - tables[1]["fn"]
    assert [change.gain for change in comparison.image_changes(limit=1)] == [fewer.max(), fewer.min()]


def test_equal_checkpoints_share_a_rank_and_a_group():
    comparison = detval.compare(TRUTH, {"a": EPOCHS[0], "b": json.loads(EPOCHS[0].read_text())}, bootstrap=50)
    assert [(row.rank, row.group) for row in comparison.ranking] == [(1, 1), (1, 1)]
    assert comparison.difference("b").p_value == 1


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ([], 0),
        (["--margin", 0.01], 3),
        (["--margin", 0.12], 3),
        (["--margin", 0.12, "--significant"], 0),
        (["--margin", 0.2], 0),
        (["--margin", 0, "--baseline", "epoch_6"], 0),
        (["--margin", 5], 2),
        (["--metric", "F1"], 2),
        (["--baseline", "x"], 2),
    ],
)
def test_the_gate(run, options, status):
    assert run("compare", TRUTH, EPOCHS[0], EPOCHS[2], "--bootstrap", 100, *options).exit_code == status


def test_compare_outputs(run, tmp_path):
    paths = {name: tmp_path / f"out.{name}" for name in ("json", "csv", "markdown")}
    runs = sorted((SAMPLE / "voc/results").iterdir())
    done = run(
        "compare", SAMPLE / "voc", *runs, "--bootstrap", 50, *(f"--{name}={path}" for name, path in paths.items())
    )
    assert "voc12" in done.stdout
    document = json.loads(paths["json"].read_text())
    assert [row["name"] for row in document["ranking"]] == ["epoch_12", "epoch_6", "epoch_2"]
    assert len(document["pairs"]) == 3
    assert paths["csv"].read_text().splitlines()[1].startswith(f"1,epoch_12,{document['ranking'][0]['value']!r}")
    assert "| 1 | epoch\\_12 |" in paths["markdown"].read_text()


def test_results_that_differ_are_not_ranked():
    usual = detval.evaluate(TRUTH, EPOCHS[0])
    require_comparable({"a": usual.stored(), "b": detval.evaluate(detval.load_ground_truth(TRUTH), EPOCHS[1])})
    edited = json.loads(TRUTH.read_text())
    require_comparable({"a": usual, "b": detval.evaluate(edited, EPOCHS[1])})
    edited["annotations"][5]["bbox"][0] += 1
    for truth, options, message in [
        (edited, {}, "ground truth"),
        (TRUTH, {"image_ids": [1, 2]}, "ground truth"),
        (TRUTH, {"classes": ["star"]}, "ground truth"),
        (TRUTH, {"iou": 0.5}, "iou_thresholds"),
    ]:
        with pytest.raises(detval.InputError, match=message):
            require_comparable({"a": usual, "b": detval.evaluate(truth, EPOCHS[0], **options)})


def test_few_groups_claim_no_certainty():
    result = detval.evaluate(TRUTH, EPOCHS[0])
    with pytest.raises(detval.InputError, match="one group"):
        result.bootstrap(10, groups=dict.fromkeys(range(1, 61), "video"))
    with pytest.raises(detval.InputError, match="a mapping"):
        result.bootstrap(10, groups=[0, 1])
    intervals = result.bootstrap(10, groups={image: image % 3 for image in range(1, 61)})
    assert "only 3 groups" in result.to_dict(intervals)["warnings"][-1]
    assert result.bootstrap(10).warnings == []


def test_too_few_groups_give_no_verdict_and_no_gate(run, tmp_path):
    (table := tmp_path / "groups.csv").write_text("image,group\n" + "".join(f"{i},{i % 3}\n" for i in range(1, 61)))
    comparison = detval.compare(TRUTH, EPOCHS, groups=table, bootstrap=50)
    assert len(comparison.groups) == 1
    assert np.isnan(comparison.difference("epoch_12").p_value)
    assert "only 3 groups, too few" in comparison.tables()[0].note
    gate = ("compare", TRUTH, EPOCHS[0], EPOCHS[1], "--bootstrap=50", "--groups", table, "--margin=0.01")
    assert (run(*gate).exit_code, run(*gate, "--significant").exit_code) == (3, 2)


def test_the_tables_say_what_an_interval_is_for(run):
    for command in ("eval", "compare"):
        assert "test sets of this size" in run(command, TRUTH, EPOCHS[0], "--bootstrap=20").stdout


def test_a_gate_needs_a_candidate(run):
    assert run("compare", TRUTH, EPOCHS[0], EPOCHS[0], "--margin=0.01", "--bootstrap=10").exit_code == 2


def test_checkpoints_are_found_by_the_callers_keys():
    comparison = detval.compare(TRUTH, {0: EPOCHS[1], 12: EPOCHS[0]}, baseline=12, bootstrap=10)
    assert comparison.difference(12, 0).value == -comparison.difference(0).value > 0
