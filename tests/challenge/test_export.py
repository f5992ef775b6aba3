"""Each scoring program, called as its platform calls it."""

import base64
import csv
import datetime
import hashlib
import importlib
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import yaml

import detval
from detval import InputError, challenge
from detval.challenge import Challenge, hosting, warm_up
from tests.challenge.conftest import GOOD, RESULTS, SEED, TRUTH, contents, unzip, write_json, write_zip


def run_worker(platform, app, submission, reference="reference_data.zip"):
    """Unpack the three zips, and run the command that the program's metadata gives."""
    program = unzip(platform / "scoring_program.zip", app / "program")
    unzip(platform / reference, app / "input" / "ref")
    unzip(submission, app / "input" / "res")
    (app / "output").mkdir()
    (path,) = program.glob("metadata*")
    command = yaml.safe_load(path.read_text())["command"].replace("$", "/app/").replace("/app/", f"{app}/")
    environment = os.environ | {"PATH": os.path.dirname(sys.executable)}
    return subprocess.run(shlex.split(command), cwd=program, env=environment, capture_output=True, text=True)


def test_codabench(exported, tmp_path):
    folder, public, private = exported
    done = run_worker(folder / "codabench", tmp_path, write_zip(tmp_path / "s.zip", {"a.json": GOOD.read_bytes()}))
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "output" / "scores.json").read_text()) == public
    (board,) = yaml.safe_load((folder / "codabench" / "leaderboard.yaml").read_text())["leaderboards"]
    assert [column["key"] for column in board["columns"]] == list(public)
    visible = done.stdout + done.stderr + str(contents(tmp_path / "output"))
    assert f"{public['AP']:.4f}" in visible
    assert all(text not in visible for text in (f"{private['AP']:.4f}", str(private["AP"])[:6], "private"))


def test_codalab_in_a_final_phase(exported, tmp_path):
    folder, _, private = exported
    submission = write_zip(tmp_path / "s.zip", contents(RESULTS) | {"metadata": "description: a run"})
    done = run_worker(folder / "codalab", tmp_path, submission, "reference_data_private.zip")
    assert done.returncode == 0, done.stderr
    text = (tmp_path / "output" / "scores.txt").read_text()
    scores = {key: float(value) for key, value in (line.split(":") for line in text.splitlines())}
    assert scores == yaml.safe_load(text) == pytest.approx(private, abs=1e-11)
    settings = yaml.safe_load((folder / "codalab" / "leaderboard.yaml").read_text())
    assert list(settings["leaderboard"]["columns"]) == list(scores)
    assert not any(map(str.isdigit, done.stdout + done.stderr))
    assert set(contents(tmp_path / "output")) == {"scores.json", "scores.txt"}


def test_a_refused_submission_fails_without_scores(exported, tmp_path, capsys):
    unzip(exported[0] / "codabench" / "reference_data.zip", tmp_path / "ref")
    (tmp_path / "res").mkdir()
    (tmp_path / "res" / "a.json").symlink_to(tmp_path / "ref" / "challenge.json")
    assert hosting.run_program(str(tmp_path), str(tmp_path / "output")) == 2
    assert "symbolic link" in capsys.readouterr().err
    assert not (tmp_path / "output").exists()


def test_evalai(exported, tmp_path, monkeypatch):
    folder, public, private = exported
    unzip(folder / "evalai" / "evaluation_script.zip", tmp_path / "challenge_data" / "challenge_1")
    monkeypatch.syspath_prepend(tmp_path)
    script = importlib.import_module("challenge_data.challenge_1")

    def submit(reference, path):
        return script.evaluate(str(folder / "evalai" / reference), str(path), "dev", submission_metadata={"id": 1})

    with pytest.raises(InputError, match="image: 1"):
        submit("reference_data.zip", write_json(tmp_path / "bad.json", [{"image_id": 0}]))
    assert json.loads(json.dumps(submit("reference_data.zip", GOOD)))["result"] == [{"public": public}]
    archive = write_zip(tmp_path / "s.zip", {"a.json": GOOD.read_bytes()})
    assert submit("reference_data_private.zip", archive)["result"] == [{"private": private}]
    settings = yaml.safe_load((folder / "evalai" / "leaderboard.yaml").read_text())
    assert settings["leaderboard"][0]["schema"]["labels"] == list(public)
    assert [split["codename"] for split in settings["dataset_splits"]] == ["public", "private"]


def test_pip_installs_the_wheel(exported, tmp_path):
    pytest.importorskip("pip")
    (wheel,) = (exported[0] / "docker").glob("*.whl")
    options = ["--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check", "--target", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, wheel], check=True)
    (installed,) = metadata.distributions(path=[str(tmp_path)])
    assert installed.version == detval.__version__
    assert any(requirement.startswith("numba") for requirement in installed.requires)
    assert (tmp_path / "bin" / "detval").is_file()
    assert (tmp_path / "detval" / "challenge" / "templates" / "Dockerfile").is_file()
    with zipfile.ZipFile(wheel) as archive:
        *listed, last = csv.reader(archive.read(archive.namelist()[-1]).decode().splitlines())
        assert [row[0] for row in (*listed, last)] == archive.namelist()
        for name, digest, _ in listed:
            assert base64.urlsafe_b64decode(f"{digest[7:]}=") == hashlib.sha256(archive.read(name)).digest()


def test_a_program_needs_only_numpy_and_compiles_nothing(exported, tmp_path):
    """As in an image without detval, numba or rich."""
    (libraries := tmp_path / "libraries").mkdir()
    for name in ("numpy", "numpy.libs", "typing_extensions.py"):
        (libraries / name).symlink_to(Path(np.__file__).parents[1] / name)
    program = unzip(exported[0] / "codabench" / "scoring_program.zip", tmp_path / "program")
    unzip(exported[0] / "codabench" / "reference_data.zip", tmp_path / "ref")
    unzip(write_zip(tmp_path / "s.zip", {"a.json": GOOD.read_bytes()}), tmp_path / "res")
    command = [sys.executable, "-S", program / "scoring.py", tmp_path, tmp_path / "output"]
    environment = {"PYTHONPATH": str(libraries), "HOME": str(tmp_path)}
    done = subprocess.run(command, cwd=program, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads((tmp_path / "output" / "scores.json").read_text()) == exported[1]


def test_the_dockerfile_runs_the_warm_up(exported):
    assert f"python -m {warm_up.__name__}" in (exported[0] / "docker" / "Dockerfile").read_text()


def test_the_codabench_bundle_is_whole(exported, tmp_path):
    bundle = unzip(exported[0] / "codabench" / "bundle.zip", tmp_path)
    settings = yaml.safe_load((bundle / "competition.yaml").read_text())
    public, final = settings["phases"]
    named = [settings["image"], settings["terms"], public["starting_kit"], *(own["file"] for own in settings["pages"])]
    named += [task[key] for task in settings["tasks"] for key in ("scoring_program", "reference_data")]
    assert {*named, "competition.yaml"} == {name for name, content in contents(bundle).items() if content}
    assert public["start"] < public["end"] < final["start"] < final["end"]
    assert all(final[key] for key in ("hide_output", "hide_score_output", "auto_migrate_to_this_phase"))
    kit = unzip(bundle / public["starting_kit"], tmp_path / "kit")
    assert challenge.validate(kit, kit / "sample_submission.json").is_valid
    for phase, sides in ((public, [False]), (final, [True])):
        reference = Challenge.open(bundle / settings["tasks"][phase["tasks"][0]]["reference_data"])
        assert reference.sides == sides
        assert reference.has(sides[0])[reference.truth.image].all()


def test_files_with_annotations_are_their_owners_alone_and_none_holds_the_seed(exported):
    def texts(content):
        if not content.startswith(b"PK"):
            return [content]
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = [name for name in archive.namelist() if not name.endswith(".whl")]
            return [text for name in names for text in [name.encode(), *texts(archive.read(name))]]

    for name, content in contents(exported[0]).items():
        inside = b"" if name.endswith(".whl") else b"".join(texts(content))
        assert str(SEED).encode() not in inside
        is_secret = b"ground_truth.npz" in inside or name == "kaggle/solution.csv"
        assert ((exported[0] / name).stat().st_mode & 0o077 == 0) == is_secret


def test_a_final_phase_scores_nothing_before_a_stated_end(made, tmp_path, capsys):
    unzip(write_zip(tmp_path / "s.zip", {"a.json": GOOD.read_bytes()}), tmp_path / "res")
    for year, status in ((2999, 2), (2001, 0)):
        options = {"platform": "codalab", "private": True, "start": "2000-01-01", "end": datetime.date(year, 1, 1)}
        assert challenge.export(made, tmp_path / str(year), **options).warnings == []
        unzip(tmp_path / str(year) / "codalab" / "reference_data_private.zip", tmp_path / "ref")
        hosting._opened.cache_clear()
        assert hosting.run_program(str(tmp_path), str(tmp_path / "output")) == status
    assert "before 2999-01-01" in capsys.readouterr().err


def test_a_lower_metric_ranks_upwards_and_nothing_private_is_written_unasked(tmp_path, run):
    made = challenge.create(TRUTH, tmp_path / "c", metric="oLRP", name="<b>Ours</b>")
    assert run("challenge", "export", made.path, tmp_path / "out", "--platform=evalai").exit_code == 0
    assert not any("private" in name for name in contents(tmp_path / "out"))
    config = unzip(tmp_path / "out/evalai/challenge_config.zip", tmp_path / "config")
    settings = yaml.safe_load((config / "challenge_config.yaml").read_text())
    (split,) = settings["challenge_phase_splits"]
    assert settings["leaderboard"][0]["schema"]["default_order_by"] == "oLRP"
    assert (settings["remote_evaluation"], split["is_leaderboard_order_descending"]) == (True, False)
    assert "&lt;b&gt;Ours" in (config / settings["description"]).read_text()
    assert "never overwritten" in run("challenge", "export", made.path, tmp_path / "out").stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"end": "next week"}, "end: found 'next week'"),
        ({"start": "2030-01-02", "end": "2030-01-01"}, "expected a time after"),
        ({"logo": GOOD}, "not a readable picture"),
        ({"platform": "moodle"}, "expected one of codabench"),
    ],
)
def test_bad_options_write_nothing(made, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        challenge.export(made, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_reference_data_of_the_first_release_still_scores(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "challenge_1"
    shutil.copytree(stored / "challenge", tmp_path / "ref")
    write_json(tmp_path / "ref" / "phase.json", {"split": "private"})
    expected = challenge.score(stored / "challenge", stored / "submission.json", private=True).metrics
    answer = hosting.evaluate(str(tmp_path / "ref"), str(stored / "submission.json"), "test")
    assert answer["result"] == [{"private": hosting.columns_of(expected)}]
