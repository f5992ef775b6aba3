"""CreateML's JSON, as Roboflow and labelImg write it: centred boxes in pixels."""

import re
from collections.abc import Mapping

from detval.data.records import Records
from detval.formats.base import Claim, Request, each, together
from detval.formats.shared.collector import Collector
from detval.formats.shared.drawn import centred_box
from detval.io.documents import expecting, load_json
from detval.io.files import File
from detval.io.values import as_float

_ANNOTATIONS = {"annotations", "annotation"}
_OTHERS = {"images", "data", "result", "bbox"}  # COCO and Label Studio use the same keys, and these besides.
_IMAGE_KEY = re.compile(rb'"image(?:filename)?"\s*:')


def probe(request: Request) -> list[Claim]:
    """labelImg saves a file for each image, and other tools one for all."""
    files = request.json_files(
        lambda keys: keys & {"image", "imagefilename"} and keys & _ANNOTATIONS and not keys & _OTHERS
    )
    if len(files) < 2:
        return each(files)
    has_one = {file: len(_IMAGE_KEY.findall(file.head(1 << 20))) == 1 for file in files}
    return together([file for file in files if has_one[file]]) + each([file for file in files if not has_one[file]])


def read(files: list[File], request: Request) -> Records:
    collector = Collector(files[0].name if len(files) == 1 else request.source.name)
    for file in files:
        entries = load_json(file)
        with expecting(file.name, "CreateML's images, each with labels and coordinates"):
            for entry in [entries] if isinstance(entries, Mapping) else entries:
                name = str(entry.get("image") or entry["imagefilename"])
                collector.image(name, f"{file.name}: {name[:80]}", name)
                for annotation in entry.get("annotations", entry.get("annotation")) or ():
                    sides = (as_float(annotation["coordinates"][key]) for key in ("x", "y", "width", "height"))
                    collector.add(annotation["label"], centred_box(*sides), score=annotation.get("confidence"))
    return collector.records()
