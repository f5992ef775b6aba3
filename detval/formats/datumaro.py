"""Datumaro's JSON, one of CVAT's exports: a file for each subset."""

from collections.abc import Mapping
from typing import Any

from detval.data.records import Records
from detval.formats.base import Claim, Request
from detval.formats.shared import drawn
from detval.formats.shared.collector import Collector
from detval.formats.shared.drawn import Shape
from detval.io.documents import expecting, load_json
from detval.io.files import File
from detval.io.values import as_float

_WITHOUT_SHAPE = ("label", "caption")


def probe(request: Request) -> list[Claim]:
    files = request.json_files(lambda keys: {"categories", "label", "labels"} <= keys and "images" not in keys)
    return [Claim([file], covers=[file], split=file.stem) for file in files]


def read(files: list[File], request: Request) -> Records:
    source, document = files[0].name, load_json(files[0])
    collector = Collector(source)
    with expecting(source, "Datumaro's categories and items"):
        names = [str(label["name"]).strip() for label in document["categories"]["label"]["labels"]]
        for item in document["items"]:
            name, image = str(item["id"]), item.get("image") or {}
            height, width = image.get("size") or (None, None)
            collector.image(name, f"{source}: {name[:80]}", image.get("path") or name, width, height)
            with expecting(f"{source}: {name[:80]}", "Datumaro's annotations"):
                for annotation in item["annotations"]:
                    _add_annotation(collector, annotation, dict(enumerate(names)))
    return collector.records(names)


def _add_annotation(collector: Collector, annotation: Mapping[str, Any], names: Mapping[int, str]) -> None:
    kind, attributes = annotation["type"], annotation.get("attributes") or {}
    if kind in _WITHOUT_SHAPE or attributes.get("outside"):
        return
    label = None if annotation["label_id"] is None else names.get(int(annotation["label_id"]))
    flags: dict[str, Any] = {"difficult": attributes.get("difficult"), "iscrowd": attributes.get("is_crowd")}
    if kind == "mask":
        collector.add(label, mask=annotation["rle"], **flags)
    elif (shape := _shape_of(annotation, as_float(attributes.get("rotation") or 0))) is not None:
        collector.add_shape(label, shape, **flags)
    else:
        collector.skipped.append(str(kind))


def _shape_of(annotation: Mapping[str, Any], degrees: float) -> Shape | None:
    if annotation["type"] == "bbox":
        x, y, width, height = map(as_float, annotation["bbox"])
        return drawn.rectangle([x, y, x + width, y + height], degrees)
    if annotation["type"] == "polygon":
        numbers = list(map(as_float, annotation["points"]))
        return drawn.polygon(list(zip(numbers[::2], numbers[1::2], strict=True)))
    if annotation["type"] == "ellipse":
        left, top, right, bottom = map(as_float, annotation["points"])
        return drawn.ellipse(
            ((left + right) / 2, (top + bottom) / 2), ((right - left) / 2, (bottom - top) / 2), degrees
        )
    return None
