"""Roboflow's _annotations.txt, for Keras YOLOv3 and PyTorch YOLOv4: an image and all its boxes on each line."""

import re

from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.collector import Collector
from detval.io.files import File
from detval.io.keys import Keys

_BOX = re.compile(r"(?:-?[\d.]+,){4}\d{1,9}")
_LINE_START = re.compile(r"\.[a-zA-Z]{3,4}[ \t]+" + _BOX.pattern + r"(?:\s|$)")


def is_keras(file: File) -> bool:
    return _LINE_START.search(file.read(1 << 16).decode(errors="replace")) is not None


def read_keras(file: File) -> Records:
    """Each box is xmin,ymin,xmax,ymax,class."""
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
    return records
