"""What a report costs: the command's time and memory, the page's size, and the time that a browser takes to open it.

python -m benchmarks.report
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benchmarks.timing import command_cost
from benchmarks.workloads import DATA, HEIGHT, WIDTH, WORKLOADS, workload_folder

HEADINGS = ("report on", "command", "peak memory", "page", "opens in")
_DISTINCT_PHOTOS = 50
_PAINTED = """() => new Promise((done) =>
    requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() / 1000))))"""


def photo(rng):
    """Noise whose strength falls with its frequency, as a photograph's does. It takes about 100 kB, like COCO's."""
    octaves = [(WIDTH >> shift, HEIGHT >> shift, 4 + 2.5 * shift) for shift in range(8)]
    pixels = np.full((HEIGHT, WIDTH, 3), 128.0)
    for width, height, strength in octaves:
        noise = rng.normal(128, strength, (height, width, 1)) + rng.normal(0, strength / 3, (height, width, 3))
        layer = Image.fromarray(noise.clip(0, 255).astype(np.uint8)).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)
        pixels += np.asarray(layer) - 128.0
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def photo_folder(count):
    """Every image has a file, though they are links to a few. It is written on first use."""
    folder, rng = DATA / f"photos-{count}", np.random.default_rng(0)
    paths = [folder / f"{number:012d}.jpg" for number in range(1, count + 1)]
    folder.mkdir(parents=True, exist_ok=True)
    for position, path in enumerate(paths):
        if not path.exists() and position < _DISTINCT_PHOTOS:
            photo(rng).save(path, quality=90)
        elif not path.exists():
            os.link(paths[position % _DISTINCT_PHOTOS], path)
    return folder


def many_classes(folder, count=12_000):
    """Each class has two objects. One is found, and the other is taken for the next class."""
    objects, found = [], []
    for row, score in enumerate(np.random.default_rng(0).random(2 * count).tolist()):
        record = {"image_id": row // 10, "category_id": row // 2, "bbox": [60 * (row % 10), 9, 40, 40]}
        objects.append(record | {"id": row + 1})
        found.append(record | {"category_id": (row + 1) // 2 % count, "score": score})
    images = [{"id": image} for image in range(objects[-1]["image_id"] + 1)]
    categories = [{"id": label, "name": f"class{label}"} for label in range(count)]
    (folder / "gt.json").write_text(json.dumps({"images": images, "categories": categories, "annotations": objects}))
    (folder / "dt.json").write_text(json.dumps(found))
    return [folder / "gt.json", folder / "dt.json"]


def many_labels(folder, count=20_000):
    """As many samples as classes, each with two labels, of which one is predicted."""
    rows = (f"c{row};c{(row + 1) % count},c{row};c{(row + 2) % count}\n" for row in range(count))
    (folder / "labels.csv").write_text("label,prediction\n" + "".join(rows))
    return [folder / "labels.csv"]


def opening_seconds(page, runs):
    """From the start of loading to the first painted frame after it, or NaN without Playwright and Chromium."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        return float("nan")
    if not (chromium := shutil.which("chromium")):
        return float("nan")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        times = []
        for _ in range(runs):
            with browser.new_page() as tab:
                tab.goto(page.as_uri())
                times.append(tab.evaluate(_PAINTED))
    return median(times)


def measure(name, arguments, page, runs):
    """The median of fresh processes, after one that is not timed."""
    times, peaks = zip(*(command_cost(["report", *arguments, "-o", page]) for _ in range(runs + 1)), strict=True)
    size, peak = page.stat().st_size / 1e6, peaks[-1]
    return (
        name,
        f"{median(times[1:]):.1f} s",
        f"{peak:.0f} MB",
        f"{size:.1f} MB",
        f"{opening_seconds(page, runs):.2f} s",
    )


def reports(workloads, runs):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in workloads:
            data, shape = workload_folder(name), WORKLOADS[name]
            arguments = [data / "gt.json", data / "dt.json", "--iou-type", shape.iou_type]
            arguments += ["--images", photo_folder(shape.images)]
            yield measure(f"{name}, with pictures", arguments, folder / "report.html", runs)
        yield measure("12,000 classes", many_classes(folder), folder / "report.html", runs)
        yield measure("20,000 labels", many_labels(folder), folder / "report.html", runs)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--workloads", nargs="*", choices=WORKLOADS, default=["coco-bbox"])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print(f"| {' | '.join(HEADINGS)} |\n|{' --- |' * len(HEADINGS)}")
    for cells in reports(arguments.workloads, arguments.runs):
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
