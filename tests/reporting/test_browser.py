"""The report and the leaderboard in Chromium, as a reader uses them."""

import shutil

import numpy as np
import pytest

import detval
from detval.display.table import shown
from detval.reporting import write_report
from tests.builders.reports import EPOCHS, TRUTH, scene, with_pictures
from tests.conftest import SAMPLE

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.torch

PHONE, DESKTOP = 390, 1200
HOSTILE = [
    "<script>document.title='owned'</script>",
    '"><img src=x onerror=alert(1)>',
    "</svg></table></script><h6>",
    "{{ 7 * 7 }} $x$ #a?b=c&d;",
    "_<!--",
    "__proto__",
]
FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
    --disable-sync""".split()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=FLAGS) as own:
        yield own


@pytest.fixture
def opened(browser):
    """Opens a file in a window of some width. The test fails on any error in the page, or request from it."""
    faults, tabs = [], []

    def open_file(path, width=DESKTOP):
        tabs.append(tab := browser.new_page(viewport={"width": width, "height": 800}, has_touch=width == PHONE))
        tab.on("pageerror", faults.append)
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or faults.append(request))
        tab.goto(path.as_uri())
        return tab

    yield open_file
    for tab in tabs:
        tab.close()
    assert faults == []


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "report.html"
    write_report(TRUTH, EPOCHS, path, images=SAMPLE / "images", bootstrap=20)
    return path


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    truth, found = scene([*HOSTILE, *(f"class {i}" for i in range(1, 22)), "W" * 300, "no objects"])
    truth["annotations"] = [record for record in truth["annotations"] if record["category_id"] != 29]
    truth["annotations"] += [truth["annotations"][6] | {"id": 1000 + i} for i in range(1200)]
    runs = {HOSTILE[2]: found, HOSTILE[1] + "W" * 200: found[:20]}
    options = {"title": HOSTILE[0], "images": with_pictures(truth, folder), "bootstrap": 10, "score_threshold": 0}
    write_report(truth, runs, folder / "report.html", **options)
    return folder / "report.html"


def texts(tab, selector):
    return [text.strip() for text in tab.locator(f"{selector}:visible").all_text_contents()]


def follow(tab, link):
    link.click()
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")


def test_tables_sort_by_number_with_undefined_last(opened, hostile):
    tab = opened(hostile)

    def sorted_by(heading):
        headings = texts(tab, "#classes th")
        tab.locator("#classes th").nth(headings.index(heading)).click()
        return texts(tab, f"#classes td:nth-child({headings.index(heading) + 1})")

    falling, rising = sorted_by("AP"), sorted_by("AP")
    assert falling[-1] == rising[-1] == "-"
    assert rising[:-1] == sorted(rising[:-1], key=float) == falling[-2::-1]
    assert len(set(rising)) > 5
    assert sorted_by("objects")[:2] == ["1,203", "3"]
    assert [name for name in sorted_by("class") if name.startswith("class")] == [f"class {i}" for i in range(1, 22)]


def test_a_filter_with_no_match_says_so(opened, hostile):
    tab = opened(hostile)
    tab.fill("#classes input", "CLASS 2")
    assert sorted(texts(tab, "#classes td:first-child")) == ["class 2", "class 20", "class 21"]
    tab.fill("#classes input", "unicorn")
    assert texts(tab, "#classes [role=status]") == ["No row matches “unicorn”."]
    tab.select_option("#gallery [data-part=kind]", "duplicate")
    assert texts(tab, "#gallery .empty") == ["No example matches this filter."]


def test_names_stay_text_and_lead_to_their_classes(opened, hostile):
    tab = opened(hostile)
    for name in HOSTILE:
        follow(tab, tab.locator("#classes").get_by_role("link", name=name, exact=True))
        assert tab.input_value("#class select") == name
        assert any(title.startswith(name[:9]) for title in texts(tab, "#class .label"))
    assert tab.locator("img, h6").count() == 0
    assert tab.locator("script").count() == 2
    assert (tab.title(), tab.text_content("h1")) == (f"{HOSTILE[0]} | detval", HOSTILE[0])


def test_a_class_leads_to_its_errors_and_on_to_their_examples(opened, sample):
    tab, own = opened(sample), detval.evaluate(TRUTH, EPOCHS[-1]).errors(classes="star")
    follow(tab, tab.locator("#classes").get_by_role("link", name="star"))
    cells = [text for kind, (count, gain) in own.kinds.items() for text in (kind, str(count), shown(gain))]
    assert texts(tab, "#class [data-part=errors] td") == cells
    assert 0 <= tab.locator("#class").bounding_box()["y"] < 100
    follow(tab, tab.locator("#class [data-part=errors]").get_by_role("link", name="background"))
    assert {text.rpartition(" ")[0] for text in texts(tab, "#gallery figcaption b")} == {"background star"}


def test_a_cell_of_the_matrix_leads_to_its_examples(opened, sample):
    tab = opened(sample)
    follow(tab, tab.get_by_title("triangle → star"))
    assert texts(tab, "#gallery .label") == ["star 0.53", "triangle"]
    tab.click("#gallery [data-part=cell]")
    assert tab.locator("#gallery figure").count() == 12


def test_each_other_checkpoint_can_be_chosen(opened, sample):
    tab = opened(sample)
    follow(tab, tab.locator("#checkpoints").get_by_role("link", name="epoch_2"))
    assert tab.text_content("#rival [data-part=verdict]").startswith("epoch_12 leads epoch_2 by 0.3508")
    assert texts(tab, "#rival figcaption b")[:2] == ["epoch_12", "epoch_2"]


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_picture_enlarges_and_shows_more(opened, sample, width):
    tab = opened(sample, width)
    tab.select_option("#gallery [data-part=kind]", "background")
    card = tab.locator("#gallery figure button").first
    if width == PHONE:
        card.tap()
    else:
        card.press("Enter")
    frames = card.locator(".frame"), tab.locator("#viewer .frame")
    close, wide = (float(frame.locator("svg").get_attribute("viewBox").split()[2]) for frame in frames)
    assert wide > close
    assert frames[1].bounding_box()["width"] > 1.8 * frames[0].bounding_box()["width"]
    playwright.expect(frames[1].locator(".label").nth(1)).to_be_visible()
    first = tab.text_content("#viewer [data-part=caption]")
    tab.keyboard.press("ArrowRight")
    assert tab.text_content("#viewer [data-part=caption]") != first
    tab.uncheck("#viewer [name=false]")
    assert not tab.locator("#viewer .label.false").first.is_visible()
    tab.keyboard.press("Escape")
    assert not tab.is_visible("#viewer")


@pytest.mark.parametrize("report", ["sample", "hostile"])
def test_the_page_fits_a_phone(opened, report, request):
    tab = opened(request.getfixturevalue(report), PHONE)
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE
    for table in tab.locator(".scroll:visible").all():
        first = table.locator("tbody tr > :first-child").first
        table.evaluate("(box) => box.scrollTo(10000, 0)")
        assert 0 < first.bounding_box()["x"] < 30
        assert first.bounding_box()["width"] < 0.6 * PHONE
    tab.locator("footer").scroll_into_view_if_needed()
    switch, colour = tab.locator("#theme").bounding_box(), "getComputedStyle(document.body).color"
    before = tab.evaluate(colour)
    tab.touchscreen.tap(switch["x"] + switch["width"] / 2, switch["y"] + switch["height"] / 2)
    assert tab.evaluate(colour) != before


def ask(tab, name, aim, value):
    tab.select_option("#threshold-view [data-part=name]", label=name or "all classes")
    tab.select_option("#threshold-view [data-part=aim]", aim)
    tab.fill("#threshold-view [data-part=value]", str(value))
    return texts(tab, "#threshold-view dd"), tab.text_content("#threshold-view [role=status]")


@pytest.mark.parametrize("each", [40, 4000], ids=["held whole", "on a grid"])
def test_the_threshold_that_moves_gives_pythons_answers(opened, tmp_path, each):
    inputs = scene(["cat", "dog"], each=each)
    write_report(*inputs, tmp_path / "report.html")
    tab, result, reached = opened(tmp_path / "report.html"), detval.evaluate(*inputs), set()
    wishes = {"threshold": (0, 0.37, 1), "precision": (0.3, 0.62, 1), "recall": (0.25, 0.95), "fp_per_image": (0, 1.5)}
    for name in (None, "dog"):
        for aim, value in ((aim, value) for aim, values in wishes.items() for value in values):
            point = (
                result.at_threshold(value, name) if aim == "threshold" else result.operating_point(name, **{aim: value})
            )
            (threshold, *numbers), remark = ask(tab, name, aim, value)
            assert numbers == [
                shown(getattr(point, key)) for key in "tp fp fn precision recall f_beta fp_per_image".split()
            ]
            np.testing.assert_array_equal(
                result.outcomes.score >= float(threshold), result.outcomes.score >= point.threshold
            )
            assert ("cannot be reached" in remark) != point.reached
            reached.add(point.reached)
    assert reached == {True, False}
    _, remark = ask(tab, "dog", "threshold", 0.12345)
    assert ("The answer is for 0.124" in remark) == (each == 4000)
    tab.press("#threshold-view [type=range]", "ArrowRight")
    assert texts(tab, "#threshold-view dd")[:2] == ["0.14", shown(result.at_threshold(0.14, "dog").tp)]


def test_a_leaderboard_fits_a_phone(opened, run, tmp_path):
    (entries := tmp_path / "entries").mkdir()
    for name, path in zip(("W" * 80, "baseline", "ours"), EPOCHS, strict=True):
        shutil.copy(path, entries / f"{name}.json")
    (entries / "broken.json").write_text("[{")
    run("challenge", "create", TRUTH, tmp_path / "shapes")
    run("challenge", "rank", tmp_path / "shapes", entries, "--bootstrap", 20, "--html", tmp_path / "board.html")
    tab, colour = opened(tmp_path / "board.html", PHONE), "getComputedStyle(document.body).color"
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE
    rank, name, _, interval = tab.locator("#ranking tbody tr:first-child td").all()[:4]
    assert interval.bounding_box()["x"] + interval.bounding_box()["width"] < PHONE
    before = rank.bounding_box(), name.bounding_box(), tab.evaluate(colour)
    assert tab.locator("#ranking").evaluate("(box) => (box.scrollTo(10000, 0), box.scrollLeft)") > 0
    tab.tap("#theme")
    assert (rank.bounding_box(), name.bounding_box()) == before[:2]
    assert tab.evaluate(colour) != before[2]
