"""The HTML report: what it holds, and how it behaves in a browser."""

import base64
import html
import io
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import detval
from detval.reporting import figures, make_report, write_classification_report, write_report
from detval.reporting.page import Numbers, TableBlock
from tests.builders.scenes import HEIGHT, WIDTH, coco_scene
from tests.conftest import SAMPLE
from tests.plot.test_plots import EPOCHS, TRUTH, scene

HOSTILE = [
    "<script>document.title='owned'</script>",
    '"><img src=x onerror=alert(1)>',
    "</svg></table><h6>",
    "{{ 7 * 7 }} $x$ #0072b2;",
    "_<!--",
]
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --allow-file-access-from-files""".split()

# The report's own policy admits no other script, so this drives it from a page around it.
DRIVER = """<iframe src="report.html" style="width:360px;height:600px"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)], seen = {};
  const column = (at) => all("#classes tbody tr:not([hidden])").map((row) => row.cells[at].textContent);
  const headings = all("#classes th"), objects = headings.findIndex((th) => th.textContent == "objects");
  const sorted = (at) => (headings[at].firstChild.click(), column(at));
  seen.sorts = {falling: sorted(1), rising: sorted(1), names: sorted(0), objects: sorted(objects)};
  const filter = all("#classes input")[0];
  filter.value = "CLASS 2";
  filter.dispatchEvent(new Event("input"));
  seen.filtered = column(0).sort();
  seen.intruders = all("img, h6, script").map((element) => element.localName);
  seen.titles = [page.title, all("h1")[0].textContent];
  seen.svg = all("svg text, svg title").map((element) => element.textContent).join(" ");
  seen.requests = frames[0].performance.getEntriesByType("resource").length;
  seen.overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
  const colours = () => [getComputedStyle(page.body).color, getComputedStyle(all(".plot text")[0]).fill];
  seen.themes = [colours(), (page.getElementById("theme").click(), colours())];
  all(".key [name=missed]")[0].click();
  seen.missed = getComputedStyle(all(".photos .missed")[0]).display;
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.fixture
def undrawn(monkeypatch):
    """Plots are built but not rendered, which is most of a report's cost."""
    monkeypatch.setattr(figures, "picture", lambda ax, plot_format: b"<svg></svg>")


def with_pictures(document, folder):
    for image in document["images"]:
        Image.new("RGB", (image["width"], image["height"]), "grey").save(folder / image["file_name"])
    return folder


def sections_of(page):
    return {
        section.name: [block for block in section.blocks if block] for section in page.sections if any(section.blocks)
    }


def cards_of(page):
    return [gallery.cards for gallery in sections_of(page)["Images"]]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What Chromium finds in a narrow window, in a report full of hostile names."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    folder = tmp_path_factory.mktemp("browser")
    truth, found = scene([*HOSTILE, *(f"class {i}" for i in range(1, 22)), "W" * 300, "no objects"])
    truth["annotations"] = [record for record in truth["annotations"] if record["category_id"] != 28]
    truth["annotations"] += [truth["annotations"][5] | {"id": 1000 + i} for i in range(1200)]
    runs = {HOSTILE[2]: found, HOSTILE[1]: found[:20]}
    options = {"title": HOSTILE[0], "images": with_pictures(truth, folder), "bootstrap": 10, "score_threshold": 0}
    write_report(truth, runs, folder / "report.html", **options)
    (folder / "driver.html").write_text(DRIVER)
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *FLAGS, *as_root, f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
    finished = subprocess.run([*command, (folder / "driver.html").as_uri()], capture_output=True, timeout=120)
    answer = re.search(r"<pre>(.+?)</pre>", finished.stdout.decode(), re.DOTALL)
    assert answer, finished.stderr.decode()
    return json.loads(html.unescape(answer[1]))


def test_tables_sort_by_number_with_undefined_last(seen):
    sorts = seen["sorts"]
    assert sorts["falling"][-1] == sorts["rising"][-1] == "-"
    assert sorts["rising"][:-1] == sorted(sorts["rising"][:-1], key=float) == sorts["falling"][-2::-1]
    assert len(set(sorts["rising"])) > 5
    assert sorts["objects"][:2] == ["1,203", "3"]
    assert [name for name in sorts["names"] if name.startswith("class")] == [f"class {i}" for i in range(1, 22)]


def test_tables_filter_and_marks_can_be_hidden(seen):
    assert seen["filtered"] == ["class 2", "class 20", "class 21"]
    assert seen["missed"] == "none"


def test_hostile_names_stay_text(seen):
    assert set(HOSTILE) <= set(seen["sorts"]["names"])
    assert seen["intruders"] == ["script"]
    assert seen["titles"] == [f"{HOSTILE[0]} | detval", HOSTILE[0]]
    assert all(name in seen["svg"] for name in HOSTILE[2:])


def test_the_page_fetches_nothing_fits_a_phone_and_themes_its_plots(seen):
    assert (seen["requests"], seen["overflow"]) == (0, 0)
    (text, plot_text), (other_text, other_plot_text) = seen["themes"]
    assert text == plot_text != other_text == other_plot_text


def test_the_command_compares_checkpoints_and_shows_the_best(run, tmp_path):
    finished = run(
        "report", TRUTH, *EPOCHS, "--images", SAMPLE / "images", "--bootstrap", 50, "-o", tmp_path / "r.html"
    )
    text = (tmp_path / "r.html").read_text("utf-8")
    assert (finished.exit_code, finished.stdout) == (0, "")
    assert "The best checkpoint: epoch_12" in text
    assert f"<dt>AP</dt><dd>{detval.evaluate(TRUTH, EPOCHS[-1]).metrics['AP']:.4f}<small>[" in text
    assert text.count('<div class="plot"><svg') == 9
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href="|src="|url\()([^")]*)', text))
    assert str(SAMPLE) not in text
    assert len(text) < 1_000_000


@pytest.mark.parametrize(
    ("protocol", "iou_type"),
    [
        ("voc07", "bbox"),
        ("voc12", "polygon"),
        ("lvis", "segm"),
        ("openimages", "bbox"),
        ("dota", "obb"),
        ("ultralytics", "bbox"),
        ("coco", "keypoints"),
    ],
)
def test_every_protocol_and_geometry(protocol, iou_type, tmp_path, undrawn):
    truth, found = coco_scene(1, {"obb": "bbox", "polygon": "segm"}.get(iou_type, iou_type), images=4)
    for image in truth["images"]:
        image |= {"neg_category_ids": [], "not_exhaustive_category_ids": []}
    options = {"protocol": protocol, "iou_type": iou_type}
    page = make_report(truth, found, images=with_pictures(truth, tmp_path), **options)
    result, (numbers,) = detval.evaluate(truth, found, **options), sections_of(page)["Summary"]
    assert isinstance(numbers, Numbers)
    assert dict(numbers.table.rows)[numbers.first] == result.metrics[result.headline]
    assert page.warnings == result.warnings
    paths = [mark.path + mark.dots for card in cards_of(page)[0] for mark in card.marks]
    assert any(path.count(",") > 4 for path in paths) == (iou_type in ("segm", "polygon", "keypoints"))
    assert "nan" not in "".join(paths)
    assert f"{protocol}, {iou_type}" in page.html()


def test_no_detections_warn_first(undrawn):
    text = make_report(TRUTH, [], images=SAMPLE / "images").html()
    assert text.index('id="warnings"') < text.index('id="summary"')
    assert "<dt>AP</dt><dd>0.0000" in text
    assert 'class="missed"><title>' in text


def test_a_misread_file_gets_its_likely_reading(undrawn):
    found = json.loads(EPOCHS[-1].read_text())
    for record in found:
        record["bbox"][2:] = np.add(record["bbox"][:2], record["bbox"][2:]).tolist()
    (table,) = sections_of(make_report(TRUTH, found))["Readings"]
    assert "--detection-box-format=xyxy" in table.table.note


def test_planted_labelling_mistakes_are_found_in_order_of_confidence(tmp_path, undrawn):
    truth, _ = scene(["cat", "dog"], each=20)
    found = [
        {key: r[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.5} for r in truth["annotations"]
    ]
    found[25]["score"], found[2]["score"], found[33]["score"] = 0.9, 0.8, 0.7
    truth["annotations"][2]["category_id"] = 2
    truth["annotations"][33]["bbox"] = [90, 20, 20, 20]
    del truth["annotations"][25]
    worst, suspects = cards_of(make_report(truth, found, images=with_pictures(truth, tmp_path)))
    assert [card.name for card in worst] == ["0.png", "3.png", "2.png"]
    told = [(card.name, card.caption.split("?")[0]) for card in suspects]
    assert told == [("2.png", "A missing label"), ("0.png", "The wrong class"), ("3.png", "A misplaced label")]


def test_marks_lie_on_their_objects_in_a_turned_and_rescaled_photo(tmp_path, undrawn):
    upright = Image.new("RGB", (2 * WIDTH, 2 * HEIGHT))
    upright.paste("white", (200, 40, 280, 100))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif)
    truth = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": 1, "name": "patch"}],
        "annotations": [],
    }
    found = [{"image_id": 1, "category_id": 1, "bbox": [100, 20, 40, 30], "score": 0.9}]
    for (card,) in (galleries := cards_of(make_report(truth, found, images=tmp_path, score_threshold=0.5))):
        photo = Image.open(io.BytesIO(base64.b64decode(card.photo.uri.split(",")[1])))
        corners = np.array(re.findall(r"[\d.]+", card.marks[0].path), float).reshape(4, 2)
        white = photo.convert("L").point(lambda value: 255 * (value > 128)).getbbox()
        np.testing.assert_allclose([*corners.min(axis=0), *corners.max(axis=0)], white, atol=1.5)
    assert len(galleries) == 2


def test_lost_and_broken_images_are_warned_of_and_names_cannot_leave_the_folder(tmp_path, undrawn):
    truth, _ = scene(["cat"], each=29)
    (folder := tmp_path / "images").mkdir()
    truth["images"][0]["file_name"] = "../outside.png"
    with_pictures(truth, folder)
    (folder / "1.png").write_text("not a picture")
    page = make_report(truth, [], images=folder)
    assert [card.name for card in cards_of(page)[0]] == ["2.png"]
    assert "'../outside.png'" in page.warnings[-2]
    assert "cannot be read" in page.warnings[-1]


def test_a_table_alone_is_a_classifier(run, undrawn):
    finished = run("report", SAMPLE / "classifier.csv", "-o", "-")
    accuracy = detval.classification.classify_file(SAMPLE / "classifier.csv").metrics["accuracy"]
    assert f"<dt>accuracy</dt><dd>{accuracy:.4f}" in finished.stdout


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        ((["a", "b", "b"], ["a", "a", "b"]), {"Curves", "Thresholds", "Calibration"}),
        (([0, 1, 1], None, [-2.0, 3.0, 0.1]), set()),
        (([[1, 0], [1, 1], [0, 0]], None, [[0.9, 0.2], [0.4, 0.7], [0.1, 0.6]]), {"Confusion"}),
    ],
    ids=["labels", "logits", "multi-label"],
)
def test_a_classifier_gets_the_sections_that_suit_it(arguments, absent, tmp_path, undrawn):
    result = detval.evaluate_classification(*arguments)
    sections = sections_of(write_classification_report(result, tmp_path / "r.html"))
    assert set(sections) == {"Summary", "Classes", "Confusion", "Curves", "Thresholds", "Calibration"} - absent
    assert isinstance(sections["Classes"][0], TableBlock)
    assert result.task in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([TRUTH], "For a detector, add DT"),
        ([SAMPLE / "classifier.csv", "--iou", "0.5"], "iou: it applies to detections"),
        ([TRUTH, EPOCHS[0], "--metric", "AP50"], "several checkpoints"),
        ([TRUTH, EPOCHS[0], "--at-iou", "0.51"], "evaluated thresholds"),
        ([TRUTH, EPOCHS[0], "--images", SAMPLE / "coco"], "expected files such as"),
        ([TRUTH, EPOCHS[0], "--class-offset", "40"], "epoch_2.json"),
    ],
)
def test_bad_input_leaves_an_earlier_report_alone(run, tmp_path, arguments, message):
    (report := tmp_path / "r.html").write_text("earlier")
    finished = run("report", *arguments, "-o", report)
    assert (finished.exit_code, report.read_text()) == (2, "earlier")
    assert message in finished.stderr


def test_a_report_never_replaces_an_input(tmp_path, undrawn):
    source = shutil.copy(EPOCHS[0], tmp_path)
    with pytest.raises(detval.InputError, match="is an input"):
        write_report(TRUTH, [source], source)
    assert (tmp_path / EPOCHS[0].name).read_bytes() == EPOCHS[0].read_bytes()


def test_a_missing_extra_is_named(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    finished = run("report", TRUTH, EPOCHS[0], "-o", tmp_path / "r.html")
    assert finished.exit_code == 2
    assert 'pip install ".[plot]"' in finished.stderr
