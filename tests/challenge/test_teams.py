"""`rank` with a manifest."""

import csv
import io
import json

import pytest

from detval import InputError, challenge
from detval.challenge import judging
from tests.challenge.conftest import WEAK, write_json


@pytest.fixture
def entries(made, records, tmp_path):
    """Entries that are good on the images that their names say, and weak on the others."""
    (folder := tmp_path / "entries").mkdir()
    weak, public = json.loads(WEAK.read_text()), made.image_ids()
    for name, images in {"public": public, "private": made.image_ids(True), "none": [], "half": public[::2]}.items():
        mixed = [own for own in records if own["image_id"] in images] + [o for o in weak if o["image_id"] not in images]
        write_json(folder / f"{name}.json", mixed)
    write_json(folder / "broken.json", [{"image_id": 0}])
    return folder


def rank(made, entries, manifest, **options):
    (path := entries / "manifest.csv").write_text(manifest)
    return challenge.rank(made, entries, manifest=path, bootstrap=20, **options)


def chosen(board):
    return [(row.name, board.teams[row.name].submission) for row in board.ranking]


def test_the_final_entry_is_the_best_in_public_and_only_it_meets_the_private_images(made, entries, monkeypatch):
    sides, match_split = [], judging.match_split
    monkeypatch.setattr(judging, "match_split", lambda *given: sides.append(given[2]) or match_split(*given))
    board = rank(made, entries, "submission,team\nprivate,A\npublic.json,A\nnone,B\nhalf,B\nbroken,C\n", private=True)
    assert chosen(board) == [("A", "public"), ("B", "half")]
    assert (sides.count(False), sides.count(True)) == (4, 2)
    assert list(board.refused) == ["broken"]
    assert board.warnings == ["Not ranked, for lack of a valid entry: 'C'."]


def test_a_marked_entry_counts_and_the_board_shows_the_move(made, entries, run):
    manifest = "Team;Submission;Final\nA;public;\nB;half;no\nB;private;Yes\nB;none;x\nA;broken;yes\n"
    assert chosen(rank(made, entries, manifest)) == [("A", "public"), ("B", "half")]
    board = rank(made, entries, manifest, private=True)
    assert chosen(board) == [("B", "private"), ("A", "public")]
    assert [(row["public_rank"], row["move"]) for row in board.to_dict()["ranking"]] == [(2, 1), (1, -1)]
    assert "'B' marked 'private', 'none' as final" in board.warnings[0]
    assert "The final entry of 'A', 'broken', is refused" in board.warnings[1]
    assert all("+1" in text for text in (str(board), board.html()))
    command = ("challenge", "rank", made.path, entries, "--private", "--bootstrap=20", "--csv=-")
    first, *_ = csv.DictReader(io.StringIO(run(*command, "--manifest", entries / "manifest.csv").stdout))
    assert (first["team"], first["submission"], first["move"]) == ("B", "private", "1")


def test_the_earlier_of_equal_entries_comes_first(made, entries):
    """The entries called private and none are the same in public."""
    times = "submission,team,time\nprivate,{},2030-01-01T12:00:00+02:00\nnone,{},2030-01-01 09:30Z\n"
    assert chosen(rank(made, entries, times.format("A", "A"), private=True)) == [("A", "none")]
    board = rank(made, entries, times.format("A", "B"))
    assert [(row.rank, row.name) for row in board.ranking] == [(1, "B"), (1, "A")]
    assert board.table()["time"] == ["2030-01-01T09:30:00+00:00", "2030-01-01T10:00:00+00:00"]
    assert "does not list them: 'broken', 'half', 'public'" in board.warnings[0]


def test_a_column_that_is_not_read_is_named(made, entries):
    assert "'use for final' are not read" in rank(made, entries, "entry,team,use for final\nhalf,A,yes\n").warnings[0]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("submission,points\nhalf,3\n", "expected a header with the columns submission and team"),
        ("submission,team\nlost,A\n", "line 2: submission: found 'lost', expected one of the submissions"),
        ("submission,team\nhalf,A\nhalf.json,B\n", "'half' in several rows"),
        ("submission,team\nhalf,Red Ants\nnone,red  ants\n", "expected one spelling for each"),
        ("submission,team\nhalf,\n", "expected a team's name"),
        ("submission,team,time\nhalf,A,03/04/2030\n", "expected a time such as"),
        ("submission,team,final\nhalf,A,maybe\n", "expected yes or no"),
    ],
)
def test_a_bad_manifest_is_refused_before_anything_is_scored(made, entries, manifest, message):
    with pytest.raises(InputError, match=message):
        rank(made, entries, manifest)
    assert not (made.path / "scores").exists()
