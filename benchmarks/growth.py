"""How each command's time and memory grow when one thing about its job is ten times its usual size."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import detval
from benchmarks.timing import command_cost
from benchmarks.workloads import WORKLOADS, written_folder
from detval import challenge

HEADINGS = ("ten times the", "command", "usual", "tenfold", "time", "memory")
_USUAL = replace(WORKLOADS["coco-bbox"], outlines=False)
_CHECKPOINTS = 5
_ENTRIES = 10


def cost(arguments, scratch):
    """OUT stands for a path that does not exist yet."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        words = [Path(folder, f"out{place}") if word == "OUT" else word for place, word in enumerate(arguments)]
        return command_cost(words)


def on_one_file(data, scratch):
    truth, results = data / "gt.json", data / "dt.json"
    challenge.create(truth, scratch / "challenge")
    return {
        "eval": ["eval", truth, results, "--json", "OUT"],
        "explain": ["explain", truth, results],
        "compare": ["compare", truth, *variants(results, scratch, 2)],
        "report": ["report", truth, results, "-o", "OUT"],
        "convert": ["convert", results, "OUT", "--to", "yolo", "--ground-truth", truth],
        "challenge create": ["challenge", "create", truth, "OUT"],
        "challenge score": ["challenge", "score", scratch / "challenge", results],
    }


def on_many_files(data, scratch):
    """A file for each image."""
    truth = data / "gt.json"
    detval.convert(truth, scratch / "voc", to="voc")
    detval.convert(truth, scratch / "labels", to="yolo")
    detval.convert(data / "dt.json", scratch / "results", to="yolo", ground_truth=truth)
    return {
        "eval, YOLO": ["eval", scratch / "labels", scratch / "results"],
        "convert, VOC": ["convert", scratch / "voc", "OUT", "--to", "coco"],
    }


def variants(results, scratch, count):
    """Copies of a result file whose first score differs, so that none is recognised as another."""
    folder, content = Path(tempfile.mkdtemp(dir=scratch)), results.read_bytes()
    first, rest = content[1:].split(b"}", 1)
    record = json.loads(first + b"}")
    for number, score in enumerate(np.linspace(0.1, 0.9, count).tolist()):
        (folder / f"run{number}.json").write_bytes(b"[" + json.dumps(record | {"score": score}).encode() + rest)
    return sorted(folder.iterdir())


def on_checkpoints(data, scratch, factor):
    files = [data / "gt.json", *variants(data / "dt.json", scratch, _CHECKPOINTS * factor)]
    return {"compare": ["compare", *files, "--json", "OUT"], "report": ["report", *files, "-o", "OUT"]}


def on_entries(data, scratch, factor):
    challenge.create(data / "gt.json", scratch / "challenge")
    entries = variants(data / "dt.json", scratch, _ENTRIES * factor)[0].parent
    outputs = ["--store", "OUT", "--json", "OUT", "--html", "OUT"]
    return {"challenge rank": ["challenge", "rank", scratch / "challenge", entries, *outputs]}


def jobs(seed, scale):
    """For each thing that grows, a function from a scratch folder and the factor to the commands."""

    def data(share=1.0, **changes):
        shape = replace(_USUAL, **changes)
        name = f"growth-{shape.images}-{shape.classes}-{shape.detections}"
        return written_folder(name, shape, seed, scale * share)

    return {
        "detections": lambda scratch, factor: on_one_file(data(detections=_USUAL.detections * factor), scratch),
        "images": lambda scratch, factor: on_one_file(data(images=_USUAL.images * factor), scratch),
        "classes": lambda scratch, factor: on_one_file(data(classes=_USUAL.classes * factor), scratch),
        "files": lambda scratch, factor: on_many_files(data(images=_USUAL.images * factor), scratch),
        "checkpoints": lambda scratch, factor: on_checkpoints(data(0.2), scratch, factor),
        "entries": lambda scratch, factor: on_entries(data(0.2), scratch, factor),
    }


def growth(seed, scale):
    for thing, commands_for in jobs(seed, scale).items():
        costs = {}
        for factor in (1, 10):
            with tempfile.TemporaryDirectory() as scratch:
                for name, arguments in commands_for(Path(scratch), factor).items():
                    if factor == 1:
                        cost(arguments, scratch)  # Its kernels may have to be compiled.
                    costs.setdefault(name, []).append(cost(arguments, scratch))
        for name, (usual, tenfold) in costs.items():
            shown = (f"{seconds:.2f} s, {peak:.0f} MB" for seconds, peak in (usual, tenfold))
            yield thing, name, *shown, *(f"{after / before:.1f}x" for before, after in zip(usual, tenfold, strict=True))
