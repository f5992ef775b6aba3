"""Text files and tables: YOLO, per-image boxes, the devkits' results, CSV, and the files that options name."""

import numpy as np
import pytest
from PIL import Image

import detval
from detval import InputError
from detval.formats.shared.names import read_names
from tests.builders import files as scene
from tests.builders.files import (
    CLASSES,
    GROUND_TRUTHS,
    OBJECTS,
    PICTURES,
    SIZES,
    coco,
    line,
    picture,
    rows,
    write,
    yolo,
)

CAT = ("a 1", "cat", (10.5, 20, 60, 70))
NAMES = f"names: {CLASSES}\n"


@pytest.mark.parametrize(
    "text",
    [
        "cat 0.5 10.5 20 60 70",
        "cat\t0.5\t10.5\t20\t60\t70",
        "cat, 0.5, 10.5, 20, 60, 70",
        "cat;0,5;10,5;20;60;70",
        "cat 0,5 10,5 20 60 70",
        '"cat" 5e-1 1.05e+01 20.0 60 70',
        "cat 10.5 20 60 70 0.5",
        "Run 3\nclass score x1 y1 x2 y2\ncat 0.5 10.5 20 60 70",
        "#cat 0.9 1 2 3 4\ncat 0.5 10.5 20 60 70",
    ],
)
def test_lines(tmp_path, text):
    detections = detval.load_detections(write(tmp_path, {"a 1.txt": text}), coco(), box_format="xyxy")
    assert rows(detections) == [(*CAT, 0.5)]


@pytest.mark.parametrize("bad", ["cat 0.5 10 20", "cat 0.5 1O 20 60 70", "cat 0.5x 10y 20z 60 70", "cat 10 20 60 70"])
def test_a_damaged_first_line_is_not_a_title(tmp_path, bad):
    with pytest.raises(InputError, match=r"a 1\.txt: line 2: found"):
        detval.load_detections(write(tmp_path, {"a 1.txt": f"\n{bad}\ncat 0.5 10 20 60 70"}), coco(), box_format="xyxy")


def test_boxes_that_may_be_corners_or_sizes(tmp_path):
    with pytest.raises(InputError, match='box_format="xywh"'):
        detval.load_ground_truth(write(tmp_path, GROUND_TRUTHS["text"]))


@pytest.mark.parametrize(
    ("text", "box_format"),
    [
        ("cat 0.9 0.1 0.2 0.1 0.2\ncat 0.8 0.9 0.9 0.1 0.1", None),
        ("cat 0.9 0.05 0.1 0.15 0.3\ncat 0.8 0.85 0.85 0.95 0.95", "xyxy"),
        ("cat 0.05 0.1 0.15 0.3 0.9\ncat 0.85 0.85 0.95 0.95 0.8", "xyxy"),
        ("cat 0.1 0.2 0.1 0.2 0.9\ncat 0.9 0.9 0.1 0.1 0.8", None),
    ],
)
def test_normalised_detections_with_the_score_at_either_end(tmp_path, text, box_format):
    detections = detval.load_detections(write(tmp_path, {"a 1.txt": text}), coco(), box_format=box_format)
    assert rows(detections)[0] == ("a 1", "cat", (10, 10, 30, 30), 0.9)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Image,Class,Conf,X Min,Y Min,X Max,Y Max\na 1,cat,0.5,10.5,20,60,70", {}),
        ("Run 3;\n\nfilename;label;score;x1;y1;x2;y2\na 1.jpg;cat;0,5;10,5;20;60;70\n;;;;;;", {}),
        ("image_id\tcategory_id\tscore\tleft\ttop\twidth\theight\n1.0\t2\t0.5\t10.5\t20\t49.5\t50", {}),
        (",image,name,class,confidence,xcenter,ycenter,width,height\n0,a 1,cat,15,0.5,35.25,45,49.5,50", {}),
        ('image,label,score,bbox\na 1,cat,0.5,"[10.5, 20, 60, 70]"', {"box_format": "xyxy"}),
        ("ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na 1,cat,0.5,0.0525,0.3,0.2,0.7", {}),
        ("ImageID,PredictionString\na 1,cat 0.5 0.0525 0.2 0.3 0.7\nempty,", {}),
        ("image,class,score,x1,y1,x2,y2\na 1,cat,0.5,10.5,20,60,70" + "\nempty,,,,,," * 200, {}),
    ],
)
def test_tables(tmp_path, text, options):
    path = write(tmp_path, {"dt": text}) / "dt"
    assert rows(detval.load_detections(path, coco(), **options)) == [(*CAT, 0.5)]


def test_a_comma_that_may_mark_thousands(tmp_path):
    write(tmp_path, {"gt.csv": 'image,class,x1,y1,x2,y2\na,cat,1,2,"1,234",4\na,cat,1,2,900,4'})
    with pytest.raises(InputError, match="line 2: x2: found '1,234'"):
        detval.load_ground_truth(tmp_path)
    write(tmp_path, {"sizes.csv": 'image,width,height\na 1,"1,920","1,080"'})
    with pytest.raises(InputError, match="line 2: width: found '1,920'"):
        detval.load_ground_truth(coco(), image_sizes=tmp_path / "sizes.csv")


def test_a_width_beside_corners_may_be_the_boxs(tmp_path):
    write(tmp_path, {"gt.csv": "image,class,x1,y1,x2,y2,width,height\na,cat,0,0,5,5,5,5\na,cat,0,0,9,9,9,9"})
    assert np.isnan(detval.load_ground_truth(tmp_path).images.sizes).all()


def test_two_unicode_forms_are_one_name(tmp_path):
    write(tmp_path, {"gt.csv": "image,class,x1,y1,x2,y2\né,ñ,0,0,5,5\ne\u0301,n\u0303,0,0,9,9"})
    truth = detval.load_ground_truth(tmp_path)
    assert (truth.images.ids, truth.classes.names) == (["é"], ["ñ"])


def test_a_note_beside_a_table(tmp_path):
    files = GROUND_TRUTHS["csv"] | {"notes.txt": "Checked on 2 May 2024."}
    assert rows(detval.load_ground_truth(write(tmp_path, files))) == sorted(OBJECTS)


def test_retinanet_table_without_a_header(tmp_path):
    truth = detval.load_ground_truth(write(tmp_path, {"gt.csv": "a 1.jpg,10.5,20,60,70,cat\nb.jpg,,,,,\n"}))
    assert (rows(truth), len(truth.images)) == ([CAT], 2)


def test_roboflows_keras_export(tmp_path):
    write(tmp_path, {"_annotations.txt": "a 1.jpg 10.5,20,60,70,1 0,0,5,5,0\nb.jpg \n", "_classes.txt": "dog\ncat"})
    truth = detval.load_ground_truth(tmp_path)
    assert (rows(truth), len(truth.images)) == ([CAT, ("a 1", "dog", (0, 0, 5, 5))], 2)


def test_dota(tmp_path):
    write(
        tmp_path, {"gt/P1.txt": "imagesource:GoogleEarth\ngsd:0.1\n0 0 9 0 9 9 0 9 ship 0\n20 0 29 0 29 9 20 9 ship 2"}
    )
    write(tmp_path, {"dt/Task1_ship.txt": "P1 0.9 20 0 29 0 29 9 20 9\nP1 0.8 0 0 9 0 9 9 0 9"})
    result = detval.evaluate(tmp_path / "gt", tmp_path / "dt")
    assert (result.protocol.name, result.metrics["mAP"]) == ("dota", pytest.approx(1))


def test_a_result_file_named_only_for_its_class_is_not_left_out(tmp_path):
    files = {name.replace("comp4_det_test_cat", "cat"): text for name, text in scene.DETECTION_FILES["devkit"].items()}
    assert rows(detval.load_detections(write(tmp_path, files), coco())) == sorted(scene.DETECTIONS)


def test_two_runs_in_one_folder(tmp_path):
    write(tmp_path, dict.fromkeys(["comp3_det_test_cat.txt", "comp4_det_test_cat.txt"], "café 0.5 1 2 3 4"))
    with pytest.raises(InputError, match="both hold the class 'cat'"):
        detval.load_detections(tmp_path, coco())


@pytest.mark.parametrize(
    "val",
    ["images/val", "../images/val", "[images/val/x, images/val/y]", "relative.txt", "elsewhere.txt"],
)
def test_data_yaml(tmp_path, val):
    places = dict(zip(scene.IMAGES, "xyy", strict=True))
    files = {f"labels/val/{places[name[:-4]]}/{name}": text for name, text in yolo().items()}
    files |= {f"images/val/{place}/{image}.png": picture() for image, place in places.items()}
    for name, start in [("relative.txt", "."), ("elsewhere.txt", "/home/kim/pets")]:
        files[name] = "".join(f"{start}/images/val/{place}/{image}.png\n" for image, place in places.items())
    files |= {"labels/train/t.txt": "0 0.5 0.5 1 1", "data.yaml": f"path: /home/kim/pets\nval: {val}\n{NAMES}"}
    truth = detval.load_ground_truth(write(tmp_path, files) / "data.yaml")
    assert (rows(truth), len(truth.images)) == (sorted(OBJECTS), 3)


def test_data_yaml_without_names(tmp_path):
    write(tmp_path, yolo(folder="labels/") | PICTURES | {"data.yaml": "val: images\nnc: 3"})
    assert rows(detval.load_ground_truth(tmp_path / "data.yaml", names=CLASSES)) == sorted(OBJECTS)


def test_several_splits(tmp_path):
    files = yolo(folder="valid/labels/") | {"train/labels/t.txt": "0 0.5 0.5 1 1", "classes.txt": "\n".join(CLASSES)}
    archive = scene.zipped(tmp_path / "export.zip", files)
    with pytest.raises(InputError, match=r'split: train; valid\. Choose with split="train" or split="valid"'):
        detval.load_ground_truth(archive)
    assert len(detval.load_ground_truth(archive / "valid")) == len(OBJECTS)
    assert len(detval.load_ground_truth(archive, split="val")) == len(OBJECTS)
    with pytest.raises(InputError, match="no such file or folder"):
        detval.load_ground_truth(archive / "val")


def test_label_studios_yolo_export(tmp_path):
    notes = {"notes.json": {"categories": [{"id": 0, "name": CLASSES[0]}], "info": {}}}
    assert rows(detval.load_ground_truth(write(tmp_path, GROUND_TRUTHS["yolo"] | notes))) == sorted(OBJECTS)


@pytest.mark.parametrize(
    ("points", "settings", "expected"),
    [
        ("0.1 0.1 2 0.2 0.2 0", "", [20, 10, 2, 40, 20, 0]),
        ("0.1 0.1 0.2 0.2", "kpt_shape: [2, 2]", [20, 10, 1, 40, 20, 1]),
    ],
)
def test_pose_rows_are_not_polygons(tmp_path, points, settings, expected):
    files = {"labels/a 1.txt": f"1 0.5 0.5 0.5 0.5 {points}", "data.yaml": NAMES + settings, **PICTURES}
    truth = detval.load_ground_truth(write(tmp_path / "gt", files) / "labels", iou_type="bbox")
    assert rows(truth) == [("a 1", "cat", (50, 25, 150, 75))]
    assert truth.shapes.keypoints.values == pytest.approx(expected)
    predictions = write(tmp_path / "dt", {"a 1.txt": f"1 0.5 0.5 0.5 0.5 {points} 0.9"})
    assert rows(detval.load_detections(predictions, truth)) == [("a 1", "cat", (50, 25, 150, 75), 0.9)]


def test_a_long_polygon_with_commas(tmp_path):
    truth = detval.load_ground_truth(write(tmp_path, {"a.txt": line(0, *[0.1, 0.2, 0.5, 0.6] * 60, between=",")}))
    assert rows(truth) == [("a", "0", (0.1, 0.2, 0.5, 0.6))]


def test_one_label_file_in_pixels(tmp_path):
    write(tmp_path, {"a.txt": "0 0.5 0.5 0.2 0.2\n" * 100, "b.txt": "0 50 50 20 20\n"})
    with pytest.raises(InputError, match=r"b\.txt: line 1: box: found .*expected fractions"):
        detval.load_ground_truth(tmp_path)


def test_sizes_follow_the_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    write(tmp_path, {"labels/a.txt": "0 0.5 0.5 1 1", "images/a.JPG": picture(40, 30, "JPEG", exif=exif)})
    assert rows(detval.load_ground_truth(tmp_path / "labels")) == [("a", "0", (0, 0, 30, 40))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "s.csv",
            scene.table(",id,file_name,Width,Height", [(i, i, f"{n}.jpg", 200, 100) for i, n in enumerate(SIZES)]),
        ),
        ("s.json", SIZES),
        ("s.json", coco()),
        ("s.json", coco()["images"]),
    ],
)
def test_sizes_files(tmp_path, name, content):
    write(tmp_path, yolo(folder="labels/") | {name: content})
    truth = detval.load_ground_truth(tmp_path / "labels", names=CLASSES, image_sizes=tmp_path / name)
    assert rows(truth) == sorted(OBJECTS)


def test_an_id_does_not_take_the_size_of_a_file_with_that_number():
    document = {"images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "7.jpg"}], "annotations": []}
    sizes = detval.load_ground_truth(document, image_sizes={"7.jpg": (4, 3)}).images.sizes
    np.testing.assert_array_equal(sizes, [[np.nan, np.nan], [4, 3]])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("n.txt", "# Classes\nno\n\n#\n", {0: "no", 1: "#"}),
        ("n.txt", "1 cat\n3: stop sign", {1: "cat", 3: "stop sign"}),
        ("n.txt", "1 euro\n2 euro", {0: "1 euro", 1: "2 euro"}),
        ("n.csv", "Pets\nName;ID\ncat;1\ndog;0", {0: "dog", 1: "cat"}),
        ("n.csv", "0,dog\n1,cat", {0: "dog", 1: "cat"}),
        ("n.yaml", "names: [no, 007]", {0: "no", 1: "007"}),
        ("n.json", '{"1": "cat", "0": "dog"}', {0: "dog", 1: "cat"}),
    ],
)
def test_names_files(tmp_path, name, text, expected):
    classes = read_names(write(tmp_path, {name: text}) / name)
    assert dict(zip(classes.ids, classes.names, strict=True)) == expected


@pytest.mark.parametrize("drawn", GROUND_TRUTHS)
def test_image_set(tmp_path, drawn):
    truth = write(tmp_path / "gt", GROUND_TRUTHS[drawn])
    options = {"image_set": iter(["café"]), **scene.options_for(drawn)}
    result = detval.evaluate(truth, scene.NAMED_RESULTS[2:], "voc12", **options)
    assert (result.per_class["cat"]["AP"], result.metrics["mAP"]) == (0, 0.5)


@pytest.mark.parametrize(("image_set", "message"), [([], "found \\[\\]"), (5, "image_set"), (["b"], "found 'b'")])
def test_bad_image_sets(tmp_path, image_set, message):
    with pytest.raises(InputError, match=message):
        detval.load_ground_truth(write(tmp_path, GROUND_TRUTHS["csv"]), image_set=image_set)


@pytest.mark.parametrize("drawn", ["csv", "coco", "voc"])
def test_image_labels_however_the_boxes_spell_images_and_classes(tmp_path, drawn):
    truth = write(tmp_path / "gt", GROUND_TRUTHS[drawn])
    labels = write(tmp_path, {"labels.csv": "ImageID,LabelName,Confidence\na 1,Piñata,0"}) / "labels.csv"
    records = [*scene.NAMED_RESULTS, {"image_id": "a 1", "category": "piñata", "bbox": [0, 0, 9, 9], "score": 1}]
    assert detval.evaluate(truth, records, "openimages").per_class["piñata"]["AP"] == 1
    assert detval.evaluate(truth, records, "openimages", image_labels=labels).per_class["piñata"]["AP"] == 0.5


@pytest.mark.parametrize("drawn", ["csv", "coco"])
def test_hierarchy(tmp_path, drawn):
    tree = {"LabelName": "all", "Subcategory": [{"LabelName": "animal", "Subcategory": [{"LabelName": "cat"}]}]}
    write(tmp_path, {"tree.json": tree})
    truth = detval.load_ground_truth(write(tmp_path / "gt", GROUND_TRUTHS[drawn]), hierarchy=tmp_path / "tree.json")
    assert rows(truth) == sorted([*OBJECTS, *((image, "animal", box) for image, name, box in OBJECTS if name == "cat")])


def test_xml_files_that_share_a_parser_stay_apart(tmp_path):
    box = "<bndbox>\n\t<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    whole = f"<annotation>\n\t<object><name>a\tb\n</name>{box}</object>\n</annotation>\n"
    (tmp_path / "1.xml").write_text(f'<?xml version="1.0"?>\n{whole}')
    (tmp_path / "2.xml").write_text(whole)
    assert detval.load_ground_truth(tmp_path).classes.names == ["a\tb"]
    for first, second in ((f"{whole}<!--", f"-->{whole}"), (whole[:-14], "</annotation>"), (whole * 2, whole)):
        (tmp_path / "1.xml").write_text(first)
        (tmp_path / "2.xml").write_text(second)
        with pytest.raises(detval.InputError, match=r"1\.xml: not valid XML"):
            detval.load_ground_truth(tmp_path)
