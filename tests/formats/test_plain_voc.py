"""The fast way to read VOC's XML, against the one that reads an object at a time."""

import numpy as np
import pytest

from detval.formats.voc import plain, reader
from detval.io.files import File, open_source
from tests.conftest import SAMPLE

BOX = "<bndbox><xmin>1</xmin><ymin> 2.5 </ymin><xmax>3e1</xmax><ymax>4</ymax></bndbox>"


def described(records):
    names = [[keys.values[code] for code in keys.codes] for keys in (records.image, records.label)]
    places = [records.origin.at(row) for row in range(len(records))]
    arrays = records.boxes, records.numbers["difficult"], records.images.sizes
    return names, places, records.images.ids, records.images.file_names, [np.array(a).tobytes() for a in arrays]


def agrees(files):
    keys = [file.stem for file in files]
    if (records := plain.read_plain(files, keys, "folder")) is None:
        return False
    assert described(records) == described(reader._read_one_by_one(files, keys, "folder"))
    return True


def annotations(*bodies):
    contents = (f"<annotation>{body}</annotation>".encode() for body in bodies)
    return [File(f"{number}.xml", content.strip) for number, content in enumerate(contents)]


def test_the_sample():
    assert agrees(open_source(SAMPLE / "voc" / "Annotations").files)


def test_public_annotations(shared):
    assert agrees(open_source(shared / "real" / "voc07_test_yolov2" / "VOC2007" / "Annotations").files[::5])


def test_what_may_be_missing_or_added():
    assert agrees(
        annotations(
            "",
            f"<size><width>0640</width><height>480</height></size><object><name>a &amp; b</name>{BOX}</object>",
            f"<Object><difficult>Unspecified</difficult><part><name>hand</name>{BOX}</part>{BOX}</Object>",
            f"<filename> é.jpg </filename><size/><object><name>x</name><name>y</name><difficult/>{BOX}</object>",
        )
    )


@pytest.mark.parametrize(
    "body",
    [
        f"<object>{BOX}{BOX}</object><object/>",
        f"<object>{BOX}<polygon/></object>",
        f"<object>{BOX}<difficult>maybe</difficult></object>",
        f"<object>{BOX.replace('2.5', '2,5')}</object>",
        "<object><bndbox/></object>",
        f"<objects><object>{BOX}</object></objects>",
        "<imagesize><ncols>3</ncols><nrows>2</nrows></imagesize>",
    ],
)
def test_anything_else_is_declined(body):
    assert not agrees(annotations(body))
