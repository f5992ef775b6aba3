"""The folder and the split, and that scores from the folder are those of `evaluate`."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import detval
from detval import InputError, challenge
from detval.challenge import Challenge, Limits
from tests.builders.scenes import CLASS_IDS, coco_scene
from tests.challenge.conftest import GOOD, RESULTS, SEED, TRUTH, contents, write_json
from tests.conftest import SAMPLE


def assert_scores_as_evaluate(folder, truth, submission, *arguments, **options):
    for private in (False, True):
        image_ids = Challenge.open(folder).image_ids(private)
        expected = detval.evaluate(truth, submission, *arguments, **options | {"image_ids": image_ids})
        found = challenge.score(folder, submission, private=private, per_class=True)
        np.testing.assert_equal(found.metrics, expected.metrics)
        np.testing.assert_equal(found.per_class, {name: {"AP": row["AP"]} for name, row in expected.per_class.items()})
        assert expected.metrics[expected.headline] > 0


@pytest.mark.parametrize(
    ("protocol", "iou_type", "options"),
    [
        *((name, "bbox", {}) for name in ("coco", "voc07", "voc12", "lvis", "openimages", "ultralytics", "crowdhuman")),
        *(("coco", kind, {}) for kind in ("segm", "keypoints", "polygon")),
        ("dota", "obb", {}),
        ("crowdpose", "keypoints", {"sigmas": [0.05] * 17}),
        ("lvis", "segm", {}),
        ("coco", "bbox", {"class_agnostic": True, "iou": "0.3,0.6", "area_ranges": "tiny=0:500"}),
    ],
)
def test_every_protocol_and_geometry_survives_the_folder(tmp_path, protocol, iou_type, options):
    truth, detections = coco_scene(3, {"polygon": "segm", "obb": "bbox"}.get(iou_type, iou_type), 10, 10)
    if protocol == "lvis":
        for image in truth["images"]:
            image |= {"neg_category_ids": [CLASS_IDS[image["id"] % 4]], "not_exhaustive_category_ids": [CLASS_IDS[0]]}
        for category, frequency in zip(truth["categories"], "rcff", strict=True):
            category["frequency"] = frequency
    for image in truth["images"]:
        image["crowdIndex"] = image["id"] % 3 / 2
    if iou_type == "obb":
        for record in (*truth["annotations"], *detections):
            x, y, width, height = record.pop("bbox")
            record["obb"] = [x, y, width, height, 0.3]
    challenge.create(truth, tmp_path / "c", protocol, iou_type, seed=1, **options)
    submission = write_json(tmp_path / "s.json", detections)
    assert_scores_as_evaluate(tmp_path / "c", truth, submission, protocol, iou_type, **options)
    assert challenge.validate(tmp_path / "c", tmp_path / "c/kit/sample_submission.json").detections == 10


def test_it_works_when_the_ground_truth_is_gone_and_the_folder_has_moved(tmp_path):
    shutil.copytree(SAMPLE / "voc", tmp_path / "voc", ignore=shutil.ignore_patterns("results"))
    assert challenge.create(tmp_path / "voc", tmp_path / "c").kit.protocol.name == "voc12"
    shutil.rmtree(tmp_path / "voc")
    assert_scores_as_evaluate((tmp_path / "c").rename(tmp_path / "moved"), SAMPLE / "voc", RESULTS)


def test_yolo_labels_without_sizes(tmp_path):
    (labels := tmp_path / "labels").mkdir()
    (labels / "classes.txt").write_text("ant\nbee\ncat\n")
    for name in "abcd":
        (labels / f"{name}.txt").write_text("1 0.5 0.5 0.2 0.2\n2 0.2 0.2 0.1 0.1\n")
    challenge.create(labels, tmp_path / "c")
    detections = [{"image_id": name, "category_id": 1, "bbox": [0.4, 0.4, 0.2, 0.2], "score": 1} for name in "abcd"]
    assert_scores_as_evaluate(tmp_path / "c", labels, write_json(tmp_path / "s.json", detections), class_offset=0)


def test_a_folder_of_format_1_still_opens():
    """Never write this fixture again: it stands for the challenges that organisers have."""
    folder = Path(__file__).parents[1] / "stored" / "challenge_1"
    assert Challenge.open(folder / "challenge").fingerprint.startswith("9e095ea3c121d3b5")
    assert_scores_as_evaluate(folder / "challenge", folder / "source.json", folder / "submission.json", "lvis", "segm")


def test_the_split_follows_the_seed_and_the_share(tmp_path):
    first, again, other = (
        challenge.create(TRUTH, tmp_path / str(i), private=0.3, seed=s) for i, s in enumerate([1, 1, 2])
    )
    assert first.image_ids(True) == again.image_ids(True) != other.image_ids(True)
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert len(first.image_ids(True)) == 18
    assert sorted(first.image_ids(True) + first.image_ids(False)) == list(range(1, 61))


def test_the_default_seed_is_random_and_recorded(tmp_path):
    first, second = (challenge.create(TRUTH, tmp_path / name) for name in "ab")
    assert first.image_ids() != second.image_ids()
    seed = json.loads((first.path / "challenge.json").read_text())["split"]["seed"]
    assert challenge.create(TRUTH, tmp_path / "c", seed=seed).image_ids() == first.image_ids()


def test_groups_stay_together(tmp_path):
    made = challenge.create(TRUTH, tmp_path / "c", groups={image: (image - 1) // 6 for image in range(1, 61)})
    public, private = ({(image - 1) // 6 for image in made.image_ids(side)} for side in (False, True))
    assert len(public) == len(private) == 5
    assert not public & private


def test_images_that_are_not_scored_stay_out(tmp_path, records):
    made = challenge.create(TRUTH, tmp_path / "c", image_ids=range(21, 41), seed=SEED)
    assert made.kit.blank.images.ids == list(range(21, 41))
    submission = write_json(tmp_path / "s.json", [record for record in records if 21 <= record["image_id"] <= 40])
    assert_scores_as_evaluate(made.path, TRUTH, submission)


def test_without_a_private_split(tmp_path, entries):
    made = challenge.create(TRUTH, tmp_path / "c", private=0)
    assert challenge.score(made, GOOD).metrics == detval.evaluate(TRUTH, GOOD).metrics
    for step, source in ((challenge.score, GOOD), (challenge.rank, entries)):
        with pytest.raises(InputError, match="no private split"):
            step(made, source, private=True)


@pytest.mark.parametrize(
    "options",
    [{"class_offset": 1}, {"join_classes": "index"}, {"detection_box_format": "cxcywhn"}, {"limit_detections": 3}],
)
def test_the_sample_submission_is_valid_under_the_organisers_options(tmp_path, options):
    made = challenge.create(TRUTH, tmp_path / "c", **options)
    assert challenge.validate(made.kit, made.path / "kit/sample_submission.json").detections in (3, 60)


def test_the_limit_on_files_leaves_room_for_one_for_each_image(tmp_path, truth):
    truth["images"] += [{"id": key} for key in range(100, 6000)]
    assert challenge.create(truth, tmp_path / "c", seed=1).kit.limits.files > len(truth["images"])


def test_it_tells_of_a_class_on_one_side_and_of_few_groups(tmp_path, truth):
    truth["categories"].append({"id": 7, "name": "unicorn"})
    truth["annotations"][0]["category_id"] = 7
    made = challenge.create(truth, tmp_path / "c", groups={image: image % 6 for image in range(1, 61)})
    side = "private" if truth["annotations"][0]["image_id"] in made.image_ids(private=True) else "public"
    assert f"Only the {side} split has objects of 1 class: 'unicorn'" in " ".join(made.warnings)
    assert sum("only 3 groups, too few" in warning for warning in made.warnings) == 2


def test_it_tells_when_boxes_cannot_be_clipped(tmp_path, truth):
    assert challenge.create(truth, tmp_path / "a", "crowdhuman", private=0).warnings == ()
    del truth["images"][0]["width"]
    assert "some sizes are unknown" in challenge.create(truth, tmp_path / "b", "crowdhuman", private=0).warnings[0]


def test_a_table_of_objects_needs_the_list_of_images(tmp_path, run):
    rows = "".join(f"{name}.jpg,cat,1,2,30,40\n" for name in "abcd")
    (table := tmp_path / "truth.csv").write_text(f"filename,class,xmin,ymin,xmax,ymax\n{rows}")
    done = run("challenge", "create", table, tmp_path / "c")
    assert (done.exit_code, "--image-set" in done.stderr) == (2, True)
    (listed := tmp_path / "images.txt").write_text("a.jpg\nb.jpg\nc.jpg\nd.jpg\n")
    assert run("challenge", "create", table, tmp_path / "c", "--image-set", listed).exit_code == 0


def test_a_challenge_is_never_overwritten(made, run):
    before = contents(made.path)
    result = run("challenge", "create", TRUTH, made.path)
    assert (result.exit_code, contents(made.path)) == (2, before)
    assert "never overwritten" in result.stderr


def test_an_interrupted_create_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*arguments, **columns):
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez_compressed", interrupt)
    with pytest.raises(KeyboardInterrupt):
        challenge.create(TRUTH, tmp_path / "c")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"private": 1}, "private: found 1"),
        ({"private": float("nan")}, "private: found nan"),
        ({"seed": -1}, "seed: found -1"),
        ({"limit_files": 0}, "limit_files: found 0"),
        ({"classes": ["star"]}, "classes: this option does not apply"),
        ({"image_ids": [1]}, "found 1 image, expected 2 or more"),
        ({"iou_type": "keypoints"}, "keypoints: found nothing"),
        ({"area_ranges": "all=0:1"}, "no object to find"),
        ({"metric": "F1"}, "metric: found 'F1'"),
        ({"metric": "AP_huge", "area_ranges": "huge=90000:inf"}, "'AP_huge' would be undefined on the public split"),
        ({"groups": {image: image % 3 for image in range(1, 61)}}, "split would have 1 group"),
        ({"split": "val"}, "cannot apply"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        challenge.create(TRUTH, tmp_path / "c", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("change", ["boxes", "is_private", "cut short", "kit"])
def test_an_altered_challenge_is_refused(made, change):
    path = made.path / "ground_truth.npz"
    if change == "cut short":
        path.write_bytes(path.read_bytes()[:-40])
    elif change == "kit":
        kit = made.path / "kit" / "kit.json"
        kit.write_text(kit.read_text().replace("101-point", "11-point"))
    else:
        with np.load(path) as archive:
            columns = dict(archive)
        columns[change][0] = columns[change][0] == 0
        np.savez(path, **columns)
    with pytest.raises(InputError, match="fingerprint"):
        challenge.score(made.path, GOOD)


def test_a_later_format_is_refused(made):
    write_json(made.path / "challenge.json", {"format_version": 99})
    with pytest.raises(InputError, match="newer detval"):
        Challenge.open(made.path)


def test_the_command_passes_its_options_on(tmp_path, run):
    result = run("challenge", "create", TRUTH, tmp_path / "c", "--private=0", "--limit-files=7", "--protocol=voc07")
    kit = challenge.Kit.open(tmp_path / "c")
    assert (kit.limits.files, kit.protocol.name) == (7, "voc07")
    assert "60 public images and 0 private" in result.stdout
    assert "guesses this seed" in run("challenge", "create", TRUTH, tmp_path / "d", "--seed=0").stderr
    assert all(f"{limit:,}]" in run("challenge", "create", "-h").stdout for limit in asdict(Limits()).values())
