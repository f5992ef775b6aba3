import json
import os
import signal

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import detval
from detval.streaming import shards as shards_module
from tests.builders.scenes import coco_scene
from tests.streaming.test_evaluator import assert_same_bits, assert_same_mistakes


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
    monkeypatch.setattr(shards_module, "_ROWS_PER_TASK", 40)
    truth, folder, joined = write_shards(tmp_path, iou_type)
    result = detval.evaluate_shards(truth, folder, protocol, iou_type, **options)
    expected = detval.evaluate(truth, joined, protocol, iou_type, **options)
    assert_same_bits(result, expected)
    assert_same_mistakes(result, expected)
    assert result.fingerprint == expected.fingerprint
    assert np.array_equal(result.detection_table()["outcome"], expected.detection_table()["outcome"])


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as local:
        yield local


class DiesOnce(WorkerPlugin):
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


def test_a_worker_is_killed_midway(cluster, tmp_path):
    truth, folder, joined = write_shards(tmp_path)
    with Client(cluster) as client:
        client.register_plugin(DiesOnce(tmp_path / "died"))
        result = detval.evaluate_shards(truth, folder, scheduler=client)
    assert (tmp_path / "died").exists()
    assert_same_bits(result, detval.evaluate(truth, joined))
