"""CreateML's JSON, one of Roboflow's exports: centred boxes in pixels."""

from detval.data.records import Records
from detval.formats.base import Claim, Request, each
from detval.formats.shared.collector import Collector
from detval.io.documents import expecting, load_json
from detval.io.files import File
from detval.io.values import as_float

_ANNOTATIONS = {"annotations", "annotation"}
_OTHERS = {"images", "data", "result", "bbox"}  # COCO and Label Studio use the same keys, and these besides.


def probe(request: Request) -> list[Claim]:
    return each(
        request.json_files(
            lambda keys: keys & {"image", "imagefilename"} and keys & _ANNOTATIONS and not keys & _OTHERS
        )
    )


def read(files: list[File], request: Request) -> Records:
    source, entries = files[0].name, load_json(files[0])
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
