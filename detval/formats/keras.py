"""Roboflow's _annotations.txt, for Keras YOLOv3 and PyTorch YOLOv4: an image and all its boxes on each line."""

import re

from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.base import Claim, Request, each
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.collector import Collector
from detval.formats.shared.names import name_numbers
from detval.io.files import File
from detval.io.keys import Keys

_MOST_SPLITS = 8
_BOX = re.compile(r"(?:-?[\d.]+,){4}\d{1,9}")
_LINE_START = re.compile(r"\.[a-zA-Z]{3,4}[ \t]+" + _BOX.pattern + r"(?:\s|$)")


def probe(request: Request) -> list[Claim]:
    """An export has one such file for each split."""
    files = request.box_files if len(request.box_files) <= _MOST_SPLITS else []
    return each([file for file in files if _LINE_START.search(file.head(1 << 16).decode(errors="replace"))])


def read(files: list[File], request: Request) -> Records:
    """Each box is xmin,ymin,xmax,ymax,class."""
    file = files[0]
    collector = Collector(file.name)
    for number, line in enumerate(file.text().splitlines(), 1):
        if not (words := line.split()):
            continue
        start = next((place for place, word in enumerate(words) if word.count(",") > 1), len(words))
        where, name = f"{file.name}: line {number}", " ".join(words[:start])
        collector.image(name, where, name)
        for word in words[start:]:
            if not _BOX.fullmatch(word):
                raise InputError(f"{where}: found {quote(word)}, expected xmin,ymin,xmax,ymax,class")
            *box, label = word.split(",")
            collector.add(label, box)
    records = collector.records()
    records.label, records.class_naming = Keys(list(map(int, records.label.values)), records.label.codes), "index"
    records.classes, records.box_format = name_numbers(request), fixed_layout(request, "xyxy")
    return records
