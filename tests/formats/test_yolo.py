"""Ultralytics' data sets as they arrive, and all that its models save."""

import json
import time

import numpy as np
import pytest

import detval
from detval import InputError
from tests.builders.files import picture, rows, write, zipped

BOX, OTHER = "0 0.5 0.5 0.5 0.5", "0 0.2 0.2 0.2 0.2"
KITE = ("a", "kite", (50, 25, 150, 75))
NAMES = "names: [kite]\n"
PERFECT = pytest.approx(0.995)


def image_and_label(images, name="a", text=BOX):
    labels = "labels".join(images.rsplit("images", 1))
    return {f"{images}/{name}.png": picture(), f"{labels}/{name}.txt": text}


def data_set(settings="", text=BOX):
    return image_and_label("images/val", text=text) | {"data.yaml": f"val: images/val\n{NAMES}{settings}"}


def result_record(image="a", **fields):
    return {"image_id": image, "file_name": f"{image}.png", "category_id": 1, "score": 0.9} | fields


@pytest.mark.parametrize("packing", ["file", "folder", "zip", "in zip"])
@pytest.mark.parametrize(
    ("settings", "place", "listed"),
    [
        ("val: ../valid/images", "valid/images", None),
        ("validation: valid", "valid/images", None),
        ("val: /content/drive/pets/valid/images", "valid/images", None),
        ("val: C:\\Users\\kim\\pets\\images\\val", "images/val", None),
        ("val: images\\val\ntest: null", "images/val", None),
        ("val: Pets-3/valid/images", "valid/images", None),
        ("path: /home/kim/pets/data\nval: images/val", "data/images/val", None),
        ("path: D:\\sets\\data\nval: images/val", "data/images/val", None),
        ("path: ../datasets/pets\nval: [images/val]", "images/val", None),
        ("path: /home/kim/pets\nval: ../pets/valid/images", "valid/images", None),
        ("val: held.txt", "images/train", "./images/train/a.png"),
        ("val: held.txt", "images/train", "\ufeffE:\\pets\\images\\train\\a.png\r\n"),
        ("path: .\nval: held.txt", "obj_data", "data/obj_data/a.png"),
    ],
)
def test_paths_of_another_machine(tmp_path, settings, place, listed, packing):
    files = image_and_label(place) | image_and_label("images/train", "t") | {"held.txt": listed or "./none.png"}
    files["data.yaml"] = f"train: images/train\n{settings}\n{NAMES}"
    files |= {"classes.txt": "stale", "old.json": {"images": [], "annotations": []}, "t.xml": "<annotation/>"}
    files = {f"pets/{name}": content for name, content in files.items()}
    source = zipped(tmp_path / "pets.zip", files) if "zip" in packing else write(tmp_path, files)
    truth = detval.load_ground_truth(source / "pets" / "data.yaml" if packing in ("file", "in zip") else source)
    assert (rows(truth), truth.images.ids, truth.warnings) == ([KITE], ["a"], ())


@pytest.mark.parametrize("val", ["/content/valid/images", "/content/held/images"])
def test_a_lost_split_is_not_taken_from_another(tmp_path, val):
    write(tmp_path, image_and_label("images") | {"data.yaml": f"train: /content/fit/images\nval: {val}\n{NAMES}"})
    with pytest.raises(InputError, match=r"val: found .* but no labels"):
        detval.load_ground_truth(tmp_path / "data.yaml")


@pytest.mark.parametrize("listed", [{}, {"held.txt": ""}])
def test_a_lost_list_does_not_select_every_label(tmp_path, listed):
    write(tmp_path, image_and_label("images") | {"data.yaml": f"val: held.txt\n{NAMES}"} | listed)
    with pytest.raises(InputError, match=r"held\.txt"):
        detval.load_ground_truth(tmp_path)


def test_a_rearranged_folder_is_read_with_a_warning(tmp_path):
    write(tmp_path, image_and_label("images") | {"data.yaml": f"val: ../valid/images\n{NAMES}"})
    truth = detval.load_ground_truth(tmp_path)
    assert (rows(truth), "lead to no labels" in truth.warnings[0]) == ([KITE], True)


def test_other_settings_in_the_folder_select_nothing(tmp_path):
    files = image_and_label("images") | {"classes.txt": "kite", "args.yaml": "val: true\nwords: all.txt"}
    assert rows(detval.load_ground_truth(write(tmp_path, files | {"run.yaml": "nc: 1\ntrain: {epochs: 3}"}))) == [KITE]


def test_a_copy_is_read_and_not_the_original_beside_it(tmp_path):
    write(tmp_path / "pets", data_set(text=OTHER))
    write(tmp_path / "copy", data_set("path: /home/kim/pets"))
    assert rows(detval.load_ground_truth(tmp_path / "copy")) == [KITE]


def test_splits(tmp_path):
    files = data_set("test: images/test\n") | image_and_label("images/test", "t")
    found = [result_record("t", bbox=[50, 25, 100, 50])]
    with pytest.raises(InputError, match=r"all in the split 'test' .* Choose with split=\"test\""):
        detval.evaluate(write(tmp_path, files), found)
    assert detval.evaluate(tmp_path, found, split="test").metrics["AP"] == pytest.approx(1)
    with pytest.raises(InputError, match="expected an image of the ground truth"):
        detval.evaluate(tmp_path, [*found, found[0] | {"image_id": "a", "file_name": "a.png"}])
    write(tmp_path, {"data.yaml": f"train: images/val\ntest: images/test\n{NAMES}"})
    with pytest.raises(InputError, match='split="train" or split="test"'):
        detval.load_ground_truth(tmp_path)
    write(tmp_path, {"data.yaml": f"Batch 1: Batch 1.txt\n{NAMES}", "Batch 1.txt": "data/images/val/a.png"})
    assert rows(detval.load_ground_truth(tmp_path)) == [KITE]


def test_images_define_the_split(tmp_path):
    files = data_set() | {"labels/val/gone.txt": OTHER, "images/val/background.png": picture()}
    truth = detval.load_ground_truth(write(tmp_path, files) / "data.yaml")
    assert (rows(truth), truth.images.ids) == ([KITE], ["a", "background"])
    assert "gone.txt" in truth.warnings[0]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"labels/val/b.txt": f"{BOX}\n0 1.2 0.5 0.1 0.1"}, "line 2 has a coordinate above 1"),
        ({"labels/val/b.txt": "0 50 50 20 20"}, "above 1"),
        ({"labels/val/b.txt": "0 0.5 0.5 -0.1 0.1"}, "negative"),
        ({"labels/val/b.txt": "1 0.5 0.5 0.1 0.1"}, "class that is not listed"),
        ({"labels/val/b.txt": f"{BOX} 0.9"}, "too many or too few"),
        ({"images/val/b.png": b"no image"}, "not a readable image"),
        ({"images/val/b.png": picture(9, 90)}, "under 10 pixels"),
        ({"images/val/c.gif": picture(kind="GIF"), "labels/val/c.txt": BOX, "labels/val/b.txt": ""}, "does not load"),
    ],
)
def test_corrupt_images_are_skipped_as_by_ultralytics(tmp_path, files, reason):
    write(tmp_path, data_set() | image_and_label("images/val", "b") | files)
    found = [result_record(bbox=[50, 25, 100, 50])]
    result = detval.evaluate(tmp_path, found, "ultralytics")
    assert result.metrics["mAP50-95"] == PERFECT
    assert any(reason in warning for warning in result.warnings)


def test_only_ultralytics_leaves_rows_out(tmp_path):
    write(tmp_path, data_set(text=f"{BOX}\n{BOX}") | image_and_label("images/val", "b", "0 1.2 0.5 0.1 0.1"))
    truth, found = detval.load_ground_truth(tmp_path), [result_record(bbox=[50, 25, 100, 50])]
    assert detval.evaluate(truth, found, "ultralytics").metrics["mAP50"] == PERFECT
    assert detval.evaluate(truth, found, "voc12").metrics["mAP"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("key", ["path", "val", "test", "names", "nc", "kpt_shape", "kpt_oks_sigmas", "other"])
@pytest.mark.parametrize("source", [".", "data.yaml"])
def test_nine_levels_of_aliases(tmp_path, key, source):
    levels = ["l0: &l0 [1, 1]", *(f"l{i + 1}: &l{i + 1} [{', '.join([f'*l{i}'] * 10)}]" for i in range(9))]
    settings = {"val": "images/val", "names": "[kite]", "kpt_shape": "[10, 3]", key: "*l9"}
    write(tmp_path, data_set() | {"data.yaml": "\n".join([*levels, *map(": ".join, settings.items())])})
    start = time.process_time()
    try:
        outcome = rows(detval.load_ground_truth(tmp_path / source))
    except InputError as error:
        outcome = len(str(error)) < 10_000
    assert outcome in ([KITE], True)
    assert time.process_time() - start < 10


@pytest.mark.parametrize("ending", ["0.9", "0.9 1", "0.9 27"])
@pytest.mark.parametrize(
    ("shape", "settings", "geometry"),
    [
        ("0.5 0.5 0.5 0.5", "", "boxes"),
        ("0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75", "", "polygons"),
        ("0.25 0.25 0.5 0.3 0.75 0.25 0.75 0.75 0.25 0.75", "", "polygons"),
        ("0.5 0.5 0.5 0.5 0.3 0.3 0.9 0.7 0.6 0.8", "kpt_shape: [2, 3]", "poses"),
        ("0.5 0.5 0.5 0.5 0.3 0.3 0.7 0.6", "kpt_shape: [2, 2]", "poses"),
        ("0.5 0.5 0.5 0.5 0.3 0.3 0.9 0.7 0.6 0.8 0.4 0.7 0.9 0.6 0.3 0.9", "", "poses"),
        ("0.5 0.5 0.5 0.5 0.3 0.3 0.9 0.7 0.6 0.8 0.4 0.7 0.9", "", "poses"),
    ],
)
def test_saved_rows(tmp_path, shape, settings, geometry, ending):
    truth = detval.load_ground_truth(write(tmp_path / "set", data_set(settings) | image_and_label("images/val", "b")))
    saved = write(tmp_path / "run", {"a.txt": f"0 {shape} {ending}", "b.txt": f"0 {shape} 0.8"})
    found = detval.load_detections(saved, truth)
    assert rows(found) == [(*KITE, 0.9), ("b", *KITE[1:], 0.8)]
    assert found.choices.taken["geometry"] == geometry


def test_nested_folders(tmp_path):
    files = {"data.yaml": f"val: images/val\n{NAMES}"}
    files |= image_and_label("images/val/day") | image_and_label("images/val/night/late", text=OTHER)
    saved = write(tmp_path / "run", {"day_a.txt": f"{BOX} 0.9", "night_late_a.txt": f"{OTHER} 0.8"})
    assert detval.evaluate(write(tmp_path / "set", files), saved).metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("count", "width", "settings", "sigma"),
    [
        (17, 3, "", 0.026),
        (17, 2, "", 1 / 17),
        (4, 3, "", 1 / 4),
        (2, 3, "kpt_oks_sigmas: [0.02, 0.03]", 0.02),
    ],
)
def test_poses(tmp_path, count, width, settings, sigma):
    point = [0.5, 0.5, 2][:width]
    label = " ".join([BOX, *map(str, point * count)])
    write(tmp_path, data_set(f"kpt_shape: [{count}, {width}]\n{settings}", label))
    found = [result_record(bbox=[50, 25, 100, 50], keypoints=[101, 50, 0.9][:width] * count)]
    result = detval.evaluate(tmp_path, found, "ultralytics", "keypoints")
    sigmas = np.array(result.protocol.sigmas)
    assert sigmas[0] == pytest.approx(sigma)
    assert result.outcomes.links.overlap == pytest.approx([np.exp(-1 / (8 * sigmas**2 * 0.53 * 5000)).mean()])
    assert detval.evaluate(tmp_path, found, "ultralytics", "keypoints", sigmas=[1] * count).protocol.sigmas[0] == 1


def test_oriented_boxes_are_followed_only_if_both_sides_have_them(tmp_path):
    write(tmp_path, data_set(text="0 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75"))
    turned = [result_record(poly=[60, 25, 160, 25, 160, 75, 60, 75])]
    result = detval.evaluate(tmp_path, turned, "ultralytics")
    distance = 10**2 / (8 * 100**2 / 12)
    assert result.outcomes.links.overlap == pytest.approx([1 - np.sqrt(1 - np.exp(-distance))], abs=1e-6)
    assert detval.evaluate(tmp_path, [result_record(bbox=[50, 25, 100, 50])], "ultralytics").protocol.needs.is_box
    for protocol, iou_type in (("coco", None), ("ultralytics", "bbox")):
        assert any('iou_type="obb"' in own for own in detval.evaluate(tmp_path, turned, protocol, iou_type).warnings)


def test_a_smaller_mask_hides_a_larger_one(tmp_path):
    outer, inner = "0 0.2 0.2 0.8 0.2 0.8 0.8 0.2 0.8", "0 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75"
    write(tmp_path, data_set(text=f"{outer}\n{inner}"))
    masks = np.zeros((2, 100, 200), np.bool_)
    masks[0, 25:75, 50:150] = masks[1, 20:80, 40:160] = True
    found = [result_record(segmentation=mask, score=0.9 - row / 10) for row, mask in enumerate(masks)]
    assert detval.evaluate(tmp_path, found, "voc12", "segm").metrics["mAP"] == 1
    assert detval.evaluate(tmp_path, found, "ultralytics", "segm").metrics["mAP50"] == pytest.approx(0.495)
    with pytest.raises(InputError, match="input_size: it applies to"):
        detval.evaluate(tmp_path, found, iou_type="segm", input_size=320)


@pytest.mark.parametrize(
    ("task", "annotations"),
    [
        ("detect", {"boxes": [[0, 0.5, 0.5, 0.5, 0.5]]}),
        ("segment", {"segments": [[0, 0.25, 0.25, 0.75, 0.25, 0.5, 0.75]]}),
        ("obb", {"obb": [[0, 0.25, 0.25, 0.75, 0.25, 0.75, 0.75, 0.25, 0.75]]}),
        ("pose", {"pose": [[0, 0.5, 0.5, 0.5, 0.5, 0.4, 0.4, 2, 0.6, 0.6, 1]]}),
    ],
)
def test_ndjson(tmp_path, task, annotations):
    image = {"type": "image", "width": 200, "height": 100}
    lines = [
        {"type": "dataset", "task": task, "class_names": {"0": "kite"}},
        image | {"file": "t.png", "split": "train", "annotations": annotations},
        image | {"file": "a.png", "split": "val", "annotations": annotations},
        image | {"file": "background.png", "split": "val"},
    ]
    write(tmp_path, {"set.ndjson": "\n".join(map(json.dumps, lines))})
    assert len(detval.load_ground_truth(tmp_path / "set.ndjson").images) == 2
    for name in ("a", 2):  # Ultralytics renames each image after its place in the file.
        found = [result_record(name, bbox=[50, 25, 100, 50])]
        assert detval.evaluate(tmp_path, found).metrics["AP"] == pytest.approx(1)
    with pytest.raises(InputError, match="all in the split 'train'"):
        detval.evaluate(tmp_path, [result_record("t", bbox=[50, 25, 100, 50])])
