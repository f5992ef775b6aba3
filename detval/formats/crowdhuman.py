"""CrowdHuman's odgt: a line of JSON for each image, with its `gtboxes` or a detector's `dtboxes`."""

from collections.abc import Mapping
from typing import Any

from detval.data.catalog import Classes
from detval.data.records import Records
from detval.errors import quote
from detval.formats.base import Claim, Request, each
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.collector import Collector
from detval.formats.shared.fields import settle_field
from detval.io.documents import expecting, load_json
from detval.io.files import File, InMemory

_PERSON = "person"
_BOXES = ("fbox", "vbox", "hbox")  # The full body, its visible part, and the head.


def probe(request: Request) -> list[Claim]:
    key = "dtboxes" if request.is_detections else "gtboxes"
    return each(request.json_files(lambda keys: key in keys))


def read(files: list[File], request: Request) -> Records:
    entries, collector = _entries(files[0]), Collector(files[0].name)
    field = "box" if request.is_detections else _settle_box(entries, request)
    for where, entry in entries.items():
        with expecting(where, "an image's ID and its boxes"):
            name = str(entry["ID"])
            collector.image(name, where, f"{name}.jpg", entry.get("width"), entry.get("height"))
            if request.truth is None:
                for person in entry["gtboxes"]:
                    collector.add(_PERSON, _four(person[field]), iscrowd=_is_ignored(person, field))
            else:
                label = request.truth.classes.names[0] if len(request.truth.classes) == 1 else _PERSON
                for found in entry["dtboxes"]:
                    collector.add(label, _four(found[field]), score=found["score"])
    records = collector.records()
    records.box_format = fixed_layout(request, "xywh")
    if request.truth is None:
        records.classes, records.class_naming = Classes([1], [_PERSON]), "id"
        records.protocol = "crowdhuman"
    return records


def _entries(file: File) -> dict[str, Any]:
    """Each image's record, under its place in the file. Some programs save them as one JSON list."""
    if isinstance(file, InMemory) or file.head(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        return {f"{file.name}: record {number}": entry for number, entry in enumerate(load_json(file))}
    lines = {f"{file.name}: line {number}": line for number, line in enumerate(file.text().split("\n"), 1)}
    return {where: load_json(File(where, line.encode)) for where, line in lines.items() if line.strip()}


def _settle_box(entries: Mapping[str, Any], request: Request) -> str:
    with expecting(request.source.name, "images with their gtboxes"):
        people = [person for entry in entries.values() for person in entry["gtboxes"]]
        fields = [field for field in _BOXES if all(field in person for person in people)]
    return settle_field(request, "bbox", fields or _BOXES[:1], default="fbox")


def _is_ignored(person: Mapping[str, Any], field: str) -> bool:
    """The tag 'mask' marks crowds, reflections and pictures of people."""
    if person["tag"] != _PERSON or (person.get("extra") or {}).get("ignore"):
        return True
    return field == "hbox" and bool((person.get("head_attr") or {}).get("ignore"))


def _four(box: Any) -> list[Any]:
    if not isinstance(box, list | tuple) or len(box) != 4:
        raise ValueError(f"found the box {quote(box)}, which is not x, y, width and height")
    return list(box)
