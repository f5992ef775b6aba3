"""Rotations, groups, frames and file names, in the exports of each labelling tool."""

import base64
import csv
import io
import json
import math

import numpy as np
import pytest
from PIL import Image

import detval
from detval import InputError
from tests.builders.files import rows, write

STANDING = [35, 10, 35, 50, 25, 50, 25, 10]  # The box 10, 25, 50, 35 after a quarter turn about its centre.
LYING = "<xmin>10</xmin><ymin>25</ymin><xmax>50</xmax><ymax>35</ymax>"


def load(tmp_path, name, content, **options):
    return detval.load_ground_truth(write(tmp_path, {name: content}), **options)


def matches(truth, *shapes, iou_type="bbox"):
    """Whether the objects of the image 'a' are exactly these cats."""
    field = {"bbox": "bbox", "segm": "segmentation"}[iou_type]
    records = [{"image_id": "a", "label": "cat", "score": 1, field: shape} for shape in shapes]
    result = detval.evaluate(truth, records, "coco", iou_type, iou=0.99)
    return len(truth) == len(shapes) and result.metrics["AP"] == pytest.approx(1)


def bitmap(*boxes):
    pixels = np.zeros((8, 10), np.uint8)
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = 1
    return pixels


def as_csv(*records):
    csv.writer(text := io.StringIO()).writerows(records)
    return text.getvalue()


def xml(*objects):
    return "<annotation>" + "".join(f"<object><name>cat</name>{own}</object>" for own in objects) + "</annotation>"


def tags(names, values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in zip(names.split(), values, strict=True))


def points(*pairs):
    return "<polygon>" + "".join(f"<pt>{tags('x y', pair)}</pt>" for pair in pairs) + "</polygon>"


NAMED_CORNERS = " ".join(
    f"{axis}_{end}" for end in "left_top right_top right_bottom left_bottom".split() for axis in "xy"
)


@pytest.mark.parametrize(
    "shape",
    [
        f"<robndbox>{tags('cx cy w h angle', (30, 30, 40, 10, math.pi / 2))}</robndbox>",
        f"<robndbox>{tags(NAMED_CORNERS, STANDING)}</robndbox>",
        f"<bndbox>{tags('x0 y0 x1 y1 x2 y2 x3 y3', STANDING)}</bndbox>",
        f"<bndbox>{LYING}</bndbox>"
        f"<attributes><attribute>{tags('name value', ('rotation', 90))}</attribute></attributes>",
        f"<type>bounding_box</type>{points((10, 25), (50, 25), (50, 35), (10, 35))}"
        "<attributes>rotation=90.0</attributes>",
    ],
)
def test_turned_boxes_in_xml(tmp_path, shape):
    truth = load(tmp_path, "a.xml", xml(f"<bndbox>{LYING}</bndbox>", shape))
    assert truth.shapes.quads[1] == pytest.approx(STANDING)
    assert matches(truth, [10, 25, 40, 10], [25, 10, 10, 40])


def test_rolabelimg_angles_are_radians(tmp_path):
    with pytest.raises(InputError, match=r"object 1: .* the angle 45, which is not in radians"):
        load(tmp_path, "a.xml", xml(f"<robndbox>{tags('cx cy w h angle', (30, 30, 40, 10, 45))}</robndbox>"))


def test_labelme_3_leaves_out_deleted_objects_and_lines(tmp_path):
    triangle = points((0, 0), (8, 0), (8, 4))
    truth = load(tmp_path, "a.xml", xml(triangle, f"<deleted>1</deleted>{triangle}", points((0, 0), (5, 5))))
    assert matches(truth, [0, 0, 8, 4])
    assert "left out 2 shapes" in truth.warnings[0]


def test_xml_in_the_encoding_that_it_declares(tmp_path):
    text = xml(f"<difficult>Unspecified</difficult><bndbox>{LYING}</bndbox>").replace("cat", "港口")
    truth = load(tmp_path, "a.xml", f'<?xml version="1.0" encoding="GBK"?>{text}'.encode("gbk"))
    assert (truth.classes.names, truth.flags.tolist()) == (["港口"], [0])
    with pytest.raises(InputError, match="save the file as UTF-8"):
        load(tmp_path, "a.xml", text.encode("gbk"))


def test_a_polygon_cancels_only_its_own_rotation_in_coco():
    turned = {"image_id": 1, "category_id": 1, "bbox": [10, 25, 40, 10], "attributes": {"rotation": 90}}
    square = [60, 60, 80, 60, 80, 80, 60, 80]
    truth = {"annotations": [turned | {"segmentation": []}, turned | {"segmentation": [square]}]}
    found = [{"image_id": 1, "category_id": 1, "score": 1, "obb": corners} for corners in (STANDING, square)]
    for iou_type in ("obb", "polygon"):
        assert detval.evaluate(truth, found, iou_type=iou_type).metrics["AP"] == pytest.approx(1)


def cvat_image(shapes):
    return f'<annotations><image name="a.jpg" width="10" height="8">{shapes}</image></annotations>'


def test_cvat_groups_join_pieces_but_not_boxes(tmp_path):
    box = '<box label="cat" group_id="{}" xtl="{}" ytl="0" xbr="9" ybr="7"/>'
    piece = '<polygon label="cat" group_id="1" points="{0},0;{0},4;5,4"/>'
    shapes = piece.format(1) + piece.format(8) + box.format(2, 3) + box.format(2, 6)
    assert matches(load(tmp_path, "a.xml", cvat_image(shapes)), [1, 0, 7, 4], [3, 0, 6, 7], [6, 0, 3, 7])
    assert matches(load(tmp_path, "a.xml", cvat_image(piece.format(1) + box.format(1, 0))), [0, 0, 9, 7])


def test_cvat_masks_in_a_group_and_past_the_edge(tmp_path):
    mask = '<mask label="cat" group_id="1" rle="0, 4" left="{}" top="1" width="2" height="2"/>'
    truth = load(tmp_path, "a.xml", cvat_image(mask.format(0) + mask.format(9)))
    assert matches(truth, bitmap((0, 1, 2, 3), (9, 1, 10, 3)), iou_type="segm")


def test_cvat_frames_run_on_through_the_tasks_of_a_subset(tmp_path):
    tasks = [(2, "val", 0, ""), (9, "train", 0, ""), (2, "val", 1, "step=3")]
    listed = "".join(f"<task>{tags('size subset start_frame frame_filter', task)}</task>" for task in tasks)
    text = f"<annotations><meta><project><tasks>{listed}</tasks></project></meta></annotations>"
    assert load(tmp_path, "a.xml", text, split="val").images.ids == [f"frame_00000{n}" for n in (0, 1, 3, 6)]


def test_cvat_names_repeat_among_subsets(tmp_path):
    text = '<annotations><image name="a.png" subset="Train"/><image name="a.png" subset="Test"/></annotations>'
    truth = load(tmp_path, "a.xml", text, image_set=["Test/a.png"])
    assert [truth.images.ids[position] for position in truth.listed] == ["Test/a.png"]


def test_datumaro(tmp_path):
    box = {"type": "bbox", "label_id": 1, "bbox": [10, 25, 40, 10], "attributes": {"rotation": 90}}
    annotations = [box, {"type": "polygon", "label_id": 1, "points": [0, 0, 8, 0, 8, 4]}, {"type": "label"}]
    document = {
        "categories": {"label": {"labels": [{"name": "dog"}, {"name": "cat"}]}},
        "items": [{"id": "a", "annotations": annotations, "image": {"size": [80, 100]}}],
    }
    write(tmp_path, {"annotations/train.json": document | {"items": []}})
    truth = load(tmp_path, "annotations/val.json", document, split="val")
    assert matches(truth, [25, 10, 10, 40], [0, 0, 8, 4])
    assert truth.images.sizes.tolist() == [[100, 80]]


def test_labelme_groups_of_mixed_shapes_and_ignored_labels(tmp_path):
    Image.new("L", (2, 2), 1).save(stream := io.BytesIO(), "PNG")
    mask = {"shape_type": "mask", "points": [[6, 5], [7, 6]], "mask": base64.b64encode(stream.getvalue()).decode()}
    box = {"shape_type": "rectangle", "points": [[2, 2], [0, 0]]}
    shapes = [own | {"label": "cat", "group_id": 1} for own in (mask, box)] + [box | {"label": "__ignore__"}]
    truth = load(tmp_path, "a.json", {"shapes": shapes, "imageWidth": 10, "imageHeight": 8})
    assert matches(truth, bitmap((0, 0, 3, 3), (6, 5, 8, 7)), iou_type="segm")
    assert (truth.classes.names, "__ignore__" in truth.warnings[0]) == (["cat"], True)


def label_studio(tmp_path, **value):
    result = {"original_width": 10, "original_height": 8, "value": value | {"labels": ["cat"]}}
    return load(tmp_path, "a.json", [{"data": {"note": "x", "img": "a.jpg"}, "annotations": [{"result": [result]}]}])


def test_label_studio_negative_sizes(tmp_path):
    assert matches(label_studio(tmp_path, x=50, y=75, width=-30, height=-50), [2, 2, 3, 4])


def test_label_studio_vectors(tmp_path):
    corners = [(0, 0, None), (50, 50, 1), (50, 0, 0), (0, 50, 2)]
    vertices = [
        {"id": key, "x": x, "y": y, "prevPointId": last}
        for key, (x, y, last) in zip((0, 2, 1, 3), corners, strict=True)
    ]
    assert label_studio(tmp_path, vertices=vertices, closed=True).shapes.masks.polygons(0)[0].tolist() == pytest.approx(
        [0, 0, 5, 0, 5, 4, 0, 4]
    )
    vertices[2] |= {"isBezier": True, "controlPoint2": {"x": 100, "y": 0}}
    vertices[1] |= {"isBezier": True, "controlPoint1": {"x": 100, "y": 50}}
    assert matches(label_studio(tmp_path, vertices=vertices, closed=True), [0, 0, 8.75, 4])
    assert "left out 1 shape" in label_studio(tmp_path, vertices=vertices, closed=False).warnings[0]


def test_label_studio_brush(tmp_path):
    # What label-studio-sdk's mask2rle gives for this bitmap.
    packed = [0, 0, 1, 64, 57, 27, 254, 55, 0, 183, 255, 134, 192, 45, 255, 237, 48, 0]
    assert matches(label_studio(tmp_path, format="rle", rle=packed), bitmap((4, 1, 7, 3)), iou_type="segm")
    with pytest.raises(InputError, match="cut short"):
        label_studio(tmp_path, format="rle", rle=packed[:12])


def test_label_studio_csv_with_the_label_as_its_own_control(tmp_path):
    box = {"x": 10, "y": 25, "width": 20, "height": 50, "original_width": 10, "original_height": 8}
    cells = [json.dumps([box]), json.dumps([box | {"labels": ["cat"]}])]
    header = ["annotation_id", "id", "image", "box", "label"]
    truth = load(
        tmp_path, "a.csv", as_csv(header, [1, 1, "/data/upload/3/0a1b2c3d-a.jpg", *cells], [2, 2, "b.jpg", "", ""])
    )
    assert matches(truth, [1, 2, 2, 4])
    assert len(truth.images) == 2


VIA_SHAPES = [
    {"name": "rect", "x": 1, "y": 2, "width": 3, "height": 4},
    {"name": "polygon", "all_points_x": [0, 8, 8], "all_points_y": [0, 0, 4]},
    {"name": "ellipse", "cx": 20, "cy": 20, "rx": 10, "ry": 5, "theta": 0},
    {"name": "point", "cx": 1, "cy": 1},
]


def via_images(attributes, shapes=VIA_SHAPES):
    regions = [{"shape_attributes": shape, "region_attributes": attributes} for shape in shapes]
    return {"a.jpg12": {"filename": "a.jpg", "regions": regions, "file_attributes": {}}}


def via_exports():
    images = via_images({"kind": {"cat": True}, "note": ""})
    yield "export.json", images
    yield "project.json", {"_via_settings": {}, "_via_img_metadata": images}
    yield "version_1.json", {"a": {"filename": "a.jpg", "regions": dict(enumerate(images["a.jpg12"]["regions"]))}}
    cells = [["a.jpg", json.dumps(shape), '{"kind":"cat"}'] for shape in VIA_SHAPES]
    yield "export.csv", as_csv(["#filename", "region_shape_attributes", "region_attributes"], *cells)
    shapes = [[2, 1, 2, 3, 4], [7, 0, 0, 8, 0, 8, 4], [4, 20, 20, 10, 5], [1, 1, 1]]
    version_3 = {
        "project": {"vid_list": ["1"]},
        "attribute": {"1": {"aname": "kind", "options": {"0": "cat"}}},
        "file": {"5": {"fname": "a.jpg"}},
        "view": {"1": {"fid_list": [5]}},
        "metadata": {str(key): {"vid": "1", "z": [], "xy": xy, "av": {"1": "0"}} for key, xy in enumerate(shapes)},
    }
    yield "version_3.json", version_3


@pytest.mark.parametrize(("name", "content"), list(via_exports()))
def test_via(tmp_path, name, content):
    truth = load(tmp_path, name, content)
    assert matches(truth, [1, 2, 3, 4], [0, 0, 8, 4], [10, 15, 20, 10])
    assert "left out 1 shape" in truth.warnings[0]


def test_via_never_guesses_the_attribute_of_the_class(tmp_path):
    images = via_images({"pose": "asleep", "kind": "cat"}, VIA_SHAPES[:1])
    with pytest.raises(InputError, match='columns="class=pose" or columns="class=kind"'):
        load(tmp_path, "a.json", images)
    assert matches(load(tmp_path, "a.json", images, columns="class=kind"), [1, 2, 3, 4])
    assert matches(load(tmp_path, "a.json", via_images({}, VIA_SHAPES[:1])), [1, 2, 3, 4])


def test_createml_with_a_file_for_each_image(tmp_path):
    box = {"label": "cat", "coordinates": {"x": 5, "y": 5, "width": 4, "height": 2}}
    write(tmp_path, {"b.json": [{"image": "b.jpg", "annotations": []}]})
    truth = load(tmp_path, "a.json", [{"image": "a.jpg", "annotations": [box]}])
    assert (rows(truth), len(truth.images)) == ([("a", "cat", (3, 4, 7, 6))], 2)


def on_images(names, reference):
    truth = {"images": [{"id": key, "file_name": name} for key, name in enumerate(names)], "annotations": []}
    record = {"image_id": reference, "category_id": 1, "bbox": [0, 0, 1, 1], "score": 1}
    return detval.load_detections([record], truth | {"categories": [{"id": 1, "name": "cat"}]}).image.tolist()


@pytest.mark.parametrize(
    "renamed",
    [
        "my%20cat%20(1).jpg",
        r"images\0a1b2c3d-my_cat_1.jpg",
        "0a1b2c3d__my cat (1).jpg",
        f"my-cat-1-_jpg.rf.{'a1' * 16}.jpg",
    ],
)
def test_a_file_that_a_tool_renamed_on_either_side(renamed):
    assert on_images(["dog.jpg", renamed], "my cat (1).jpg") == [1]
    assert on_images(["dog.jpg", "my cat (1).jpg"], renamed) == [1]


def test_names_that_differ_only_in_what_looks_like_a_tools_mark():
    with pytest.raises(InputError, match="unknown"):
        on_images(["20240101-cam.jpg"], "20240102-cam.jpg")
    with pytest.raises(InputError, match="fits several images"):
        on_images(["20240101-cam.jpg", "20240102-cam.jpg"], "cam.jpg")


def test_via_polylines_that_go_round_an_object(tmp_path):
    around = {"name": "polyline", "all_points_x": [0, 8, 8, 0], "all_points_y": [0, 0, 4, 4]}
    truth = load(tmp_path, "a.json", via_images({}, [around, around | {"all_points_x": [0, 8, 8, 16]}]))
    assert matches(truth, [0, 0, 8, 4])
    assert ("left out 1 shape" in truth.warnings[0], "read 1 polyline" in truth.warnings[1]) == (True, True)
