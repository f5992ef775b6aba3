"""Tables whose columns say more than an image, a class and a box."""

import math

import pytest

import detval
from detval import InputError
from tests.builders.files import write

CORNERS = "xmin,ymin,xmax,ymax"


def score(tmp_path, truth, found, **options):
    write(tmp_path, {"gt.csv": truth, "dt.csv": found} if isinstance(found, str) else {"gt.csv": truth})
    return detval.evaluate(tmp_path / "gt.csv", tmp_path / "dt.csv" if isinstance(found, str) else found, **options)


@pytest.mark.parametrize(
    ("columns", "box", "protocol"),
    [
        ("image_id,label_name", "10,10,30,30", "coco"),
        ("image_id,label_name", ".1,.1,.3,.3", "coco"),
        ("ImageID,LabelName", "10,10,30,30", "coco"),
        ("ImageID,LabelName", ".1,.1,.3,.3", "openimages"),
    ],
)
def test_only_open_images_tables_pick_its_protocol(tmp_path, columns, box, protocol):
    truth = f"{columns},{CORNERS}\na,cat,{box}\nb,dog,{box}\n"
    found = f"{columns},score,{CORNERS}\na,cat,.5,{box}\nb,dog,.5,{box}\nb,cat,.9,{box}\na,dog,.9,{box}\n"
    result = score(tmp_path, truth, found)
    assert result.protocol.name == protocol
    assert result.metrics[result.headline] == pytest.approx(1 if protocol == "openimages" else 0.5)


@pytest.mark.parametrize("columns", ["video,frame", "sequence,frame_id", "folder,filename", "image_id,filename"])
@pytest.mark.parametrize(("first", "second", "ap"), [(1, 2, 1), (2, 1, 0)])
def test_images_that_share_a_name_stay_apart(tmp_path, columns, first, second, ap):
    truth = f"{columns},class,{CORNERS}\n1,7,car,10,10,30,30\n2,7,car,50,50,70,70\n"
    found = f"{columns},class,score,{CORNERS}\n{first},7,car,.9,10,10,30,30\n{second},7,car,.8,50,50,70,70\n"
    assert score(tmp_path, truth, found).metrics["AP"] == pytest.approx(ap)


@pytest.mark.parametrize("image", [5, "a.jpg"])
@pytest.mark.parametrize("category", [3, "cat"])
def test_ids_and_names_both_join(tmp_path, image, category):
    truth = f"image_id,filename,category_id,category_name,{CORNERS}\n5,a.jpg,3,cat,0,0,9,9\n6,b.jpg,1,dog,0,0,9,9\n"
    truth += "7,c.jpg,,,,,,\n"
    found = [{"image_id": image, "category_id": category, "bbox": [0, 0, 9, 9], "score": 0.5}]
    result = score(tmp_path, truth, found, image_set=["a.jpg", "b.jpg", "c.jpg", "d.jpg"])
    assert {name: row["AP"] for name, row in result.per_class.items()} == pytest.approx({"cat": 1, "dog": 0})
    assert result.to_dict()["images"] == 4


def test_names_decide_between_two_numberings(tmp_path):
    header = "image_id,filename,class_id,class_name"
    truth = f"{header},{CORNERS}\n1,a.jpg,0,cat,0,0,9,9\n2,b.jpg,1,dog,20,20,29,29\n"
    found = f"{header},score,{CORNERS}\n2,a.jpg,1,cat,.9,0,0,9,9\n1,b.jpg,0,dog,.9,20,20,29,29\n"
    assert score(tmp_path, truth, found).metrics["AP"] == pytest.approx(1)


SHIP = {"image_id": "a", "category_id": "ship", "bbox": [30, 45, 40, 10], "score": 0.9}


@pytest.mark.parametrize(
    "found",
    [
        f"image,class,score,cx,cy,w,h,angle\na,ship,.9,50,50,40,10,{math.pi / 6}\n",
        f"image,class,score,{CORNERS},rotation\na,ship,.9,30,45,70,55,30\n",
        [SHIP | {"angle": math.pi / 6}],
        [SHIP | {"segmentation": [], "attributes": {"rotation": 30}}],
    ],
)
@pytest.mark.parametrize(("degrees", "ap"), [(30, 1), (-30, 0)])
def test_an_angle_in_a_field_of_its_own(tmp_path, found, degrees, ap):
    truth = f"image,class,cx,cy,w,h,theta\na,ship,50,50,40,10,{math.radians(degrees)}\nb,,,,,,\n"
    source = found if isinstance(found, str) else write(tmp_path, {"dt.json": found}) / "dt.json"
    options = {} if "rotation" in str(found) else {"angle_format": "radians-cw"}
    result = score(tmp_path, truth, source, iou_type="obb", **options)
    assert (result.metrics["AP"], result.warnings) == (pytest.approx(ap), [])


def test_upright_boxes_under_obb_are_named(tmp_path):
    result = score(tmp_path, "image,class,cx,cy,w,h,angle\na,ship,50,50,40,10,1\n", [SHIP], iou_type="obb")
    assert "no corners or angle for any of the 1 detection" in result.warnings[0]


def test_a_normalised_box_cannot_be_turned(tmp_path):
    with pytest.raises(InputError, match="an angle on a normalised box"):
        score(tmp_path, "image,class,cx,cy,w,h,angle\na,ship,.5,.5,.4,.1,1\n", [], iou_type="obb")
