"""A challenge on the sample, and ways to write submissions."""

import json
import math
import shutil
import zipfile
from collections import defaultdict

import pytest

from detval import challenge
from tests.conftest import SAMPLE

TRUTH = SAMPLE / "coco" / "instances.json"
GOOD, WEAK = SAMPLE / "coco" / "epoch_12.json", SAMPLE / "coco" / "epoch_2.json"
RESULTS = SAMPLE / "voc" / "results" / "epoch_12"
SEED = 271828182845904523536028747135


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def _rows(records):
    """File name, class name, class id, score, and corners."""
    truth = json.loads(TRUTH.read_text())
    files = {image["id"]: image["file_name"] for image in truth["images"]}
    names = {category["id"]: category["name"] for category in truth["categories"]}
    for record in records:
        (x, y, width, height), label = record["bbox"], record["category_id"]
        yield files[record["image_id"]], names[label], label, record["score"], x, y, x + width, y + height


def as_csv(records, by_name=True):
    rows = ((file, name if by_name else label, *numbers) for file, name, label, *numbers in _rows(records))
    return "image_id,class,score,xmin,ymin,xmax,ymax\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def as_kaggle_csv(records):
    strings = {image: [] for image in range(1, 61)}
    for file, name, _, *numbers in _rows(records):
        strings[int(file[:6])] += [name, *map(str, numbers)]
    rows = (f"{image:06},{' '.join(words) or 'no_box'}\n" for image, words in strings.items())
    return "image_id,PredictionString\n" + "".join(rows)


def as_yolo(records):
    sizes = {own["file_name"]: (own["width"], own["height"]) for own in json.loads(TRUTH.read_text())["images"]}
    files = defaultdict(str)
    for file, _, label, score, left, top, right, bottom in _rows(records):
        width, height = sizes[file]
        box = (left + right) / 2 / width, (top + bottom) / 2 / height, (right - left) / width, (bottom - top) / height
        files[f"{file[:6]}.txt"] += f"{label - 1} {' '.join(map(str, box))} {score}\n"
    return dict(files)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unzip(path, folder):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The export's folder, and the public and private scores of GOOD. The challenge itself is gone."""
    root = tmp_path_factory.mktemp("export")
    made = challenge.create(TRUTH, root / "c", seed=SEED, area_ranges={"none: at all": (0, 1), "some@1": (1, 5000)})
    challenge.export(made, root / "upload", private=True)
    scores = [challenge.score(made, GOOD, private=private).metrics for private in (False, True)]
    shutil.rmtree(made.path)
    return root / "upload", *({k.replace("@", "_"): v for k, v in s.items() if not math.isnan(v)} for s in scores)


@pytest.fixture
def made(tmp_path):
    return challenge.create(TRUTH, tmp_path / "challenge", seed=SEED)


@pytest.fixture
def truth():
    return json.loads(TRUTH.read_text())


@pytest.fixture
def records():
    return json.loads(GOOD.read_text())


@pytest.fixture
def entries(tmp_path):
    """A folder of three submissions, of which two hold the same detections."""
    folder = tmp_path / "entries"
    shutil.copytree(RESULTS, folder / "devkit")
    shutil.copy(GOOD, folder / "good.json")
    shutil.copy(WEAK, folder / "weak.json")
    return folder
