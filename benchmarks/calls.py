"""Every protocol, analysis and command, beside the best peer's one evaluation of the same files."""

import contextlib
import importlib.util
import io
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import detval
from benchmarks.timing import row, seconds
from benchmarks.tools import adapter
from benchmarks.workloads import workload_folder
from detval import challenge
from detval.options import PROTOCOLS


def best_peer(measure):
    """The name and time of the fastest installed engine. `measure` takes its load and score functions."""
    tools = {"ultrafast": "ultrafast_pycocotools", "hotcoco": "hotcoco"}
    times = {tool: measure(*adapter(tool)) for tool, module in tools.items() if importlib.util.find_spec(module)}
    return min(times.items(), key=lambda item: item[1], default=("no peer installed", float("nan")))


def calls(workload, seed, scale):
    folder = workload_folder(workload, seed, scale)
    files = str(folder / "gt.json"), str(folder / "dt.json")
    peer = best_peer(lambda load, score: seconds(lambda: score(load(files[0]), files[1])))
    for protocol in PROTOCOLS:
        yield row(f"evaluate, {protocol}", partial(detval.evaluate, *files, protocol, "bbox"), *peer)
    truth, records = detval.load_ground_truth(files[0]), json.loads(Path(files[1]).read_text())
    with contextlib.redirect_stdout(io.StringIO()):
        from_list = best_peer(lambda load, score: seconds(partial(score, load(files[0]), records)))
    yield row("evaluate, a list of records", partial(detval.evaluate, truth, records), *from_list)
    records.clear()  # Half a million dicts would slow every later garbage collection.

    result = detval.evaluate(*files)
    methods = ("operating_points", "confusion_matrix", "detection_table", "arrays", "errors", "calibration")
    for method in methods:
        yield row(f"Result.{method}", getattr(result, method), *peer)
    halves = {image: image % 2 for image in truth.images.ids}
    yield row("Result.slices, two", partial(result.slices, halves), *peer)
    yield row("Result.bootstrap, 1,000 of AP", partial(result.bootstrap, metrics="AP"), *peer)
    yield row("Result.bootstrap, 1,000 of all 12", result.bootstrap, *peer)
    yield row("compare, two checkpoints", partial(detval.compare, files[0], {"a": files[1], "b": files[1]}), *peer)
    yield row("explain", partial(detval.explain, *files), *peer)
    rows = np.load(folder / "dt.npy")
    shards = np.array_split(rows, 4)
    yield row("evaluate_shards, four arrays", partial(detval.evaluate_shards, truth, shards), *peer)
    with tempfile.TemporaryDirectory() as out:
        challenge.create(files[0], f"{out}/challenge")
        yield from _commands(files, Path(out))


def _commands(files, out):
    def command(*arguments):
        def run():
            target = Path(tempfile.mkdtemp(dir=out)) / "output"
            words = [target if word == "OUT" else word for word in arguments]
            subprocess.run([sys.executable, "-m", "detval", *words], capture_output=True, check=True)

        return run

    folder, root = Path(files[0]).parent, Path(__file__).parents[1]
    child = [sys.executable, "-m", "benchmarks.tools", "hotcoco", "process", folder, "bbox", "False"]
    peer = "hotcoco, a process", seconds(partial(subprocess.run, child, cwd=root, capture_output=True, check=True))
    yield row(
        "detval --help", command("--help"), "python -c pass", partial(subprocess.run, [sys.executable, "-c", "pass"])
    )
    yield row("detval eval", command("eval", *files), *peer)
    yield row("detval eval --detections-csv", command("eval", *files, "--detections-csv", "OUT"), *peer)
    yield row("detval explain", command("explain", *files), *peer)
    if importlib.util.find_spec("matplotlib"):
        yield row("detval report", command("report", *files, "-o", "OUT"), *peer)
    yield row("detval convert, objects to VOC", command("convert", files[0], "OUT", "--to", "voc"), *peer)
    yield row("detval challenge create", command("challenge", "create", files[0], "OUT"), *peer)
    yield row("detval challenge validate", command("challenge", "validate", out / "challenge/kit", files[1]), *peer)
    yield row("detval challenge score", command("challenge", "score", out / "challenge", files[1]), *peer)
