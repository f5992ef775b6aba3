import json
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

import detval
from detval.streaming import cluster as cluster_module
from detval.streaming import cluster_result, shard_tasks
from detval.streaming import shards as shards_module
from tests.builders.scenes import coco_scene
from tests.conftest import ROOT
from tests.streaming.test_evaluator import assert_same_bits, assert_same_mistakes

distributed = pytest.importorskip("distributed")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}


def write_shards(folder, iou_type="bbox"):
    """Half of the images lie in one shard each, and the others span all five. One shard is empty."""
    truth, found = coco_scene(6, iou_type, images=16)
    shards = [[] for _ in range(6)]
    for row, record in enumerate(found):
        shards[(record["image_id"] // 2 if record["image_id"] % 2 else row) % 5].append(record)
    (folder / "shards").mkdir()
    (folder / "gt.json").write_text(json.dumps(truth))
    for number, records in enumerate(shards, 7):
        (folder / f"shards/part_{number}.json").write_text(json.dumps(records))
    return folder / "gt.json", folder / "shards", [record for records in shards for record in records]


@pytest.mark.parametrize(
    ("protocol", "iou_type", "options"),
    [
        ("coco", "bbox", {"class_agnostic": True}),
        ("voc12", "bbox", {}),
        ("lvis", "segm", {}),
        ("coco", "keypoints", {}),
    ],
)
def test_shards_give_the_bits_of_one_file(protocol, iou_type, options, tmp_path, monkeypatch):
    monkeypatch.setattr(shard_tasks, "_ROWS_PER_TASK", 40)
    truth, folder, joined = write_shards(tmp_path, iou_type)
    result = detval.evaluate_shards(truth, folder, protocol, iou_type, **options)
    expected = detval.evaluate(truth, joined, protocol, iou_type, **options)
    assert_same_bits(result, expected)
    assert_same_mistakes(result, expected)
    assert result.fingerprint == expected.fingerprint
    assert np.array_equal(result.detection_table()["outcome"], expected.detection_table()["outcome"])


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as local:
        yield local


@pytest.fixture
def by_class(monkeypatch):
    """A cluster scores even a small job class by class, in several runs."""
    monkeypatch.setattr(shards_module, "_MOST_ROWS_TO_GATHER", 0)
    monkeypatch.setattr(cluster_result, "_ROWS_PER_TASK", 60)


@pytest.mark.parametrize(
    ("protocol", "iou_type", "options"),
    [
        ("coco", "bbox", {"extra_metrics": "oLRP,FROC,MR"}),
        ("coco", "segm", {"classes": [2, 7], "class_agnostic": True}),
        ("voc07", "bbox", {"image_ids": None}),
        ("lvis-fixed", "bbox", {"max_detections": 50}),
        ("ultralytics", "bbox", {}),
    ],
)
def test_scores_by_class_have_the_same_bits(protocol, iou_type, options, by_class, monkeypatch, tmp_path):
    monkeypatch.setattr(cluster_module.Cluster, "is_remote", True)
    truth, folder, joined = write_shards(tmp_path, iou_type)
    if "image_ids" in options:
        options = {"image_ids": [image["id"] for image in json.loads(truth.read_text())["images"]][3:]}
    result = detval.evaluate_shards(truth, folder, protocol, iou_type, **options)
    expected = detval.evaluate(truth, joined, protocol, iou_type, **options)
    assert_same_bits(result, expected)
    assert (str(result.tables()), result.mean_iou()) == (str(expected.tables()), expected.mean_iou())
    assert result.to_dict()["fingerprint"] == expected.fingerprint
    assert "_gathered" not in vars(result)
    result = pickle.loads(pickle.dumps(result))
    assert result.operating_point() == expected.operating_point()
    np.testing.assert_equal(result.errors().gains, expected.errors().gains)


def test_shards_that_have_changed_are_not_gathered(by_class, monkeypatch, tmp_path):
    monkeypatch.setattr(cluster_module.Cluster, "is_remote", True)
    truth, folder, _ = write_shards(tmp_path)
    result = detval.evaluate_shards(truth, folder)
    (folder / "part_8.json").write_text("[]")
    with pytest.raises(detval.InputError, match="have changed"):
        result.curve()


class DiesOnce(distributed.WorkerPlugin):
    """Kills the worker that is the first to finish matching, with the outcomes and shards that it holds."""

    def __init__(self, marker):
        self.marker = marker

    def transition(self, key, start, finish, **_):
        if "match" in str(key) and finish == "memory" and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)


def test_the_command_on_a_cluster(cluster, run, tmp_path):
    truth, folder, joined = write_shards(tmp_path)
    done = run("eval", truth, folder, "--scheduler", cluster.scheduler_address, "--protocol", "voc07", "--json", "-")
    assert json.loads(done.stdout)["per_class"] == detval.evaluate(truth, joined, "voc07").to_dict()["per_class"]
    (folder / "part_8.json").write_text(json.dumps([joined[0] | {"image_id": 999}]))
    done = run("eval", truth, folder, "--scheduler", cluster.scheduler_address)
    assert (done.exit_code, "part_8.json: record 0" in done.stderr) == (2, True)


def test_a_worker_is_killed_midway(cluster, by_class, tmp_path):
    truth, folder, joined = write_shards(tmp_path)
    with distributed.Client(cluster) as client:
        client.register_plugin(DiesOnce(tmp_path / "died"))
        result = detval.evaluate_shards(truth, folder, scheduler=client)
    assert (tmp_path / "died").exists()
    expected = detval.evaluate(truth, joined)
    assert_same_bits(result, expected)
    assert_same_mistakes(result, expected)  # The client is closed, so this process reads the shards again.


@pytest.mark.filterwarnings("ignore:Port 8787")
def test_a_cluster_without_workers_whose_scheduler_stops(tmp_path):
    script = "import detval.cli, detval.streaming.cluster as c; c._PATIENCE = 0.1; detval.cli.main()"
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty:
        address = empty.scheduler_address
        command = [sys.executable, "-c", script, "eval", *write_shards(tmp_path)[:2], "--scheduler", address]
        process = subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True)
        first = process.stderr.readline()
    try:
        rest = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert first == f"The cluster at {address} has no workers. Waiting for one.\n"
    assert (process.returncode, rest) == (2, f"error: scheduler: {address} stopped before the work was done\n")
