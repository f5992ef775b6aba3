"""The folder that `predict` writes, as other commands read it."""

import pytest

from detval.errors import InputError
from detval.stored.runs import Epoch, RunRecord, Setting, epoch_of, is_bookkeeping, saved_results


def test_copies_and_bookkeeping_are_not_taken_for_results(tmp_path):
    assert saved_results(tmp_path) is None
    for name, fingerprint, epoch in (("checkpoint", "a", 25), ("model_25", "a", 25), ("detr", "b", None)):
        RunRecord(name, "", fingerprint, "exp", epoch).save(tmp_path / f"{name}.run.yaml")
        (tmp_path / f"{name}.json").write_text("[]")
    for name in ("report.html", "detr.timing.csv", "mine.json", ".draft.json"):
        (tmp_path / name).touch()
    files, warnings = saved_results(tmp_path)
    assert files == {name: tmp_path / f"{name}.json" for name in ("detr", "mine", "model_25")}
    assert warnings == ["checkpoint is a copy of model_25, which stands for both."]
    assert all(is_bookkeeping(path) == (path.suffix != ".json") for path in tmp_path.iterdir())
    assert [epoch_of(path) for path in files.values()] == [None, None, Epoch("exp", 25)]


def test_a_record_is_read_back_whole(tmp_path):
    settings = {"image_mean": Setting([0.5, 1e-05], "assumed"), "labels": Setting("no", "given")}
    record = RunRecord("runs/é.pth", "1e5", "007", "2024", 1.5, "cpu", settings, 3, {0: 2}, "12")
    record.save(path := tmp_path / "a.run.yaml")
    assert RunRecord.load(path) == record
    path.write_text(path.read_text(encoding="utf-8").replace("settings", "setting"), encoding="utf-8")
    with pytest.raises(InputError, match=r"a\.run\.yaml"):
        RunRecord.load(path)
