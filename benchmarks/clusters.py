"""The memory that a Dask client needs, as the detections on one ground truth grow tenfold."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.workloads import HEIGHT, WIDTH, WORKLOADS, simulate

HEADINGS = ("detections", "shards", "client's peak memory", "time", "AP")
_IMAGES, _ROWS_PER_SHARD = 50_000, 1_000_000

_CLIENT = """
import sys, time, detval
start = time.perf_counter()
result = detval.evaluate_shards(sys.argv[1], sys.argv[2], scheduler=sys.argv[3])
result.to_dict(), result.tables()
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(int(peak) / 1024, time.perf_counter() - start, result.metrics["AP"])
"""


def _write(folder, images, each, seed):
    """Returns the number of shards. The objects are the same for any number of detections on `each` image."""
    shape, step = replace(WORKLOADS["coco-bbox"], detections=each), 1000
    (folder / "shards").mkdir()
    objects, waiting, shards = [], [], 0
    for first in range(0, images, step):
        drawn, found = simulate(shape, min(step, images - first), np.random.default_rng([seed, first]))
        rows = zip((drawn.image + first).tolist(), drawn.label.tolist(), drawn.xywh.tolist(), strict=True)
        objects += [{"image_id": image, "category_id": label, "bbox": box} for image, label, box in rows]
        waiting.append(np.column_stack([found.image + first, found.xywh, found.score, found.label]))
        if sum(map(len, waiting)) >= _ROWS_PER_SHARD or first + step >= images:
            np.save(folder / "shards" / f"part_{shards}.npy", np.vstack(waiting))
            waiting, shards = [], shards + 1
    document = {
        "images": [{"id": key + 1, "width": WIDTH, "height": HEIGHT} for key in range(images)],
        "categories": [{"id": key + 1, "name": f"class {key + 1}"} for key in range(shape.classes)],
        "annotations": objects,
    }
    (folder / "gt.json").write_text(json.dumps(document))
    return shards


def clusters(seed, scale):
    """On Linux, with two workers on this machine. The larger run writes 2.8 GB of temporary files."""
    from distributed import LocalCluster

    images = max(round(_IMAGES * scale), 1)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 40}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        for each in (100, 1000):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                shards = _write(folder, images, each, seed)
                command = [
                    sys.executable,
                    "-c",
                    _CLIENT,
                    folder / "gt.json",
                    folder / "shards",
                    cluster.scheduler_address,
                ]
                peak, seconds, ap = map(float, subprocess.check_output(command, text=True).split())
            yield f"{images * each:,}", str(shards), f"{peak:.0f} MB", f"{seconds:.1f} s", f"{ap:.4f}"
