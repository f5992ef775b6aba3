"""CreateML's JSON, one of Roboflow's exports: centred boxes in pixels."""

from collections.abc import Mapping, Sequence
from typing import Any

from detval.data.records import Records
from detval.formats.collector import Collector
from detval.io.documents import expecting
from detval.io.values import as_float


def is_createml(document: Any) -> bool:
    if not isinstance(document, list) or not document or not isinstance(entry := document[0], Mapping):
        return False
    return ("image" in entry or "imagefilename" in entry) and ("annotations" in entry or "annotation" in entry)


def read_createml(entries: Sequence[Any], source: str) -> Records:
    collector = Collector(source)
    with expecting(source, "CreateML's images, each with labels and coordinates"):
        for entry in entries:
            name = str(entry.get("image") or entry["imagefilename"])
            collector.image(name, f"{source}: {name[:80]}", name)
            for annotation in entry.get("annotations", entry.get("annotation")) or ():
                x, y, width, height = (
                    as_float(annotation["coordinates"][key]) for key in ("x", "y", "width", "height")
                )
                box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
                collector.add(annotation["label"], box, score=annotation.get("confidence"))
    return collector.records()
