"""PASCAL VOC annotations and their relatives: one XML file for each image, in a folder or a devkit tree."""

import os
import re
from itertools import chain, repeat
from operator import attrgetter
from xml.etree.ElementTree import Element

from detval.data.catalog import Images
from detval.data.join.lookup import find_images
from detval.data.records import Records
from detval.errors import InputError
from detval.formats.base import Claim, Request, as_fallbacks, together
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.class_files import are_dotas, read_results, result_files
from detval.formats.shared.collector import Collector
from detval.formats.shared.layout import folders_of, image_keys
from detval.formats.shared.names import image_set_in, read_image_set
from detval.formats.shared.splits import settle_split
from detval.formats.voc.objects import CORNERS, SHAPE_TAGS, add_objects, is_difficult
from detval.io.documents import load_xml_files
from detval.io.files import File
from detval.io.keys import Key
from detval.runtime.memory import collector_paused
from detval.runtime.progress import track
from detval.runtime.threads import even_spans

_ROOT = re.compile(rb"<(\w+:)?annotation[\s>/]", re.IGNORECASE)
_FILES_AT_ONCE = 32


def probe(request: Request) -> list[Claim]:
    if request.truth is not None:
        files = result_files(request.box_files, request.truth)
        return [] if are_dotas(files) else together(files)
    files = request.files("xml")
    in_tree = {own for own in {file.folder for file in files} if "annotations" in folders_of(own, request.source)}
    if not any(_ROOT.search(file.head(4096)) for file in request.sample("xml")):
        return as_fallbacks(together(files))
    trees: dict[str, list[File]] = {}
    for file in files:  # A devkit holds a tree for each year.
        if file.folder in in_tree or not in_tree:
            trees.setdefault(file.folder[: file.folder.lower().rfind("annotations")] if in_tree else "", []).append(
                file
            )
    return [Claim(own) for own in trees.values()]


def read(files: list[File], request: Request) -> Records:
    if request.is_detections:
        return read_results(files, request, is_oriented=False)
    return _read_annotations(files, request)


@collector_paused()
def _read_annotations(files: list[File], request: Request) -> Records:
    """Only the images of the set are read."""
    source, image_set = request.source, _image_set(request)
    keys = image_keys(files)
    listed = range(len(files)) if image_set is None else find_images(image_set, Images.of(keys), "image_set")
    collector = Collector(source.name)
    chosen = list(dict.fromkeys(listed))
    spans = even_spans(len(chosen), _FILES_AT_ONCE)
    for start, stop in track(spans, "Reading XML", len(spans)):
        own = [files[position] for position in chosen[start:stop]]
        names = [keys[position] for position in chosen[start:stop]]
        _add_files(collector, names, own)
    records = collector.records()
    records.protocol, records.first_pixel, records.box_format = "voc12", 1, fixed_layout(request, "xyxy")
    return records


def _image_set(request: Request) -> list[Key] | None:
    """A devkit tree holds the training images too, so it is never scored whole if it has image sets."""
    if (given := request.choices.option("image_set")) is not None:
        return read_image_set(given)
    sets = {file.stem: file for file in request.files("text") if file.folder.lower().endswith(f"imagesets{os.sep}main")}
    whole = [name for name in sets if name.rpartition("_")[2] not in sets or "_" not in name]  # Not cat_val.txt.
    return image_set_in(sets[settle_split(request, whole, noun="image set")]) if whole else None


def _add_files(collector: Collector, keys: list[str], files: list[File]) -> None:
    roots = load_xml_files(files)
    by_file = list(map(_objects_in, roots, files))
    objects = list(chain.from_iterable(by_file))
    corners = _plain_corners(objects)
    for key, file, root, own in zip(keys, files, roots, by_file, strict=True):
        collector.image(key, file.name, (root.findtext("filename") or "").strip() or None, *_size(root))
        if corners is None:
            add_objects(collector, own, file.name)
    if corners is not None:
        names = map(str.strip, map(Element.findtext, objects, repeat("name"), repeat("")))
        marks = list(map(Element.findtext, objects, repeat("difficult"), repeat("0")))
        difficult = marks if set(marks) <= {"0", "1"} else map(is_difficult, marks)
        collector.add_all(list(map(len, by_file)), names, corners, difficult)


def _objects_in(root: Element, file: File) -> list[Element]:
    objects = root.findall("object")  # Not `iter`: a person's parts have names and boxes too.
    if not objects or root.tag != "annotation" or objects[0].find("difficult") is None:
        for element in root.iter():  # A namespace or capitals may hide them.
            element.tag = element.tag.rpartition("}")[2].lower()
        objects = root.findall("object") or root.findall("objects/object")
    if root.tag != "annotation":
        raise InputError(f"{file.name}: found the root element <{root.tag[:40]}>, expected VOC's <annotation>")
    return objects


def _size(root: Element) -> tuple[str | None, str | None]:
    if (size := root.find("size")) is not None:
        return size.findtext("width"), size.findtext("height")
    return root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows")  # LabelMe 3


def _plain_corners(objects: list[Element]) -> list[str | None] | None:
    """If each has one upright box and no other shape. Fields are read for all at once, to keep loops out of Python."""
    found = list(map(Element.findall, objects, repeat("bndbox")))
    tags = map(attrgetter("tag"), chain.from_iterable(map(list, objects)))
    if set(map(len, found)) - {1} or not SHAPE_TAGS.isdisjoint(tags):
        return None
    boxes = list(chain.from_iterable(found))
    columns = (map(Element.findtext, boxes, repeat(corner)) for corner in CORNERS)
    corners = list(chain.from_iterable(zip(*columns, strict=True)))
    return None if None in corners else corners
