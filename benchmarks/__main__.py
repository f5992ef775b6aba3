"""Runs the benchmarks and prints Markdown tables. Peers come with the `bench` extra."""

import argparse
import os
import platform
from importlib import metadata
from pathlib import Path

from benchmarks import calls, clusters, coverage, facades, growth, metrics, race, readers, ties, timing, training
from benchmarks.workloads import WORKLOADS

TABLES = {
    "first-run": [("First run", race.FIRST_RUN_HEADINGS, race.first_run)],
    "classification": [("Classification", timing.HEADINGS, training.classification)],
    "clusters": [("Clusters", clusters.HEADINGS, clusters.clusters)],
    "growth": [("Growth", growth.HEADINGS, growth.growth)],
    "ties": [("Ties", ties.HEADINGS, ties.ties)],
    "coverage": [
        ("Coverage of classes", coverage.CLASS_HEADINGS, coverage.class_coverage),
        ("Coverage of means", coverage.SUMMARY_HEADINGS, coverage.summary_coverage),
    ],
}
FOR_EACH_WORKLOAD = {
    "readers": readers.readers,
    "calls": calls.calls,
    "streaming": training.streaming,
    "facades": facades.facades,
}
SECTIONS = ["race", "metrics", *FOR_EACH_WORKLOAD, *TABLES]
PACKAGES = (
    "detval",
    "numba",
    "numpy",
    "scipy",
    "pycocotools",
    "ultrafast-pycocotools",
    "faster-coco-eval",
    "torchmetrics",
    "hotcoco",
    "vernier",
    "scikit-learn",
)


def print_table(title, headings, rows):
    print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; by default race")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of images")
    parser.add_argument("--runs", type=int, default=5, help="of each tool in the race")
    parser.add_argument("--voc", nargs=2, type=Path, metavar=("GT", "DT"), help="only time these VOC files")
    parser.add_argument("--references", type=Path, metavar="FOLDER", help="for metrics: clones of their authors' code")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    seed, scale = arguments.seed, arguments.scale
    installed = {distribution.name.lower(): distribution.version for distribution in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
    if arguments.voc:
        return print_table("VOC", timing.HEADINGS, [readers.compare_with_parsing("VOC", *arguments.voc, {})])
    for section in arguments.sections or ["race"]:
        if section == "race":
            names = arguments.workloads or WORKLOADS
            print_table(
                "Race", race.HEADINGS, (row for name in names for row in race.race(name, seed, scale, arguments.runs))
            )
        elif section == "metrics":
            print_table("Metrics", metrics.HEADINGS, metrics.metrics(arguments.references, seed, scale))
        elif section in TABLES:
            for title, headings, rows in TABLES[section]:
                print_table(title, headings, rows(seed, scale))
        else:
            for name in arguments.workloads or ("small", "coco-bbox"):
                rows = FOR_EACH_WORKLOAD[section](name, seed, scale)
                print_table(f"{section.capitalize()}: {name}", timing.HEADINGS, rows)
    return None


main()
