"""A corrected challenge: no image changes sides, and earlier entries mean what they meant."""

import json
from pathlib import Path

import pytest

import detval
from detval import InputError, challenge
from tests.challenge.conftest import GOOD, RESULTS, SEED, TRUTH, write_json
from tests.conftest import SAMPLE

VIDEOS = {image: (image - 1) // 6 for image in range(1, 61)}


def without(truth, *images):
    return truth | {
        "images": [image for image in truth["images"] if image["id"] not in images],
        "annotations": [own for own in truth["annotations"] if own["image_id"] not in images],
    }


def with_new(truth, images):
    return truth | {"images": truth["images"] + [{"id": key, "file_name": f"new_{key}.png"} for key in images]}


def test_a_removed_image_moves_no_other_and_may_come_back(made, truth, tmp_path):
    second = challenge.create(without(truth, 1, 2, 3), tmp_path / "b", split_from=made.path)
    assert [image["id"] for image in json.loads((second.path / "kit/kit.json").read_text())["images"]] == [
        *range(4, 61)
    ]
    third = challenge.create(truth, tmp_path / "d", split_from=second.path)
    for private in (False, True):
        assert second.image_ids(private) == [key for key in made.image_ids(private) if key > 3]
        assert third.image_ids(private) == made.image_ids(private)
        result = challenge.score(second.path, GOOD, private=private)
        assert result.metrics == detval.evaluate(TRUTH, GOOD, image_ids=second.image_ids(private)).metrics
        assert "withdrawn" in result.warnings[-1]


def test_new_images_are_drawn_at_the_earlier_share(truth, tmp_path):
    first = challenge.create(truth, tmp_path / "a", private=0.8, seed=SEED)
    second = challenge.create(with_new(truth, range(100, 400)), tmp_path / "b", split_from=first.path, seed=SEED)
    private = second.image_ids(private=True)
    assert private[:48] == first.image_ids(private=True)
    assert 215 < len(private[48:]) < 265


def test_images_and_classes_that_a_tool_numbered_anew_keep_their_ids(made, truth, tmp_path):
    truth = without(truth, 1)
    truth["categories"] = [own | {"id": own["id"] - 1} for own in truth["categories"] if own["id"] > 1]
    truth["images"] = [own | {"id": 60 - own["id"]} for own in truth["images"]] + [{"id": 59, "file_name": "new.png"}]
    truth["annotations"] = [
        own | {"image_id": 60 - own["image_id"], "category_id": own["category_id"] - 1}
        for own in truth["annotations"]
        if own["category_id"] > 1
    ]
    second = challenge.create(truth, tmp_path / "b", split_from=made.path)
    assert sum("keeps the earlier ids" in warning for warning in second.warnings) == 2
    assert second.kit.images.ids == [*range(2, 62)]
    kept = [key for key in made.image_ids() if key > 1]
    assert [key for key in second.image_ids() if key < 61] == kept
    expected = detval.evaluate(TRUTH, GOOD, image_ids=kept, classes=range(2, 7)).metrics["AP"]
    assert challenge.score(second, GOOD).metrics["AP"] == pytest.approx(expected, abs=1e-12)


def test_the_settings_carry_over_unless_they_are_given(records, tmp_path):
    options = {"name": "Shapes", "metric": "mAP", "class_offset": 1, "limit_files": 9, "groups": VIDEOS}
    first = challenge.create(TRUTH, tmp_path / "a", "voc07", **options)
    second = challenge.create(TRUTH, tmp_path / "b", split_from=first.path)
    assert (second.path / "kit/kit.json").read_text() == (first.path / "kit/kit.json").read_text()
    assert second.groups == first.groups
    third = challenge.create(TRUTH, tmp_path / "c", split_from=first.path, iou=0.7, limit_files=5)
    assert (third.kit.protocol.name, third.kit.protocol.iou_thresholds, third.kit.limits.files) == ("voc07", (0.7,), 5)
    entry = write_json(tmp_path / "s.json", [own | {"category_id": own["category_id"] - 1} for own in records])
    assert challenge.score(second, entry).metrics == challenge.score(first, entry).metrics


def test_a_new_image_joins_its_group_and_no_group_is_torn(truth, tmp_path):
    first = challenge.create(truth, tmp_path / "a", groups=VIDEOS)
    larger, joining = with_new(truth, range(100, 110)), {100 + video: video for video in range(10)}
    second = challenge.create(larger, tmp_path / "b", split_from=first.path, groups=VIDEOS | joining)
    assert {(VIDEOS | joining)[key] for key in second.image_ids()} == {VIDEOS[key] for key in first.image_ids()}
    with pytest.raises(InputError, match="has none for 100, 101"):
        challenge.create(larger, tmp_path / "c", split_from=first.path)
    with pytest.raises(InputError, match="lie on both sides"):
        challenge.create(truth, tmp_path / "c", split_from=first.path, groups={key: key % 6 for key in VIDEOS})


def test_the_ground_truth_may_come_in_another_format(tmp_path):
    first = challenge.create(SAMPLE / "voc", tmp_path / "a", "coco")
    second = challenge.create(TRUTH, tmp_path / "b", split_from=first.path)
    assert second.image_ids() == first.image_ids()
    assert challenge.score(second, RESULTS).metrics["AP"] == pytest.approx(
        challenge.score(first, RESULTS).metrics["AP"]
    )


def test_a_reused_seed_is_told_of_the_better_way(made):
    assert "split_from" in made.warnings[0]


def test_another_data_sets_challenge_is_refused(made, truth, tmp_path):
    for image in truth["images"]:
        image |= {"id": image["id"] + 100, "file_name": f"other_{image['file_name']}"}
    for annotation in truth["annotations"]:
        annotation["image_id"] += 100
    with pytest.raises(InputError, match="found none of the images"):
        challenge.create(truth, tmp_path / "b", split_from=made.path)


def test_a_challenge_of_the_first_release_can_be_corrected(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "challenge_1"
    second = challenge.create(stored / "source.json", tmp_path / "b", split_from=stored / "challenge")
    scores = [challenge.score(own, stored / "submission.json").metrics for own in (stored / "challenge", second)]
    assert scores[0] == pytest.approx(scores[1], nan_ok=True)
