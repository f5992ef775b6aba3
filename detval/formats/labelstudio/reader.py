"""Label Studio's tasks: the image of each, and the one annotation of it that counts."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from detval.data.join.lookup import without_suffix
from detval.data.records import Records
from detval.errors import quote
from detval.formats.base import Claim, Request, each
from detval.formats.labelstudio.regions import Region, add_regions, image_size
from detval.formats.shared.collector import Collector
from detval.formats.shared.fields import settle_field
from detval.io.documents import expecting, load_json
from detval.io.files import File
from detval.io.kinds import kind_of
from detval.io.tables import read_table
from detval.runtime.interface import advice

_UPLOAD = re.compile(r"(?<=/upload/)(\d+/)?[0-9a-f]{8}-")  # Label Studio puts this before an uploaded file's name.
_ADDRESS = re.compile(r"^(?:/data/|\w+://)")
_REGIONS_IN_CELL = re.compile(rb'"\[\{.*?""(?:original_width|\w+labels)""')


def probe(request: Request) -> list[Claim]:
    tables = [file for file in request.files("table") if file.suffix in (".csv", ".tsv")]
    tables = [file for file in tables if _REGIONS_IN_CELL.search(file.head(1 << 16))]
    return each([*request.json_files(_are_its_keys), *tables])


def _are_its_keys(keys: frozenset[str]) -> bool:
    is_task = bool(keys & {"annotations", "completions"} and keys & {"data", "result"} and "images" not in keys)
    return is_task or bool(keys & {"annotation_id", "original_width"} and not keys & {"bbox", "images"})


def read(files: list[File], request: Request) -> Records:
    source = files[0].name
    collector, repeated, unannotated = Collector(source), 0, []
    with expecting(source, "Label Studio tasks with an image and its annotations"):
        tasks_of = _by_image(_tasks(files[0], request), request)
        names = [_UPLOAD.sub("", path) for path in tasks_of]
        are_distinct = len(set(names)) == len(names)
        for name, (path, tasks) in zip(names, tasks_of.items(), strict=True):
            annotations = [regions for task in tasks for regions in _annotations(task)]
            repeated += len(annotations) > 1
            unannotated += [] if annotations else [name]
            regions, where = annotations[0] if annotations else [], f"{source}: {name[-80:]}"
            with expecting(where, "Label Studio's regions"):
                collector.image(name if are_distinct else path, where, path, *image_size(regions))
                add_regions(collector, regions)
    records = collector.records(may_be_classless=True)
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


def _tasks(file: File, request: Request) -> Sequence[Any]:
    """A table's rows are JSON-MIN's entries, with the regions as JSON in a cell."""
    if kind_of(file) != "table":
        tasks = load_json(file)
        return [tasks] if isinstance(tasks, Mapping) else tasks
    table = read_table(file, lambda names: "id" in names or "annotationid" in names, "Label Studio's column id")
    request.choices.not_read += table.not_read
    tasks = []
    for row, cells in enumerate(zip(*map(table.texts, range(len(table.headings))), strict=True)):
        with expecting(table.origin.at(row), "regions as JSON"):
            values = [json.loads(cell) if cell.startswith("[{") else cell for cell in cells]
        tasks.append(dict(zip(table.headings, values, strict=True)))
    return tasks


def _by_image(tasks: Sequence[Any], request: Request) -> dict[str, list[Any]]:
    """JSON-MIN has an entry for each annotation."""
    field = _settle_image_field([task.get("data", task) for task in tasks], request)
    tasks_of: dict[str, list[Any]] = {}
    for task in tasks:
        tasks_of.setdefault(_path(task.get("data", task).get(field) or str(task["id"])), []).append(task)
    return tasks_of


def _settle_image_field(rows: Sequence[Mapping[str, Any]], request: Request) -> str:
    """A project calls it what it likes, and `image` if it started from a template."""
    texts = {name: value for row in rows[:1] for name, value in row.items() if isinstance(value, str)}
    paths = {name: _path(text) for name, text in texts.items()}
    fields = [name for name, path in paths.items() if without_suffix(path) != path or _ADDRESS.match(texts[name])]
    if "image" in texts and "image" not in fields:
        fields.append("image")
    if len(fields := fields or list(texts)) < 2:
        return fields[0] if fields else "image"
    return settle_field(request, "image", fields, default="image")


def _path(address: str) -> str:
    return unquote(re.sub(r"^.*\?d=|\?.*$", "", address))


def _annotations(task: Mapping[str, Any]) -> list[list[Region]]:
    """The regions of each annotation that was not cancelled, in JSON-MIN's flat form; the ground truth first."""
    if "data" not in task:
        lists = [value for name, value in task.items() if isinstance(value, list) and name != "history"]
        regions = [region for own in lists for region in own if isinstance(region, dict)]
        is_annotated = regions or task.get("annotation_id", 0) not in (None, "")
        return [_without_twins(regions)] if is_annotated else []
    kept = [one for one in task.get("annotations", task.get("completions")) if not one.get("was_cancelled")]
    annotations = []
    for annotation in sorted(kept, key=lambda one: not one.get("ground_truth")):
        by_id: dict[Any, Region] = {}
        for number, result in enumerate(annotation["result"]):  # A shape and its label may be two results.
            by_id.setdefault(result.get("id", number), {}).update({**result, **result.get("value", {})})
        annotations.append(list(by_id.values()))
    return annotations


def _without_twins(regions: list[Region]) -> list[Region]:
    """Flat regions have no ids, and a shape whose label is a control of its own stands once for each control."""

    def place(region: Region) -> str:
        return repr([region.get(name) for name in ("x", "y", "width", "height", "points", "vertices", "rle")])

    labelled = [any(name.endswith("labels") for name in region) for region in regions]
    if all(labelled):
        return regions
    taken = {place(region) for region, has_label in zip(regions, labelled, strict=True) if has_label}
    return [
        region for region, has_label in zip(regions, labelled, strict=True) if has_label or place(region) not in taken
    ]
