"""One scene in every format: each pair agrees, however the files were saved."""

import gzip

import pytest

import detval
from tests.builders import files as scene
from tests.builders.files import DETECTION_FILES, GROUND_TRUTHS, as_bytes, options_for, rows, write, zipped

STRAYS = {".DS_Store": b"\0\0\0\1Bud1", "__MACOSX/._a.txt": b"\0\5\x16\7", "Thumbs.db": b"\xd0", "README.txt": "Hi.\n"}
SAVINGS = {
    "byte-order mark": lambda content: b"\xef\xbb\xbf" + content,
    "CRLF": lambda content: content.replace(b"\n", b"\r\n"),
    "blank lines": lambda content: b"\n" + content.replace(b"\n", b"\n \n"),
    "no last newline": lambda content: content.rstrip(),
}


def load_both(tmp_path, truth_files, detection_files, *formats):
    return load_paths(write(tmp_path / "gt", truth_files), write(tmp_path / "dt", detection_files), *formats)


def load_paths(truth_path, detections_path, drawn, found):
    truth = detval.load_ground_truth(truth_path, image_sizes=scene.SIZES, **options_for(drawn))
    return truth, detval.load_detections(detections_path, truth, **options_for(found))


def assert_scene(truth, detections):
    assert [(image.removeprefix("0a1b2c3d-"), *rest) for image, *rest in rows(truth)] == sorted(scene.OBJECTS)
    assert [(image.removeprefix("0a1b2c3d-"), *rest) for image, *rest in rows(detections)] == sorted(scene.DETECTIONS)
    assert len(truth.images) == len(scene.IMAGES)
    result = detval.evaluate(truth, detections, "voc12")
    assert result.metrics["mAP"] == pytest.approx(scene.MEAN_AP)
    assert result.warnings == []


@pytest.mark.parametrize("found", DETECTION_FILES)
@pytest.mark.parametrize("drawn", GROUND_TRUTHS)
def test_pair(tmp_path, drawn, found):
    assert_scene(*load_both(tmp_path, GROUND_TRUTHS[drawn] | STRAYS, DETECTION_FILES[found] | STRAYS, drawn, found))


PAIRS = list(zip(GROUND_TRUTHS, [*DETECTION_FILES] * 2, strict=False))


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(("drawn", "found"), PAIRS)
def test_ways_of_saving(tmp_path, drawn, found, saving):
    def saved(files):
        return {name: data if name.endswith("png") else SAVINGS[saving](as_bytes(data)) for name, data in files.items()}

    assert_scene(*load_both(tmp_path, saved(GROUND_TRUTHS[drawn]), saved(DETECTION_FILES[found]), drawn, found))


@pytest.mark.parametrize(("drawn", "found"), PAIRS)
def test_capital_extensions_and_gzip(tmp_path, drawn, found):
    def packed(files):
        renamed = {".".join([name.split(".")[0], name.split(".")[1].upper()]): data for name, data in files.items()}
        return {f"{name}.gz": gzip.compress(as_bytes(data)) for name, data in renamed.items()}

    assert_scene(*load_both(tmp_path, packed(GROUND_TRUTHS[drawn]), packed(DETECTION_FILES[found]), drawn, found))


@pytest.mark.parametrize(("drawn", "found"), PAIRS)
def test_zip(tmp_path, drawn, found):
    files = {f"export/{name}": content for name, content in (GROUND_TRUTHS[drawn] | STRAYS).items()}
    archives = zipped(tmp_path / "gt.zip", files), zipped(tmp_path / "dt.zip", DETECTION_FILES[found])
    assert_scene(*load_paths(*archives, drawn, found))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dt.zip", "gt.zip"]


@pytest.mark.parametrize("drawn", GROUND_TRUTHS)
def test_naming_the_format(tmp_path, drawn):
    truth = detval.load_ground_truth(
        write(tmp_path, GROUND_TRUTHS[drawn]), ground_truth_format=drawn, **options_for(drawn)
    )
    assert [row[1:] for row in rows(truth)] == [row[1:] for row in sorted(scene.OBJECTS)]


@pytest.mark.parametrize("drawn", GROUND_TRUTHS)
def test_a_damaged_file_is_an_input_error_or_is_read(tmp_path, drawn):
    """Cut short or with a byte changed. No other exception may come out."""
    refusals = 0
    for side, files in (("gt", GROUND_TRUTHS[drawn]), ("dt", DETECTION_FILES[dict(PAIRS)[drawn]])):
        name, content = next((name, as_bytes(content)) for name, content in files.items())
        for position in range(0, len(content), len(content) // 8):
            for damaged in (content[:position], content[:position] + b"x" + content[position + 1 :]):
                sides = {"gt": GROUND_TRUTHS[drawn], "dt": DETECTION_FILES["csv"], side: files | {name: damaged}}
                formats = drawn, dict(PAIRS)[drawn] if side == "dt" else "csv"
                try:
                    detval.evaluate(*load_both(tmp_path / f"{side}{position}", sides["gt"], sides["dt"], *formats))
                except detval.InputError:
                    refusals += 1
    assert refusals >= 8
