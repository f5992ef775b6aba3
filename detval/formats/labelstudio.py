"""Label Studio's JSON and JSON-MIN exports, whose coordinates are percentages of the image."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from detval.data.records import Records
from detval.errors import quote
from detval.formats.base import Claim, Request, each
from detval.formats.shared.collector import Collector
from detval.io.documents import expecting, load_json
from detval.io.files import File
from detval.io.values import as_float
from detval.runtime.interface import advice

_UPLOAD = re.compile(r"(?<=/upload/)(\d+/)?[0-9a-f]{8}-")  # Label Studio puts this before an uploaded file's name.


def probe(request: Request) -> list[Claim]:
    return each(request.json_files(_are_its_keys))


def _are_its_keys(keys: frozenset[str]) -> bool:
    is_task = bool(keys & {"annotations", "completions"} and keys & {"data", "result"} and "images" not in keys)
    return is_task or ("annotation_id" in keys and "bbox" not in keys)


def read(files: list[File], request: Request) -> Records:
    source, tasks = files[0].name, load_json(files[0])
    collector, repeated, unannotated = Collector(source), 0, []
    with expecting(source, "Label Studio tasks with an image and its annotations"):
        tasks_of: dict[str, list[Any]] = {}
        for task in tasks:  # JSON-MIN has an entry for each annotation.
            tasks_of.setdefault(_image_of(task), []).append(task)
        names = [_UPLOAD.sub("", path) for path in tasks_of]
        are_distinct = len(set(names)) == len(names)
        for name, (path, own) in zip(names, tasks_of.items(), strict=True):
            annotations = [regions for task in own for regions in _annotations(task)]
            repeated += len(annotations) > 1
            unannotated += [] if annotations else [name]
            regions = annotations[0] if annotations else []
            sized = next((region for region in regions if region.get("original_width")), {})
            size = sized.get("original_width"), sized.get("original_height")
            collector.image(name if are_distinct else path, f"{source}: {name[-80:]}", path, *size)
            with expecting(f"{source}: {name[-80:]}", "Label Studio's regions"):
                for region in regions:
                    _add_region(collector, region, sized)
    records = collector.records()
    if unannotated:
        records.warnings.append(
            f"{source}: {len(unannotated):,} of its images have no annotation, such as {quote(unannotated[0])}. "
            f"They count as images without objects{advice('{image_set} leaves them out')}."
        )
    if repeated:
        records.warnings.append(
            f"{source}: {repeated:,} of its images were annotated more than once. The annotation marked as ground "
            "truth is used, or else the first."
        )
    return records


def _image_of(task: Mapping[str, Any]) -> str:
    data = task.get("data", task)
    path = data.get("image") or next((value for value in data.values() if isinstance(value, str)), None)
    return unquote(re.sub(r"^.*\?d=|\?.*$", "", path or str(task["id"])))


def _annotations(task: Mapping[str, Any]) -> list[list[dict[str, Any]]]:
    """The regions of each annotation that was not cancelled, in JSON-MIN's flat form; the ground truth first."""
    if "data" not in task:
        lists = [value for value in task.values() if isinstance(value, list)]
        return [[region for regions in lists for region in regions if isinstance(region, dict)]]
    kept = [one for one in task.get("annotations", task.get("completions")) if not one.get("was_cancelled")]
    annotations = []
    for annotation in sorted(kept, key=lambda one: not one.get("ground_truth")):
        regions: dict[Any, dict[str, Any]] = {}
        for number, result in enumerate(annotation["result"]):  # A shape and its label may be two results.
            regions.setdefault(result.get("id", number), {}).update({**result, **result.get("value", {})})
        annotations.append(list(regions.values()))
    return annotations


def _add_region(collector: Collector, region: Mapping[str, Any], sized: Mapping[str, Any]) -> None:
    """`sized` is a region that states the image's size, which imported ones may lack."""
    if not region.keys() & {"points", "radiusX", "height", "x", "rle"}:  # A choice, a note or a relation.
        return
    labels = next((value for key, value in region.items() if key.endswith("labels") and value), [""])
    across, down = as_float(sized["original_width"]) / 100, as_float(sized["original_height"]) / 100
    turn = as_float(region.get("rotation") or 0)
    for label in [labels] if isinstance(labels, str) else labels:
        if "points" in region:
            polygon = [side for x, y in region["points"] for side in (as_float(x) * across, as_float(y) * down)]
            collector.add(label, mask=[polygon])
        elif "radiusX" in region:
            x, y, width, height = (as_float(region[name]) for name in ("x", "y", "radiusX", "radiusY"))
            collector.add_ellipse(label, (x * across, y * down), (width * across, height * down), turn)
        elif "height" in region:
            x, y, width, height = (as_float(region[name]) for name in ("x", "y", "width", "height"))
            box = (x * across, y * down, (x + width) * across, (y + height) * down)
            collector.add_turned(label, box, turn, box[:2])
        else:
            collector.skipped.append(str(region.get("type", "region")))
