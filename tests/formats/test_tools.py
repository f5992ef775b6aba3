"""What labelling tools write besides upright boxes, and VOC's devkit tree."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

import detval
from detval import InputError
from detval.data.dataset import Flag
from tests.builders import files as scene
from tests.builders.files import GROUND_TRUTHS, OBJECTS, rows, write

PATCH = np.array([[1, 1, 0], [0, 1, 1]], np.uint8)  # Its left is at 4 and its top at 1, in an image of 10 x 8.


def cvat(tmp_path, shapes):
    text = f'<annotations><image name="a.jpg" width="10" height="8">{shapes}</image></annotations>'
    return detval.load_ground_truth(write(tmp_path, {"a.xml": text}))


def labelme(tmp_path, *shapes):
    return detval.load_ground_truth(write(tmp_path, {"a.json": {"shapes": shapes, "imageWidth": 10, "imageHeight": 8}}))


def label_studio(tmp_path, *annotations):
    return detval.load_ground_truth(
        write(tmp_path, {"a.json": [{"data": {"img": "a.jpg"}, "annotations": annotations}]})
    )


def region(**value):
    box = {"x": 10, "y": 10, "width": 20, "height": 10, "rectanglelabels": ["cat"]}
    return {"original_width": 200, "original_height": 100, "value": box | value}


def assert_is_patch(truth):
    bitmap = np.zeros((8, 10), np.uint8)
    bitmap[1:3, 4:7] = PATCH
    record = {"image_id": "a", "label": "cat", "score": 1, "segmentation": bitmap}
    assert detval.evaluate(truth, [record], "coco", "segm", iou=1).metrics["AP"] == pytest.approx(1)


def test_cvat_mask(tmp_path):
    assert_is_patch(cvat(tmp_path, '<mask label="cat" rle="0, 2, 2, 2" left="4" top="1" width="3" height="2"/>'))


def test_labelme_mask(tmp_path):
    Image.fromarray(PATCH).save(stream := io.BytesIO(), "PNG")
    mask = base64.b64encode(stream.getvalue()).decode()
    assert_is_patch(labelme(tmp_path, {"label": "cat", "shape_type": "mask", "points": [[4, 1], [6, 2]], "mask": mask}))


def test_cvat_turns_about_the_centre_and_label_studio_about_the_corner(tmp_path):
    truth = cvat(tmp_path / "c", '<box label="cat" xtl="0" ytl="2" xbr="8" ybr="4" rotation="90"/>')
    assert truth.shapes.quads[0] == pytest.approx([5, -1, 5, 7, 3, 7, 3, -1])
    truth = label_studio(tmp_path / "l", {"result": [region(rotation=90)]})
    assert truth.shapes.quads[0] == pytest.approx([20, 10, 20, 50, 10, 50, 10, 10])


def test_cvat_shapes_without_area_are_announced(tmp_path):
    truth = cvat(tmp_path, '<tag label="day"/><polyline label="lane" points="0,0;5,5"/>')
    assert len(truth) == 0
    assert "left out 1 shape" in truth.warnings[0]


def test_cvat_tracks(tmp_path):
    boxes = "".join(f'<box frame="{n}" outside="{n}" xtl="1" ytl="2" xbr="3" ybr="4"/>' for n in (0, 1))
    text = f'<annotations><meta><task><size>3</size></task></meta><track label="cat">{boxes}</track></annotations>'
    truth = detval.load_ground_truth(write(tmp_path, {"a.xml": text}))
    assert (rows(truth), len(truth.images)) == ([("frame_000000", "cat", (1, 2, 3, 4))], 3)


def test_cvat_project_with_several_subsets(tmp_path):
    text = '<annotations><image name="a" subset="Train"/><image name="b" subset="Test"/></annotations>'
    with pytest.raises(InputError, match='split="Test" or split="Train"'):
        detval.load_ground_truth(write(tmp_path, {"a.xml": text}))
    assert detval.load_ground_truth(tmp_path, split="test").images.ids == ["b"]


def test_labelme_groups_polygons_into_one_object(tmp_path):
    piece = {"label": "cat", "points": [[0, 0], [4, 0], [4, 4]]}
    truth = labelme(tmp_path, piece | {"group_id": 0}, piece, piece | {"group_id": 0}, piece)
    assert np.diff(truth.shapes.masks.parts).tolist() == [2, 1, 1]


def test_labelme_with_the_image_before_its_shapes(tmp_path):
    files = {name: {"imageData": "A" * 70_000} | document for name, document in GROUND_TRUTHS["labelme"].items()}
    assert rows(detval.load_ground_truth(write(tmp_path, files | {"settings.json": {"zoom": 2}}))) == sorted(OBJECTS)


def test_a_null_label_is_not_a_class(tmp_path):
    with pytest.raises(InputError, match=r"a\.json: object 1: class: found nothing"):
        labelme(tmp_path, {"label": None, "shape_type": "rectangle", "points": [[0, 0], [4, 4]]})


def test_label_studio_takes_the_annotation_marked_as_ground_truth(tmp_path):
    annotations = [{"result": [region(x=x)], "ground_truth": x > 10, "was_cancelled": x == 20} for x in (10, 20, 30)]
    truth = label_studio(tmp_path, *annotations)
    assert rows(truth) == [("a", "cat", (60, 10, 100, 20))]
    assert "more than once" in truth.warnings[0]
    assert "have no annotation" in label_studio(tmp_path, annotations[1]).warnings[0]


def test_label_studio_regions_without_the_images_size(tmp_path):
    bare = {"value": region(x=0)["value"]}
    assert len(label_studio(tmp_path, {"result": [bare, region(), {"type": "relation", "labels": ["near"]}]})) == 2
    with pytest.raises(InputError, match=r"a\.jpg: 'original_width': found nothing"):
        label_studio(tmp_path, {"result": [bare]})


def test_label_studio_json_min(tmp_path):
    flat = {"original_width": 200, "original_height": 100, **region()["value"]}
    write(tmp_path, {"a.json": [{"image": "/data/local-files/?d=val/a%201.jpg", "annotation_id": 1, "label": [flat]}]})
    assert rows(detval.load_ground_truth(tmp_path)) == [("a 1", "cat", (20, 10, 60, 20))]


def test_voc_tags_in_capitals(tmp_path):
    text = scene.voc("café").replace("object", "Object").replace("cat</name>", "cat</name><Difficult>1</Difficult>")
    assert detval.load_ground_truth(write(tmp_path, {"a.xml": text})).flags.tolist() == [0, Flag.DIFFICULT]


def test_a_voc_object_with_two_boxes(tmp_path):
    with pytest.raises(InputError, match="object 1: found 2 <bndbox>"):
        detval.load_ground_truth(
            write(tmp_path, {"a.xml": scene.voc("café").replace("</object>", "<bndbox/></object>")})
        )


def test_a_devkit_tree_is_never_scored_whole(tmp_path):
    files = {f"VOC/Annotations/{name}": text for name, text in GROUND_TRUTHS["voc"].items()}
    sets = {"train": "a 1", "test": "café\nempty", "cat_test": "café  1\nempty -1"}
    write(tmp_path, files | {f"VOC/ImageSets/Main/{name}.txt": text for name, text in sets.items()})
    with pytest.raises(InputError, match='split="test" or split="train"'):
        detval.load_ground_truth(tmp_path)
    per_class = tmp_path / "VOC/ImageSets/Main/cat_test.txt"
    assert detval.load_ground_truth(tmp_path, image_set=per_class).images.ids == ["café", "empty"]
    write(tmp_path, {"results/comp4_det_test_cat.txt": "café 0.5 20 5 50 45"})
    with pytest.raises(InputError, match="2 readings of its split"):  # The results' names have no say.
        detval.evaluate(tmp_path / "VOC", tmp_path / "results")
    assert detval.evaluate(tmp_path / "VOC", tmp_path / "results", split="test").per_class["cat"]["AP"] == 1


def test_roboflow_coco_repeats_a_name_for_its_dummy_category():
    document = scene.coco()
    document["categories"].insert(0, {"id": 0, "name": "cat"})
    result = detval.evaluate(document, scene.NAMED_RESULTS, "voc12")
    assert result.metrics["mAP"] == pytest.approx(scene.MEAN_AP)
