"""Result files in a benchmark, which need no model."""

import pytest

import detval
from tests.conftest import SAMPLE


@pytest.mark.parametrize(
    ("truth", "results"), [("coco/instances.json", "coco/epoch_{}.json"), ("voc", "voc/results/epoch_{}")]
)
def test_they_score_as_their_own_files_do_and_compare_takes_the_output(tmp_path, truth, results):
    paths = [SAMPLE / results.format(epoch) for epoch in (6, 12)]
    done = detval.benchmark(SAMPLE / truth, paths, tmp_path, bootstrap=100)
    assert (done.best, done.table()["epoch"]) == ("epoch_12", [12, 6])
    assert done.ranking == detval.compare(SAMPLE / truth, paths, bootstrap=100).ranking
    assert done.ranking == detval.compare(SAMPLE / truth, tmp_path, bootstrap=100).ranking
    assert done.sources["detections of epoch_6"]["path"] == str(paths[0])


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([], {}, "found none, expected one or more paths"),
        (SAMPLE / "images", {}, "found no checkpoint, model or result file"),
        ("datasets/absent", {}, "No such file or directory"),
        (SAMPLE / "coco/epoch_6.json", {"labels": "id"}, "labels: it applies to models, and none is given"),
    ],
)
def test_what_cannot_be_run_is_refused(tmp_path, monkeypatch, sources, options, message):
    monkeypatch.chdir(SAMPLE.parents[1])
    with pytest.raises(detval.InputError, match=message):
        detval.benchmark(SAMPLE / "coco/instances.json", sources, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
