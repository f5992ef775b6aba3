"""The leaderboard, and the store of finished scores."""

import csv
import html
import io
import json
import shutil

import pytest

import detval
from detval import InputError, challenge
from detval.challenge import judging
from detval.stored.result import StoredResult, require_comparable
from tests.challenge.conftest import GOOD, SEED, TRUTH, WEAK, write_json


def rank(*arguments, **options):
    return challenge.rank(*arguments, **{"bootstrap": 50} | options)


@pytest.fixture
def work(monkeypatch):
    """Counts the submissions that are parsed. `faults` maps the number of a call to an exception to raise in it."""
    accept = judging.accept

    def watched(upload, kit):
        watched.calls += 1
        if watched.calls in watched.faults:
            raise watched.faults[watched.calls]
        return accept(upload, kit)

    watched.calls, watched.faults = 0, {}
    monkeypatch.setattr(judging, "accept", watched)
    return watched


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("groups", [None, {image: image // 3 for image in range(1, 61)}])
def test_the_ranking_is_that_of_compare(tmp_path, entries, private, groups):
    made = challenge.create(TRUTH, tmp_path / "c", seed=SEED, groups=groups)
    options = {"metric": "AP75", "seed": 4, "confidence": 0.9, "bootstrap": 50}
    board = rank(made.path, entries, private=private, **options)
    expected = detval.compare(TRUTH, entries.iterdir(), image_ids=made.image_ids(private), groups=groups, **options)
    assert board.ranking == expected.ranking
    assert [(row.rank, row.name, row.group) for row in board.ranking] == [
        (1, "devkit", 1),
        (1, "good", 1),
        (3, "weak", 2),
    ]


def test_bad_submissions_stop_nothing(made, entries, work):
    (entries / "broken.json").write_text("[{")
    (entries / "empty").mkdir()
    (entries / "link.json").symlink_to(GOOD)
    (entries / ".DS_Store").write_text("")
    work.faults = {3: MemoryError("at 12.5, 40.0")}
    board = rank(made, entries)
    assert [row.name for row in board.ranking] == ["devkit", "weak"]
    kinds = {name: problems[0].kind for name, problems in board.refused.items()}
    assert kinds == {"broken": "format", "empty": "format", "good": "failure", "link": "file"}
    assert "12.5" not in str(board)
    assert "good" in rank(made, entries).results


def test_an_interrupted_run_loses_nothing_and_a_second_redoes_nothing(made, entries, work):
    (entries / "broken.json").write_text("[{")
    work.faults = {4: KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        rank(made, entries)
    first = rank(made, entries).to_dict()
    assert work.calls == 5
    assert rank(made, entries).to_dict() == first
    assert work.calls == 5


def test_scores_are_kept_by_content(made, entries, work):
    rank(made, entries)
    (entries / "good.json").rename(entries / "renamed.json")
    shutil.copy(GOOD, entries / "weak.json")
    board = rank(made, entries)
    assert (work.calls, [row.rank for row in board.ranking]) == (3, [1, 1, 1])
    shutil.copy(WEAK.with_name("epoch_6.json"), entries / "weak.json")
    assert (rank(made, entries).ranking[-1].rank, work.calls) == (3, 4)


def test_scores_of_other_settings_or_ground_truth_are_never_used(made, entries, tmp_path, work):
    store = tmp_path / "store"
    first = rank(made, entries, store=store)
    own = sorted((store / "public").iterdir())
    other = rank(challenge.create(TRUTH, tmp_path / "other", seed=SEED, iou=0.5), entries, store=store)
    assert work.calls == 6
    with pytest.raises(InputError, match="cannot be ranked"):
        require_comparable({"a": first.results["good"], "b": other.results["good"]})
    shutil.copy(next(path for path in (store / "public").iterdir() if path not in own), own[0])
    own[1].write_text("{")
    assert (rank(made, entries, store=store).ranking, work.calls) == (first.ranking, 8)
    rank(made, entries, store=store, seed=1)
    assert work.calls == 11


def test_messages_name_each_entrants_own_file(made, entries, records):
    for name in ("ann", "bob"):
        write_json(entries / f"{name}.json", [records[0] | {"image_id": 999}])
        write_json(entries / f"{name}_twice.json", records + records[:1])
    shutil.copy(GOOD, entries / "copy.json")
    for board in (rank(made, entries), rank(made, entries)):
        for name in ("ann", "bob"):
            assert board.refused[name][0].examples[0].startswith(f"{name}.json: record 0")
            (warning,) = board.entry_warnings[f"{name}_twice"]
            assert "1 duplicate" in warning
            assert all(warning in text for text in (str(board), html.unescape(board.html()), board.table()["warnings"]))
        assert "bob" not in board.entry_warnings["ann_twice"][0]
        assert [board.results[name].sources["detections"]["path"] for name in ("copy", "good")] == [
            "copy.json",
            "good.json",
        ]


def test_a_readme_is_no_entry(made, entries):
    for name in ("README", "readme.txt", "Notes.md"):
        (entries / name).write_text("The entries of this year.")
    board = rank(made, entries)
    assert (len(board.ranking), board.refused) == (3, {})
    assert "'Notes.md', 'README', 'readme.txt'" in board.warnings[0]


@pytest.mark.parametrize(("metric", "direction"), [("AP50", "higher"), ("oLRP", "lower"), ("MR", "lower")])
def test_the_kit_states_the_metric_that_ranks(tmp_path, entries, metric, direction):
    made = challenge.create(TRUTH, tmp_path / "c", seed=SEED, metric=metric)
    assert f"**{metric}**, and {direction} is better" in (made.path / "kit/README.md").read_text()
    board, expected = rank(made.path, entries), detval.evaluate(TRUTH, WEAK, image_ids=made.image_ids()).value(metric)
    assert (board.metric, board.ranking[-1].name, board.ranking[-1].value) == (metric, "weak", expected)
    assert challenge.score(made, WEAK).metrics[metric] == expected
    assert f"the kit tells participants that {metric} ranks" in rank(made, entries, metric="AP").warnings[0]


def test_names_stay_text_and_distinct(made, entries, run, tmp_path):
    for name in ("<script>alert(1)<", "=1+1", "\x1b[31mred", "good.zip", "$rows"):
        shutil.copy(WEAK, entries / name)
    write_json(entries / "@bad<i>.json", [{"image_id": "<img src=x>"}])
    paths = {kind: tmp_path / f"board.{kind}" for kind in ("json", "csv", "html")}
    result = run("challenge", "rank", made.path, entries, "--bootstrap=20", *(f"--{k}={p}" for k, p in paths.items()))
    assert result.exit_code == 0
    page, document = paths["html"].read_text(), json.loads(paths["json"].read_text())
    assert all(text in page for text in ("&lt;script&gt;alert(1)", "&lt;img src=x&gt;", "$rows"))
    assert not any(text in page for text in ("<script", "<img", "<i>", "\x1b"))
    assert "\x1b" not in result.stdout
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(paths["csv"].read_text()))}
    assert (rows["'=1+1"]["status"], rows["'@bad<i>"]["status"]) == ("scored", "refused")
    assert {"good.json", "good.zip", "=1+1"} < set(document["results"])
    assert StoredResult.from_dict(document["results"]["weak"]).metrics["AP"] == float(rows["weak"]["AP"])


def test_json_lines_are_ranked_as_they_are_scored(made, entries, records):
    path = write_json(entries / "lines.jsonl", records[0])
    assert rank(made, entries).results["lines"].metrics == challenge.score(made, path).metrics


def test_an_empty_leaderboard_and_bad_options(made, tmp_path):
    (folder := tmp_path / "none").mkdir()
    board = rank(made, folder)
    assert "No submission has been scored" in board.html()
    assert board.table()["name"] == board.to_dict()["ranking"] == []
    with pytest.raises(InputError, match="metric: found 'F1'"):
        rank(made, folder, metric="F1")
    with pytest.raises(InputError, match="expected a folder of submissions"):
        rank(made, GOOD)
