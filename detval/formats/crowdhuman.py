"""CrowdHuman's odgt: a line of JSON for each image, with its `gtboxes` or a detector's `dtboxes`."""

from collections.abc import Mapping, Sequence
from typing import Any

from detval.data.catalog import Classes
from detval.data.records import Records
from detval.errors import quote
from detval.formats.base import Claim, Request, each
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.collector import Collector
from detval.formats.shared.fields import settle_field
from detval.io.documents import expecting, load_json
from detval.io.files import File
from detval.io.json_lines import as_list

_PERSON = "person"
_BOXES = ("fbox", "vbox", "hbox")  # The full body, its visible part, and the head.


def probe(request: Request) -> list[Claim]:
    key = "dtboxes" if request.is_detections else "gtboxes"
    return each(request.json_files(lambda keys: key in keys))


def read(files: list[File], request: Request) -> Records:
    source, document = files[0].name, load_json(as_list(files[0]))
    entries, collector = [document] if isinstance(document, Mapping) else document, Collector(source)
    field = "box" if request.is_detections else _settle_box(entries, request)
    for number, entry in enumerate(entries):
        where = f"{source}: record {number}"
        with expecting(where, "an image's ID and its boxes"):
            name = str(entry["ID"])
            collector.image(name, where, f"{name}.jpg", entry.get("width"), entry.get("height"))
            if request.truth is None:
                for person in entry["gtboxes"]:
                    collector.add(_PERSON, _four(person[field]), iscrowd=_is_ignored(person, field))
            else:
                for found in entry["dtboxes"]:
                    collector.add(_PERSON, _four(found[field]), score=found["score"])
    records = collector.records()
    records.box_format = fixed_layout(request, "xywh")
    if request.truth is None:
        records.classes, records.class_naming = Classes([1], [_PERSON]), "id"
        records.protocol = "crowdhuman"
    else:  # The official script reads no tag.
        records.is_classless = len(request.truth.classes) == 1
    return records


def _settle_box(entries: Sequence[Any], request: Request) -> str:
    with expecting(request.source.name, "images with their gtboxes"):
        people = [person for entry in entries for person in entry["gtboxes"]]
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
