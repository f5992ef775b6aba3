"""detval beside the Rust engines. Every run is a fresh process, and the tools take turns."""

import compileall
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.tools import MODULES, supports
from benchmarks.workloads import WORKLOADS, workload_folder

HEADINGS = ("workload", "measure", "detval", "detval.coco", "best peer", "peer / detval", "peer / detval.coco")
FIRST_RUN_HEADINGS = ("from", "first run", "second run", "first / second")
ROOT = Path(__file__).parents[1]
_OWN = ("detval", "detval.coco")


def run_child(tool, mode, folder, shape, environment=None, root=ROOT):
    command = [sys.executable, "-m", "benchmarks.tools", tool, mode, folder, shape.iou_type, str(shape.is_lvis)]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=root, env=environment, stdout=subprocess.PIPE, check=True)
    report = json.loads(done.stdout.splitlines()[-1])
    return report | {"seconds": time.perf_counter() - start} if mode == "process" else report


def race(name, seed, scale, runs):
    """Rows of medians: process, files, memory and peak. It fails if the tools disagree on AP."""
    shape, folder = WORKLOADS[name], workload_folder(name, seed, scale)
    installed = [tool for tool, module in MODULES.items() if importlib.util.find_spec(module.partition(".")[0])]
    tools = [tool for tool in installed if supports(tool, shape.iou_type, shape.is_lvis)]
    modes = ["process", "files", *(["memory"] if shape.iou_type == "bbox" else [])]
    reports = {(tool, mode): [] for mode in modes for tool in tools}
    compileall.compile_dir(ROOT / "detval", quiet=1)  # Bytecode and kernels are ready, as pip leaves them.
    for mode in modes[::2]:
        run_child("detval", mode, folder, shape)
    for _ in range(runs):
        for (tool, mode), own in reports.items():
            own.append(run_child(tool, mode, folder, shape))
    answers = {key: own[0]["ap"] for key, own in reports.items()}
    if max(answers.values()) - min(answers.values()) > 1e-9:
        raise SystemExit(f"{name}: the tools disagree: {answers}")
    for mode, key in [*((mode, "seconds") for mode in modes), ("process", "peak")]:
        figures = {tool: median(report[key] for report in reports[tool, mode]) for tool in tools}
        shown = {tool: f"{value:.0f} MB" if key == "peak" else f"{value:.3g} s" for tool, value in figures.items()}
        peer = min((tool for tool in tools if "detval" not in tool), key=figures.get, default=None)
        ratios = [f"{figures[peer] / figures[own]:.2f}" if peer and own in figures else "-" for own in _OWN]
        best = f"{shown[peer]} {peer}" if peer else "-"
        yield name, "peak" if key == "peak" else mode, *(shown.get(own, "-") for own in _OWN), best, *ratios


def first_run(seed, scale):
    """A process with an empty kernel cache and the one after it: as pip installs detval, and from its source."""
    folder, shape = workload_folder("coco-bbox", seed, scale), WORKLOADS["coco-bbox"]
    with tempfile.TemporaryDirectory() as scratch:
        source, installed = Path(scratch, "source"), Path(scratch, "installed")
        shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "datasets", "benchmarks", "tests"))
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", installed, source], check=True)
        shutil.copytree(ROOT / "benchmarks", installed / "benchmarks", ignore=shutil.ignore_patterns("data"))
        for name, root in (("a wheel", installed), ("an editable install", ROOT)):
            environment = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=scratch)}
            first, second = (run_child("detval", "process", folder, shape, environment, root) for _ in range(2))
            seconds = first["seconds"], second["seconds"]
            yield name, *(f"{own:.3g} s" for own in seconds), f"{seconds[0] / seconds[1]:.1f}"
