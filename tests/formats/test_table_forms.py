"""Tables in every form: named columns, no header, no class, boxes in one cell, workbooks, Parquet and frames."""

import io
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import detval
from detval import InputError
from tests.builders.files import DETECTIONS, IMAGES, MEAN_AP, OBJECTS, coco, in_image, line, rows, table, write, xywh

CORNERS = ["xmin", "ymin", "xmax", "ymax"]
FOUND = pd.DataFrame([(*row[:2], row[3], *row[2]) for row in DETECTIONS], columns=["image", "class", "score", *CORNERS])
DRAWN = pd.DataFrame([(*row[:2], *row[2]) for row in OBJECTS], columns=["image", "class", *CORNERS])


def load(tmp_path, text, **options):
    return detval.load_ground_truth(write(tmp_path, {"gt.csv": text}) / "gt.csv", **options)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", "image,-,class,left,top,width,height"),
        ("a,b,c,d,e,f,g\n", ["image", "-", "class", "xmin", "ymin", "width", "height"]),
        ("photo,label,Object Kind,left,top,w,h\n", "image=photo, class=object kind"),
        (
            "file,label,class,links,oben,breite,height\n",
            {"class": "class", "left": "links", "top": "oben", "width": "breite"},
        ),
    ],
)
def test_columns(tmp_path, header, columns):
    text = header + "".join(line(image, "x", name, *xywh(box), between=",") for image, name, box in OBJECTS)
    assert rows(load(tmp_path, text, columns=columns)) == sorted(OBJECTS)
    with pytest.raises(InputError, match="columns="):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("image,klass", "found 'klass', expected - or one of image"),
        ("image,class=kind", "expected fields in order"),
        ("left,xmin", "xmin twice"),
        ("class=kind", "no column 'kind'"),
        ("image,class,xmin,ymin,xmax,ymax,-", "rows of 7 cells"),
        ("image,class,xmin,ymin,xmax", "found the columns|6 fields"),
    ],
)
def test_bad_columns(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, DRAWN.to_csv(index=False), columns=columns)


def test_known_tables_without_a_header(tmp_path):
    truth = load(tmp_path, "a.jpg,-2,0,9,9,cat,40,30,\n")
    assert (rows(truth), truth.images.sizes.tolist()) == ([("a", "cat", (-2, 0, 9, 9))], [[40, 30]])
    automl = "TRAIN,gs://b/a.jpg,cat,0,0,,,1,1,,\nVALIDATE,gs://b/b.jpg,dog,0,0,,,.5,1,,\n"
    assert rows(load(tmp_path, automl, split="val")) == [("b", "dog", (0, 0, 0.5, 1))]


def test_a_column_of_splits(tmp_path):
    text = DRAWN.assign(split=["train", "train", "test", "test"]).to_csv(index=False)
    with pytest.raises(InputError, match='split="test" or split="train"'):
        load(tmp_path, text)
    assert [len(load(tmp_path, text, **own)) for own in ({"split": "test"}, {"columns": "split=-"})] == [2, 4]


def test_a_table_without_classes():
    cats, found = DRAWN[DRAWN["class"] == "cat"], FOUND[FOUND["class"] == "cat"]
    for sides in [(cats.drop(columns="class"), found), (cats, found.drop(columns="class"))]:
        assert detval.evaluate(*sides, "voc12").metrics["mAP"] == 0.25
    pooled = detval.evaluate(DRAWN, FOUND, class_agnostic=True).metrics["AP"]
    for sides in [(DRAWN.drop(columns="class"), FOUND), (DRAWN, FOUND.drop(columns="class"))]:
        assert detval.evaluate(*sides, class_agnostic=True).metrics["AP"] == pooled
        with pytest.raises(InputError, match=r'no column for the class.*columns="class=HEADING"'):
            detval.evaluate(*sides)


def test_an_unknown_heading_is_not_taken_for_no_class():
    sides = [frame.rename(columns={"class": "species"}) for frame in (DRAWN, FOUND)]
    with pytest.raises(InputError, match='columns="class=species" or columns="class=-"'):
        detval.evaluate(*sides)


def test_rows_that_say_that_nothing_was_found(tmp_path):
    head = "image,class,x1,y1,x2,y2\na,cat,0,0,9,9\n"
    truth = load(tmp_path, f"{head}b,No finding,,,,\nc,,NA,NA,NA,NA\n")
    assert (truth.images.ids, truth.classes.names, truth.warnings) == (["a", "b", "c"], ["cat"], ())
    assert "'healthy'" in load(tmp_path, f"{head}b,healthy,,,,\n").warnings[0]
    for damaged in ("b,cat,,,,", "a,dog,,,,"):
        with pytest.raises(InputError, match="line 3: bbox"):
            load(tmp_path, head + damaged)


CELLS = {
    "semicolons": lambda boxes: ";".join(" ".join(map(str, box)) for box in boxes) or "no_box",
    "nested lists": str,
    "Python's dicts": lambda boxes: str([dict(zip(("x", "y", "width", "height"), box, strict=True)) for box in boxes]),
    "JSON": lambda boxes: json.dumps([dict(zip(("left", "top", "w", "h"), box, strict=True)) for box in boxes]),
}


@pytest.mark.parametrize("spelling", CELLS)
def test_boxes_in_one_cell(tmp_path, spelling):
    cells = [
        (own, str([name for name, _ in in_image(own)]), CELLS[spelling]([xywh(box) for _, box in in_image(own)]))
        for own in IMAGES
    ]
    truth = load(tmp_path, pd.DataFrame(cells, columns=["image", "labels", "boxes"]).to_csv(index=False))
    assert (rows(truth), len(truth.images)) == (sorted(OBJECTS), 3)


def test_eight_numbers_in_a_cell_are_not_two_boxes(tmp_path):
    with pytest.raises(InputError, match=r"line 2: bbox: .*four numbers for each box"):
        load(tmp_path, "image,class,bbox\na,cat,0 0 9 0 9 9 0 9\n")


def test_prediction_strings(tmp_path):
    def read(cell, truth=None, **options):
        found = write(tmp_path, {"dt.csv": f"image_id,PredictionString\na 1,{cell}\ncafé,no_box\nempty,\n"})
        return [row[1:] for row in rows(detval.load_detections(found, truth or coco(), **options))]

    one_class = coco([], classes=["cat"])
    assert read("cat 0.5 1 2 4 8 " * 5) == [("cat", (1, 2, 4, 8), 0.5)] * 5
    assert read("cat 0.5 1 2 4 8", box_format="xywh") == [("cat", (1, 2, 5, 10), 0.5)]
    assert read("0.5 10 20 4 8 " * 6, one_class) == [("cat", (10, 20, 14, 28), 0.5)] * 6
    assert len(read("cat 0.5 10 20 40 80 " * 10_000)) == 10_000
    with pytest.raises(InputError, match="line 2: found 7 values"):
        read("cat 0.5 1 2 4 8 9")
    with pytest.raises(InputError, match='box_format="xywh" or box_format="cxcywh"'):
        read("cat 0.5 10 20 4 8")


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for cells in lines:
            sheet.append(cells)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def lines_of(frame):
    return [list(frame.columns), *frame.to_numpy().tolist()]


FILES = {
    "t.parquet": lambda frame: frame.to_parquet(),
    "t.xlsx": lambda frame: workbook(Notes=[["Checked in May"]], Boxes=[["A title"], [], *lines_of(frame)]),
    "t.json": lambda frame: frame.to_json(orient="records"),
    "t.jsonl": lambda frame: frame.to_json(orient="records", lines=True),
    "columns.json": lambda frame: frame.to_json(),
}
IN_MEMORY = {
    "pandas": lambda frame: frame,
    "indexed": lambda frame: frame.set_index("image"),
    "nullable": lambda frame: frame.convert_dtypes().astype({"class": "category"}),
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "lists": lambda frame: frame.to_dict("list"),
    "arrays": lambda frame: {"box": frame[CORNERS].to_numpy() @ _TO_SIZES, **frame.drop(columns=CORNERS)},
    "records": lambda frame: frame.to_dict("records"),
    "nested": lambda frame: [
        {**{k: v for k, v in row.items() if k not in CORNERS}, "box": {k: row[k] for k in CORNERS}}
        for row in frame.to_dict("records")
    ],
}
_TO_SIZES = np.array([[1, 0, -1, 0], [0, 1, 0, -1], [0, 0, 1, 0], [0, 0, 0, 1]])


@pytest.mark.parametrize("name", FILES)
def test_tables_in_other_files(tmp_path, name):
    write(tmp_path, {f"gt/{name}": FILES[name](DRAWN), f"dt/{name}": FILES[name](FOUND)})
    truth = detval.load_ground_truth(tmp_path / "gt" / name)
    assert (rows(truth), rows(detval.load_detections(tmp_path / "dt" / name, truth))) == (
        sorted(OBJECTS),
        sorted(DETECTIONS),
    )


def test_a_workbook_with_two_tables(tmp_path):
    path = write(tmp_path, {"t.xlsx": workbook(First=lines_of(DRAWN), Second=lines_of(DRAWN[:1]))}) / "t.xlsx"
    with pytest.raises(InputError, match=r"First.*Second"):
        detval.load_ground_truth(path)
    assert len(detval.load_ground_truth(path / "Second")) == 1


@pytest.mark.parametrize("form", IN_MEMORY)
def test_tables_in_memory_in_one_call_and_in_batches(form):
    make = IN_MEMORY[form]
    before = FOUND.copy()
    result = detval.evaluate(make(DRAWN), make(FOUND), "voc12")
    assert (result.metrics["mAP"], result.errors().ap) == pytest.approx((MEAN_AP, MEAN_AP))
    with_targets, with_truth = detval.Evaluator(protocol="voc12"), detval.Evaluator(coco(), "voc12")
    for image in IMAGES[:2]:
        found = make(FOUND[FOUND["image"] == image])
        with_targets.update(found, make(DRAWN[DRAWN["image"] == image]))
        with_truth.update(found)
    assert with_targets.compute().metrics == with_truth.compute().metrics == pytest.approx(result.metrics)
    assert FOUND.equals(before)


def test_a_bad_cell_of_a_frame_is_named():
    with pytest.raises(InputError, match="detections: row 2: score: found 'high'"):
        detval.load_detections(FOUND.assign(score=[0.5, 0.5, "high", 0.5]), coco())
    with pytest.raises(InputError, match="3 values in the column 'score', expected 4"):
        detval.load_detections(FOUND.to_dict("list") | {"score": [0.5] * 3}, coco())


def test_frames_of_one_video_file(tmp_path):
    assert (
        len(
            load(
                tmp_path, table("file,frame,class,x1,y1,x2,y2", [("v.mp4", i, "cat", 0, 0, 9, 9) for i in (1, 2)])
            ).images
        )
        == 2
    )
