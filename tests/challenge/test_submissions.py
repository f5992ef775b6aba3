"""What is accepted and refused, and that `validate` and `score` agree on it."""

import gzip
import json
import os
import pickle
import shutil
import tracemalloc
import zipfile

import pytest

from detval import challenge
from detval.challenge import RefusedError, diagnosis, intake, validation
from tests.builders.scenes import coco_scene
from tests.challenge.conftest import (
    GOOD,
    RESULTS,
    TRUTH,
    WEAK,
    as_csv,
    as_kaggle_csv,
    as_yolo,
    contents,
    write_json,
    write_zip,
)
from tests.conftest import SAMPLE


def refused(made, submission):
    """The problems by kind, once it is checked that the kit alone and the scoring give the same."""
    problems = challenge.validate(made.path / "kit", submission).problems
    with pytest.raises(RefusedError) as caught:
        challenge.score(made, submission)
    assert caught.value.problems == problems
    assert str(made.path.parent) not in str(caught.value)
    return {problem.kind: problem for problem in problems}


def counts(problems):
    return {kind: problem.count for kind, problem in problems.items()}


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *arguments: pytest.fail(f"{name} ran before the limit was checked"))


def test_every_form_gets_the_same_score(made, tmp_path):
    clutter = {"README.txt": "Our entry", "__MACOSX/._a.json": "junk", "metadata": "elapsedTime: 3"}
    forms = [
        RESULTS,
        write_zip(tmp_path / "json.zip", {"run/a.json": GOOD.read_bytes(), **clutter}),
        write_zip(tmp_path / "voc", {f"results/{name}": text for name, text in contents(RESULTS).items()} | clutter),
        shutil.copy(GOOD, tmp_path / "upload"),
    ]
    expected = challenge.score(made, GOOD).metrics
    for form in forms:
        assert challenge.score(made, form).metrics == pytest.approx(expected)
        assert challenge.validate(made.path, form).is_valid


@pytest.mark.parametrize("truth", [TRUTH, SAMPLE / "voc"])
def test_tables_yolo_text_and_gzip_get_the_same_score(tmp_path, records, truth):
    made = challenge.create(truth, tmp_path / "c", "coco", seed=1)
    notes = {"README.md": "# Ours", "notes.txt": "1 0.5 2 3 4 5", "team.json": '{"name": "us"}', "paper.docx": "PK\3\4"}
    table, kaggle = as_csv(records), as_kaggle_csv(records)
    for name, text in (("a.csv", table), ("kaggle.csv", kaggle)):
        (tmp_path / name).write_text(text)
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    write_zip(tmp_path / "table.zip", {"run/a.csv.gz": gzip.compress(table.encode()), **notes})
    write_zip(tmp_path / "yolo.zip", {f"labels/{name}": text for name, text in as_yolo(records).items()} | notes)
    expected = challenge.score(made, tmp_path / "a.csv").metrics
    assert expected["AP"] > 0.3
    for name in ("kaggle.csv", "a.csv.gz", "kaggle.csv.gz", "table.zip", "yolo.zip"):
        assert challenge.score(made, tmp_path / name).metrics == pytest.approx(expected, nan_ok=True)
    assert "yolo.zip/notes.txt" in challenge.validate(made.kit, tmp_path / "yolo.zip").sources["detections"]["not_read"]


def test_the_kit_fixes_what_class_numbers_are(made, tmp_path, records):
    """Without the first and the last class, the numbers would fit both as ids and as places in the list."""
    some = [record for record in records if 2 <= record["category_id"] <= 5]
    expected = challenge.score(made, write_json(tmp_path / "s.json", some)).metrics
    (tmp_path / "s.csv").write_text(as_csv(some, by_name=False))
    for form in (tmp_path / "s.csv", write_zip(tmp_path / "s.zip", as_yolo(some))):
        assert challenge.score(made, form).metrics == pytest.approx(expected, nan_ok=True)


def test_problems_of_tables_and_yolo_text(made, tmp_path, records):
    faults = (
        "nowhere.png,star,0.5,1,2,3,4\n000001.png,unicorn,0.5,1,2,3,4\n000001.png,star,high,1,2,3,4\n000001.png,star\n"
    )
    (table := tmp_path / "mine.csv.gz").write_bytes(gzip.compress((as_csv(records) + faults).encode()))
    problems = refused(made, table)
    assert counts(problems) == {"image": 1, "class": 1, "score": 1, "record": 1}
    assert problems["image"].examples[0].startswith(f"mine.csv.gz: line {len(records) + 2}: ")
    members = as_yolo(records) | {"nowhere.txt": "0 0.5 0.5 0.1 0.1 0.9\n"}
    members["000001.txt"] += "6 0.5 0.5 0.1 0.1 0.9\n0 0.5 0.5 0.1 0.1 nan\n"
    assert counts(refused(made, write_zip(tmp_path / "s.zip", members))) == {"image": 1, "class": 1, "score": 1}


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("s.json", b"{},"),
        ("s.json", b"[],"),
        ("s.json", b"1.5,"),
        ("s.csv", b"ab,"),
        ("s.csv", b"\n"),
        ("star.txt", b"x\n"),
        ("s.json.gz", b" "),
    ],
)
def test_a_flood_is_refused_before_it_is_parsed(made, tmp_path, name, unit):
    content = b"[" * ("json" in name) + unit * (21_000_000 // len(unit))
    (path := tmp_path / name).write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
    tracemalloc.start()
    (problem,) = challenge.validate(made.kit, path).problems
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert problem.kind == "limit"
    assert peak < 3 * len(content)


def test_no_detections_score_zero(made, tmp_path):
    result = challenge.score(made, write_json(tmp_path / "s.json", []))
    assert result.metrics["AP"] == 0
    assert result.warnings == ["60 of the kit's 60 images have no detection."]


@pytest.mark.parametrize("is_unreadable", [False, True])
def test_problems_are_listed_by_kind(made, tmp_path, records, is_unreadable):
    faults = [{"image_id": 999}] * 5 + [{"image_id": None}, {"category_id": 0}, {"category_id": "unicorn"}]
    faults += [{"score": float("nan")}, {"score": None}, {"bbox": [1, 1, -5, 5]}, {"bbox": [1, 1, 5, float("inf")]}]
    expected = {"image": 6, "class": 2, "score": 2, "bbox": 2}
    for row, fault in enumerate(faults):
        records[100 + 3 * row] |= fault
    if is_unreadable:
        records[20], records[40]["score"], records[41]["bbox"] = "text", "high", [1, 2, 3]
        expected |= {"record": 1, "score": 3, "bbox": 3}
    problems = refused(made, write_json(tmp_path / "s.json", records))
    assert counts(problems) == expected
    assert all(problem.is_complete for problem in problems.values())
    assert [text.split(": ")[1] for text in problems["image"].examples] == ["record 100", "record 103", "record 106"]
    assert problems["bbox"].examples[0].startswith(f"s.json: record {41 if is_unreadable else 130}: bbox")


def test_problems_of_result_files(made, tmp_path):
    members = contents(RESULTS)
    members["comp4_det_test_star.txt"] += b"000001 0.5 1 2 3\n000001 high 1 2 3 4\nnowhere 0.5 1 2 3 4\n"
    members["comp4_det_test_cross.txt"] += b"000001 0.5 9 2 3 4\n000001 nan 1 2 3 4\n"
    members["comp4_det_test_unicorn.txt"] = b"000001 0.5 1 2 3 4\n" * 4
    problems = refused(made, write_zip(tmp_path / "s.zip", members))
    assert counts(problems) == {"record": 2, "image": 1, "bbox": 1, "score": 1, "class": 4}
    last_line = members["comp4_det_test_star.txt"].count(b"\n")
    assert f"comp4_det_test_star.txt: line {last_line}: " in problems["image"].examples[0]


@pytest.mark.parametrize(
    ("iou_type", "field", "values"),
    [
        ("segm", "segmentation", [{"size": [5, 5], "counts": [25]}, {"size": [160, 200], "counts": "!"}, [[1, 2]]]),
        ("keypoints", "keypoints", [[1, 2, 3], [float("nan")] * 51]),
    ],
)
def test_problems_of_shapes(tmp_path, iou_type, field, values):
    truth, detections = coco_scene(1, iou_type, 8, 8)
    for row, value in enumerate(values):
        detections[11 * row][field] = value
    made = challenge.create(truth, tmp_path / "c", "coco", iou_type, seed=1)
    assert counts(refused(made, write_json(tmp_path / "s.json", detections))) == {field: len(values)}


def test_a_search_that_stops_says_so(made, tmp_path, records, monkeypatch):
    monkeypatch.setattr(diagnosis, "_MOST_FAULTS", 10)
    broken = [record | {"bbox": [1, 1, -1, 1], "image_id": -1} for record in records]
    problems = refused(made, write_json(tmp_path / "s.json", broken))
    assert [problems[kind].heading for kind in ("bbox", "image")] == ["bbox: at least 10", f"image: {len(records)}"]


@pytest.mark.parametrize(
    "content",
    [b"", b"[{", b"{}", b"7", b"[" * 100_000, b"\xff\xfe\x00", b"<a/>", b"PK\x03\x04", gzip.compress(b"[]")[:-3]],
)
def test_files_that_hold_no_detections(made, tmp_path, content):
    (path := tmp_path / "s.json").write_bytes(content)
    assert set(refused(made, path)) <= {"format", "file"}


def test_the_detections_must_be_in_one_place(made, tmp_path):
    two_runs = {"a.json": GOOD.read_bytes(), "b.json": WEAK.read_bytes()}
    for members in ({}, two_runs, {"a.json": "[]", **contents(RESULTS)}, {"a.csv": "x"}, {"README.md": "Ours"}):
        assert counts(refused(made, write_zip(tmp_path / "s.zip", members))) == {"format": 1}
    assert counts(refused(made, tmp_path / "missing.json")) == {"file": 1}


@pytest.mark.parametrize("name", ["s.pkl", "s.json", "comp4_det_test_star.txt", "s"])
@pytest.mark.parametrize("protocol", [0, 4])
def test_pickles_are_refused_however_named_or_nested(made, tmp_path, records, name, protocol, monkeypatch):
    monkeypatch.setattr("detval.formats.pickle.read", lambda *arguments: pytest.fail("a pickle was read"))
    (folder := tmp_path / "entry").mkdir()
    (folder / name).write_bytes(pickle.dumps(records[:5], protocol))
    inner = write_zip(tmp_path / "inner.zip", contents(folder))
    outer = write_zip(tmp_path / "outer.zip", {"s.json": inner.read_bytes()})
    for submission in (folder / name, folder, inner, outer):
        assert set(refused(made, submission)) <= {"file", "format", "record"}


def test_links_and_pipes_are_not_followed(made, tmp_path):
    for name in ("file", "folder", "pipe"):
        (tmp_path / name).mkdir()
    (tmp_path / "link.json").symlink_to(GOOD)
    (tmp_path / "file" / "s.json").symlink_to(GOOD)
    (tmp_path / "folder" / "results").symlink_to(RESULTS)
    os.mkfifo(tmp_path / "pipe" / "s.json")
    member = zipfile.ZipInfo("s.json")
    member.external_attr = 0o120777 << 16
    write_zip(tmp_path / "link.zip", {member: str(GOOD)})
    for name in ("link.json", "file", "folder", "folder/results/", "pipe", "link.zip"):
        (example,) = refused(made, f"{tmp_path}/{name}")["file"].examples
        assert ("pipe or device" if name == "pipe" else "symbolic link") in example


def test_size_and_count_are_checked_before_reading(tmp_path, monkeypatch):
    forbid(monkeypatch, intake, "_read")
    made = challenge.create(TRUTH, tmp_path / "c", limit_bytes=GOOD.stat().st_size - 1, limit_files=5)
    assert "bytes, the limit is" in refused(made, GOOD)["limit"].examples[0]
    assert "found 6 files, the limit is 5" in refused(made, RESULTS)["limit"].examples[0]


def test_a_zip_is_checked_before_unpacking(tmp_path, monkeypatch):
    forbid(monkeypatch, intake, "open_source")
    made = challenge.create(TRUTH, tmp_path / "c", limit_unpacked_bytes=10_000, limit_files=5)
    for members, words in (
        ({"s.json": " " * 10_001}, "10,001 bytes when unpacked"),
        ({f"{i}.txt": "" for i in range(6)}, "found 6 files"),
        ({f"{i}/": "" for i in range(1100)}, "more than the limit of 5 files"),
    ):
        assert words in refused(made, write_zip(tmp_path / "s.zip", members))["limit"].examples[0]


def test_the_limit_on_detections(tmp_path, records, monkeypatch):
    made = challenge.create(TRUTH, tmp_path / "c", limit_detections=10)
    assert challenge.validate(made.kit, write_json(tmp_path / "s.json", records[:10])).detections == 10
    assert "found 11 detections" in refused(made, write_json(tmp_path / "s.json", records[:11]))["limit"].examples[0]
    forbid(monkeypatch, validation, "read_records")
    (tmp_path / "star.txt").write_text("000001 0.5 1 2 3 4\r" * 2000)
    for flood in (write_json(tmp_path / "s.json", records[:1] * 2000), tmp_path / "star.txt"):
        assert "more than the limit of 10 detections" in refused(made, flood)["limit"].examples[0]


def test_the_commands_exit_with_2_on_problems(made, tmp_path, run, records):
    kit = shutil.copytree(made.path / "kit", tmp_path / "downloaded")
    assert f"valid: {len(records)} detections" in run("challenge", "validate", kit, GOOD).stdout
    bad = write_json(tmp_path / "s.json", [records[0] | {"image_id": "\x1b[2J"}])
    checked, scored = run("challenge", "validate", kit, bad), run("challenge", "score", made.path, bad, "--json", "-")
    assert (checked.exit_code, scored.exit_code, scored.stdout) == (2, 2, "")
    assert scored.stderr == f"error: {checked.stdout}"
    assert "\x1b" not in checked.stdout
    report = json.loads(run("challenge", "validate", kit, bad, "--json", "-").stdout)
    assert (report["valid"], report["problems"][0]["kind"]) == (False, "image")


def test_an_output_may_not_replace_the_challenge(made, run):
    result = run("challenge", "score", made.path, GOOD, "--json", made.path / "challenge.json")
    assert (result.exit_code, challenge.Challenge.open(made.path).fingerprint) == (2, made.fingerprint)
