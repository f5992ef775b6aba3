"""Pictures as the boxes of the ground truth see them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import detval
from detval.prediction.pictures import find_pictures
from detval.stored.runs import Setting

STORED = np.arange(2 * 4 * 3, dtype=np.uint8).reshape(2, 4, 3) * 10


def save(path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORED).save(path, exif=exif)


def shown(orientation):
    picture = Image.fromarray(STORED)
    picture.getexif()[0x0112] = orientation
    return np.array(ImageOps.exif_transpose(picture))


def pictures_of(folder, sizes, exif=None):
    """`sizes` has each file's stated width and height, or nothing."""
    images = [
        {"id": number, "file_name": name, **dict(zip(("width", "height"), size, strict=False))}
        for number, (name, size) in enumerate(sizes.items())
    ]
    truth = detval.load_ground_truth({"images": images, "categories": [{"id": 1, "name": "a"}], "annotations": []})
    return find_pictures(truth, range(len(images)), folder, exif, 1)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_an_orientation_is_a_reading_to_settle(tmp_path, name, orientation):
    save(tmp_path / name, orientation)
    sizes = {name: (4, 2) if orientation < 5 else ()}
    with pytest.raises(detval.InputError, match=f"2 readings of its EXIF orientation.*1 picture: '{name}'"):
        pictures_of(tmp_path, sizes)
    assert np.array_equal(pictures_of(tmp_path, sizes, "ignore").each[0].pixels(), STORED)
    assert np.array_equal(pictures_of(tmp_path, sizes, "apply").each[0].pixels(), shown(orientation))


@pytest.mark.parametrize(("size", "reading", "other"), [((2, 4), "apply", "ignore"), ((4, 2), "ignore", "apply")])
def test_stated_sizes_settle_it_for_all_pictures(tmp_path, size, reading, other):
    save(tmp_path / "sideways.png", 6)
    save(tmp_path / "upside_down.png", 3)
    pictures = pictures_of(tmp_path, {"sideways.png": size, "upside_down.png": (4, 2)})
    assert pictures.settings == {"exif": Setting(reading, "ground truth")}
    for picture, orientation in zip(pictures.each, (6, 3), strict=True):
        assert np.array_equal(picture.pixels(), shown(orientation) if reading == "apply" else STORED)
    with pytest.raises(detval.InputError, match="image sizes contradict it"):
        pictures_of(tmp_path, {"sideways.png": size}, other)


def test_sizes_that_were_measured_tell_nothing(tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    save(tmp_path / "images/a.png", 6)
    (tmp_path / "labels/a.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "a"}], "annotations": []}

    def pixels(source, exif, **options):
        truth = detval.load_ground_truth(source, images=tmp_path / "images", **options)
        return find_pictures(truth, [0], tmp_path / "images", exif, 1).each[0].pixels()

    for source in (coco, tmp_path / "labels"):
        with pytest.raises(detval.InputError, match="2 readings of its EXIF orientation"):
            pixels(source, None)
        assert np.array_equal(pixels(source, "apply"), shown(6))
    assert np.array_equal(pixels(coco, "ignore"), STORED)
    with pytest.raises(detval.InputError, match="its boxes are fractions of the pictures as EXIF turns them"):
        pixels(tmp_path / "labels", "ignore")
    assert np.array_equal(pixels(tmp_path / "labels", None, image_sizes={"a": (4, 2)}), STORED)


def test_an_upright_picture_leaves_nothing_open(tmp_path):
    save(tmp_path / "a.jpg", 1)
    assert pictures_of(tmp_path, {"a.jpg": (4, 2)}).settings == {}


def deep_png():
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    parts = b"IHDR" + struct.pack(">IIBBBBB", 4, 2, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(50)), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.png", lambda path: path.write_bytes(deep_png()), "more than 8 bits a channel"),
        ("a.ppm", lambda path: path.write_bytes(b"P6 4 2 65535\n" + bytes(48)), "more than 8 bits a channel"),
        ("a.png", lambda path: Image.new("I;16", (4, 2)).save(path), "its mode is I"),
        ("a.png", lambda path: path.write_text("Not found"), "its format is unknown"),
        ("a.png", lambda path: Image.new("RGB", (8, 2)).save(path), "found 8 x 2 pixels, expected 4 x 2"),
    ],
)
def test_a_picture_that_would_give_wrong_boxes_is_refused(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(detval.InputError, match=f"{name}: .*{message}"):
        pictures_of(tmp_path, {name: (4, 2)})
