"""What people's own scripts write: nested JSON, a `bbox` of any layout, and VOC XML with scores."""

import json

import pytest

import detval
from detval import InputError
from tests.builders.files import (
    DETECTIONS,
    HEIGHT,
    IMAGES,
    OBJECTS,
    WIDTH,
    centred,
    coco,
    fractions,
    in_image,
    line,
    rows,
    voc,
    write,
    xywh,
)

CORNERS = ("x1", "y1", "x2", "y2")
MANY = [("a 1", "cat", (float(x), 10.0, x + 30.0, 50.0)) for x in range(100, 120)]


def listed(image):
    return [{"label": name, "confidence": score, "bbox": xywh(box)} for name, box, score in in_image(image, DETECTIONS)]


def named(image, scene=DETECTIONS):
    return [
        {"name": name, "box2d": dict(zip(CORNERS, box, strict=True)), **({"score": score[0]} if score else {})}
        for name, box, *score in in_image(image, scene)
    ]


def found(tmp_path, files, **options):
    write(tmp_path, files)
    return rows(
        detval.load_detections(tmp_path / next(iter(files)) if len(files) == 1 else tmp_path, coco(), **options)
    )


NESTED = {
    "a list of images": [{"image": f"{image}.jpg", "count": 2, "detections": listed(image)} for image in IMAGES],
    "under a summary": {
        "model": {"path": "best.pt", "name": "small"},
        "classes": ["cat"],
        "errors": [],
        "results": [{"image_path": f"val/{image}.jpg", "tags": [], "found": named(image)} for image in IMAGES],
    },
    "by image": {image: listed(image) for image in IMAGES},
    "by image, in a record": {f"{image}.jpg": {"seconds": 0.1, "predictions": named(image)} for image in IMAGES},
    "by id, with the name inside": {str(i): {"file": image, "boxes": named(image)} for i, image in enumerate(IMAGES)},
    "a picture under any key": [{"name": f"{image}.jpg", "labels": named(image)} for image in IMAGES],
    "a record of the image": [{"image": {"path": image, "width": WIDTH}, "found": named(image)} for image in IMAGES],
    "as objects": [{"image": image, "objects": listed(image)} for image in IMAGES],
    "as annotations": [{"file_name": image, "annotations": listed(image)} for image in IMAGES],
    "a list for each field": {
        "results": [
            {"image": image, **{key: [own[key] for own in listed(image)] for key in ("label", "confidence", "bbox")}}
            for image in IMAGES
        ]
    },
    "as torchvision's": [
        {
            "path": image,
            "boxes": [box for _, box, _ in own],
            "labels": [row[0] for row in own],
            "scores": [row[2] for row in own],
        }
        for image, own in ((image, in_image(image, DETECTIONS)) for image in IMAGES)
    ],
    "an empty image first": [{"image": image, "detections": listed(image)} for image in IMAGES[::-1]],
    "lines": "".join(json.dumps({"image": image, "detections": listed(image)}) + "\n" for image in IMAGES),
}


@pytest.mark.parametrize("form", NESTED)
def test_nested_detections(tmp_path, form):
    options = {"box_format": "xyxy"} if form == "as torchvision's" else {}
    assert found(tmp_path, {"dt.json": NESTED[form]}, **options) == sorted(DETECTIONS)


@pytest.mark.parametrize(
    "content", [named, lambda image: {"predictions": listed(image)}, lambda image: {"file": image, "d": named(image)}]
)
def test_a_file_for_each_image(tmp_path, content):
    assert found(tmp_path, {f"{image}.json": content(image) for image in IMAGES}) == sorted(DETECTIONS)


def as_mmdetection(image):
    own = in_image(image, DETECTIONS)
    return {"labels": [row[0] for row in own], "scores": [row[2] for row in own], "bboxes": [row[1] for row in own]}


def as_roboflow(image):
    sides = ("x", "y", "width", "height")
    predictions = [
        {**dict(zip(sides, centred(box), strict=True)), "confidence": score, "class": name}
        for name, box, score in in_image(image, DETECTIONS)
    ]
    return {"image": {"width": WIDTH, "height": HEIGHT}, "predictions": predictions}


def as_csv(image, header="class,score,x1,y1,x2,y2\n"):
    return header + "".join(line(name, score, *box, between=",") for name, box, score in in_image(image, DETECTIONS))


@pytest.mark.parametrize(
    ("content", "suffix", "options"),
    [
        (as_mmdetection, "json", {"box_format": "xyxy"}),
        (as_roboflow, "json", {}),
        (as_csv, "csv", {}),
        (lambda image: as_csv(image, "kind,p,x1,y1,x2,y2\n"), "csv", {"detection_columns": "class=kind,score=p"}),
    ],
)
def test_a_frameworks_file_for_each_image(tmp_path, content, suffix, options):
    files = {f"{image}.{suffix}": content(image) for image in IMAGES}
    assert found(tmp_path, files, **options) == sorted(DETECTIONS)


@pytest.mark.parametrize("suffix", ["csv", "json"])
@pytest.mark.parametrize(("stems", "photo"), [(("train", "test"), "7"), (("day", "night"), "a.jpg")])
def test_files_of_many_images_are_not_taken_for_images(tmp_path, suffix, stems, photo):
    record = {"photo": photo, "x1": 1, "y1": 2, "x2": 30, "y2": 40}
    content = [record] if suffix == "json" else line(*record, between=",") + line(*record.values(), between=",")
    with pytest.raises(InputError, match=r"name (the )?one"):
        detval.load_ground_truth(write(tmp_path, {f"{stem}.{suffix}": content for stem in stems}))


def test_a_fault_in_one_images_table_names_its_file(tmp_path):
    with pytest.raises(InputError, match=r"café.csv: line 3"):
        found(tmp_path, {f"{image}.csv": as_csv(image).replace("0.875", "high") for image in IMAGES})


def test_batches_of_records_on_signed_urls(tmp_path):
    batches = [
        [{**own, "image_id": f"https://a.test/{image}.jpg?sig=a/b"} for own in listed(image)] for image in IMAGES
    ]
    assert found(tmp_path, {"dt.json": batches}) == sorted(DETECTIONS)


def test_centres_under_the_names_of_a_corner(tmp_path):
    text = "".join(line(image, name, score, *centred(box), between=",") for image, name, box, score in DETECTIONS)
    path = write(tmp_path, {"dt.csv": "image,class,score,left,top,width,height\n" + text}) / "dt.csv"
    with pytest.raises(InputError, match='Choose the other with detection_box_format="cxcywh"'):
        detval.evaluate(coco(), path)


def test_a_class_number_before_the_box_is_not_taken_for_a_corner(tmp_path):
    write(tmp_path, {"first.csv": "a.png,1,30,20,60,50\n", "last.csv": "a.png,30,20,60,50,1\n"})
    with pytest.raises(InputError, match='columns="image,class,xmin,ymin,xmax,ymax"'):
        detval.load_ground_truth(tmp_path / "first.csv")
    assert rows(detval.load_ground_truth(tmp_path / "last.csv")) == [("a", "1", (30, 20, 60, 50))]


def test_two_runs_in_a_folder_are_not_joined(tmp_path):
    with pytest.raises(InputError, match="not one for each image"):
        found(tmp_path, {"old.json": NESTED["by image"], "new.json": NESTED["by image"]})


def test_nested_ground_truth_has_sizes_splits_and_empty_images(tmp_path):
    def entry(image):
        boxes = named(image, [(*row[:2], fractions(row[2])) for row in OBJECTS])
        return {"file": image, "width": WIDTH, "height": HEIGHT, "marks": boxes}

    path = write(tmp_path, {"gt.json": {"train": [entry("café")], "val": list(map(entry, IMAGES))}}) / "gt.json"
    truth = detval.load_ground_truth(path, split="val")
    assert (rows(truth), list(truth.images.ids)) == (sorted(OBJECTS), IMAGES)
    with pytest.raises(InputError, match="split="):
        detval.load_ground_truth(path)


def test_nested_keys_may_be_named(tmp_path):
    def entry(image):
        by_class = {}
        for name, box, score in in_image(image, DETECTIONS):
            by_class.setdefault(name, []).append({"p": score, "rect": xywh(box)})
        return {"photo": image, "found": by_class}

    files, columns = {"dt.json": list(map(entry, IMAGES))}, "image=photo,score=p,bbox=rect"
    assert found(tmp_path, files, detection_columns=f"{columns},class=key") == sorted(DETECTIONS)
    with pytest.raises(InputError, match=r"under both 'cat' and 'traffic light'.*class=key"):
        found(tmp_path, files, detection_columns=columns)


def test_a_nested_record_without_its_box_is_refused(tmp_path):
    with pytest.raises(InputError, match="row 2: bbox"):
        found(tmp_path, {"dt.json": {"a 1.jpg": [*listed("a 1"), {"label": "cat", "confidence": 0.5}]}})


def test_nested_boxes_that_fit_two_layouts_need_a_word(tmp_path):
    def files(key):
        return {"dt.json": [{"file": "a 1", "found": [{"label": "cat", "score": 0.5, key: [5, 5, 190, 90]}]}]}

    assert found(tmp_path, files("bbox_xyxy")) == [("a 1", "cat", (5, 5, 190, 90), 0.5)]
    with pytest.raises(InputError, match='box_format="xyxy"'):
        found(tmp_path, files("bbox"))
    with pytest.raises(InputError, match='detection_columns="bbox=KEY"'):
        found(tmp_path, files("where"))


def corners_called_bbox(scene):
    return [{"image": image, "class": name, "confidence": 0.5, "bbox": box} for image, name, box in scene]


def test_many_detections_show_that_their_bbox_is_corners(tmp_path):
    assert found(tmp_path, {"dt.json": corners_called_bbox(MANY)}) == [(*row, 0.5) for row in MANY]


def test_a_few_are_refused_after_scoring():
    with pytest.raises(InputError, match='Choose the other with detection_box_format="xyxy"'):
        detval.evaluate(coco(MANY[:3]), corners_called_bbox(MANY[:3]))


def test_ground_truth_whose_cells_may_be_corners_is_refused(tmp_path):
    text = "image,class,bbox\n" + "".join(f"{image},{name},{line(*box)}" for image, name, box in MANY)
    path = write(tmp_path, {"gt.csv": text + "empty,,\n"}) / "gt.csv"
    with pytest.raises(InputError, match='box_format="xyxy"'):
        detval.load_ground_truth(path)
    assert rows(detval.load_ground_truth(path, box_format="xyxy")) == MANY


@pytest.mark.parametrize("place", ["<score>{}</score><bndbox>", "<bndbox><Confidence>{}</Confidence>"])
def test_voc_xml_with_scores(tmp_path, place):
    def scored(image):
        objects = (
            f"<object><name>{name}</name>{place.format(score)}<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax>"
            f"<ymax>{y2}</ymax></bndbox></object>"
            for name, (x1, y1, x2, y2), score in in_image(image, DETECTIONS)
        )
        return f"<annotation>{''.join(objects)}</annotation>"

    assert found(tmp_path, {f"{image}.xml": scored(image) for image in IMAGES}) == sorted(DETECTIONS)


def test_voc_xml_under_cvats_root(tmp_path):
    write(tmp_path, {f"{image}.xml": voc(image).replace("annotation>", "annotations>") for image in IMAGES})
    assert rows(detval.load_ground_truth(tmp_path)) == sorted(OBJECTS)


def test_tensorflows_label_map(tmp_path):
    label_map = (
        "# item { id: 9 name: 'old' }\nitem {\n  id: 1\n  name: 'traffic light'\n}\n"
        'item{name:"/m/01yrx" id:3 display_name:"cat" keypoints { id: 0 label: "nose" }}'
    )
    table = "image,class_id,xmin,ymin,xmax,ymax\na,3,1,2,30,40\nb,1,1,2,30,40\n"
    write(tmp_path, {"map.pbtxt": label_map, "gt.csv": table})
    truth = detval.load_ground_truth(tmp_path / "gt.csv", names=tmp_path / "map.pbtxt")
    assert [row[:2] for row in rows(truth)] == [("a", "cat"), ("b", "traffic light")]
