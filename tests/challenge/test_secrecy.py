"""Public output stays the same, byte for byte, when only secrets change."""

import json
import os
import traceback

import pytest

import detval
from detval import InputError, challenge
from detval.challenge import scoring
from tests.builders.scenes import CLASS_IDS, coco_scene
from tests.challenge.conftest import GOOD, SEED, TRUTH, contents, write_json


def test_the_kit_depends_on_neither_the_annotations_nor_the_split(tmp_path, truth):
    truth["images"][0]["neg_category_ids"] = []
    challenge.create(truth, tmp_path / "a", "lvis", seed=1)
    truth["annotations"] = truth["annotations"][::3]
    truth["images"].reverse()
    for image in truth["images"]:
        image |= {"neg_category_ids": [1], "not_exhaustive_category_ids": [2], "objects": 3, "video": image["id"] // 4}
        image["file_name"] = f"stars/{image['file_name']}"
    for category in truth["categories"]:
        category |= {"frequency": "r", "instance_count": 5}
    challenge.create(truth, tmp_path / "b", "lvis", private=0.8, groups="video")
    assert contents(tmp_path / "a" / "kit") == contents(tmp_path / "b" / "kit")


def test_the_kit_does_not_single_out_images_without_objects(tmp_path):
    rows = "".join(f"{name}.jpg,64,48,cat,1,2,30,40\n" for name in "abcd")
    (table := tmp_path / "truth.csv").write_text(f"filename,width,height,class,xmin,ymin,xmax,ymax\n{rows}")
    challenge.create(table, tmp_path / "c", image_set=[f"{name}.jpg" for name in "abcde"])
    images = json.loads((tmp_path / "c" / "kit" / "kit.json").read_text())["images"]
    assert (len(images), len({tuple(image) for image in images})) == (5, 1)


def test_public_output_does_not_depend_on_private_annotations(tmp_path, truth, entries, run):
    def public_output(name):
        made = challenge.create(truth, tmp_path / name, seed=SEED)
        page = tmp_path / f"{name}.html"
        ranked = [
            ("rank", made.path, entries, "--bootstrap=20", "--html", page, flag, "-") for flag in ("--json", "--csv")
        ]
        commands = [("score", made.path, GOOD), ("score", made.path, GOOD, "--json", "-"), *ranked]
        texts = [result.stdout + result.stderr for result in (run("challenge", *command) for command in commands)]
        texts += [page.read_text(), *sorted(map(bytes.decode, contents(made.path / "scores").values()))]
        return made, [
            text.replace(made.split_fingerprint(), "").replace(made.split_fingerprint()[:16], "") for text in texts
        ]

    first, before = public_output("a")
    for annotation in truth["annotations"]:
        if annotation["image_id"] in first.image_ids(private=True):
            annotation |= {"id": 0, "ignore": 1, "category_id": annotation["category_id"] % 6 + 1}
    second, after = public_output("b")
    assert before == after
    assert challenge.score(first, GOOD, private=True).metrics != challenge.score(second, GOOD, private=True).metrics


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_only_its_owner_can_read_what_is_secret(made, entries, tmp_path):
    challenge.rank(made, entries, private=True, bootstrap=5)
    readable = {name for name in contents(made.path) if (made.path / name).stat().st_mode & 0o077}
    assert readable == {"kit/kit.json", "kit/README.md", "kit/sample_submission.json"}


def test_no_output_holds_the_seed_even_if_it_also_draws_the_resamples(made, entries, run, tmp_path):
    outputs = [f"--{kind}={tmp_path}/out/board.{kind}" for kind in ("json", "csv", "html")]
    done = run("challenge", "rank", made.path, entries, "--bootstrap=5", "--seed", SEED, *outputs)
    assert done.exit_code == 0
    written = contents(tmp_path / "out") | contents(made.path / "scores") | contents(made.path / "kit")
    assert str(SEED) not in f"{done.output}{written}"


def test_the_files_of_one_side_do_not_depend_on_the_other(tmp_path):
    truth, _ = coco_scene(3, "segm", 10, 10)
    for image in truth["images"]:
        image |= {"neg_category_ids": [CLASS_IDS[0]], "not_exhaustive_category_ids": []}
    first = challenge.create(truth, tmp_path / "a", "lvis", "segm", seed=SEED)
    hidden = first.image_ids(private=True)
    of_hidden = [own for own in truth["annotations"] if own["image_id"] in hidden]
    truth["annotations"] = [own for own in truth["annotations"] if own not in of_hidden[::2]]
    for image in truth["images"]:
        image["neg_category_ids"] = [] if image["id"] in hidden else image["neg_category_ids"]
    second = challenge.create(truth, tmp_path / "b", "lvis", "segm", seed=SEED)
    assert first.one_side(False) == second.one_side(False)
    assert first.one_side(True) != second.one_side(True)
    assert str(SEED) not in str(first.one_side(False))


def test_warnings_are_those_of_validation(tmp_path, truth, records):
    truth["annotations"][0] |= {"ignore": 1, "id": 424242}
    shifted = [record | {"category_id": record["category_id"] % 6 + 1} for record in records]
    submission = write_json(tmp_path / "s.json", shifted + shifted[:1])
    revealing = " ".join(detval.evaluate(truth, submission).warnings)
    assert "424242" in revealing
    assert "lie on another class" in revealing
    made = challenge.create(truth, tmp_path / "c")
    (warning,) = challenge.score(made, submission).warnings
    assert [warning] == challenge.validate(made.kit, submission).warnings
    assert "1 duplicate detection" in warning


def test_a_result_has_the_usual_keys_and_no_counts(made, run, tmp_path):
    document = json.loads(run("challenge", "score", made.path, GOOD, "--json", "-").stdout)
    usual = detval.evaluate(TRUTH, GOOD, image_ids=made.image_ids()).to_dict()
    assert set(document) == set(usual) - {"images", "mean_iou"} | {"split"}
    assert (document["metrics"], document["per_class"], document["split"]) == (usual["metrics"], {}, "public")
    assert document["fingerprint"] not in (usual["fingerprint"], made.fingerprint, made.split_fingerprint(True))
    assert detval.load_result(write_json(tmp_path / "r.json", document)).protocol == made.kit.protocol


def test_a_failure_while_matching_tells_nothing(made, monkeypatch):
    def fail(truth, *arguments):
        raise RuntimeError(f"side location conflict at {truth.shapes.boxes[0]}")

    monkeypatch.setattr(scoring, "match_inputs", fail)
    with pytest.raises(InputError, match="withheld") as caught:
        challenge.score(made, GOOD)
    assert "conflict" not in "".join(traceback.format_exception(caught.value))
