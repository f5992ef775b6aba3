"""PASCAL VOC annotations: one XML file for each image, in a folder or a devkit tree."""

import os
from collections.abc import Callable, Sequence
from itertools import chain, repeat
from typing import Any
from xml.etree.ElementTree import Element

from detval.data.catalog import Images
from detval.data.join.lookup import find_images
from detval.data.records import Records
from detval.errors import InputError, listing
from detval.formats.collector import Collector
from detval.formats.layout import folders_of, image_keys, require_one_split
from detval.formats.names import image_set_in
from detval.io.documents import expecting, load_xml_files
from detval.io.files import File, Source
from detval.io.keys import Key
from detval.runtime.memory import collector_paused
from detval.runtime.progress import track
from detval.runtime.threads import even_spans

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_NO_BOX = Element("bndbox")
_FILES_AT_ONCE = 32


@collector_paused()
def read_annotations(
    source: Source, files: list[File], image_set: Sequence[Key] | None, set_name: Callable[[], str | None]
) -> Records:
    """Only the images of the set are read. `set_name` gives the one that the result files name, if they do."""
    one_each = {file.folder: file for file in files}
    folders = {folder for folder, file in one_each.items() if "annotations" in folders_of(file, source)}
    in_tree = [file for file in files if file.folder in folders]
    if in_tree:
        years = sorted({folder[: folder.lower().rindex("annotations")] for folder in folders})
        if len(years) > 1:
            raise InputError(f"{source.name}: found several data sets, {listing(years)}; name one of them")
        files, image_set = in_tree, image_set or _own_image_set(source, set_name())
    if image_set is None:
        require_one_split(files, source)
    keys = image_keys(files)
    listed = range(len(files)) if image_set is None else find_images(image_set, Images.of(keys), "image_set")
    collector = Collector(source.name)
    chosen = list(dict.fromkeys(listed))
    spans = even_spans(len(chosen), _FILES_AT_ONCE)
    for start, stop in track(spans, "Reading XML", len(spans)):
        own = [files[position] for position in chosen[start:stop]]
        names = [keys[position] for position in chosen[start:stop]]
        objects = list(map(_add_image, repeat(collector), names, own, load_xml_files(own)))
        _add_objects(collector, objects, own)
    records = collector.records()
    records.protocol = "voc12"
    return records


def _own_image_set(source: Source, set_name: str | None) -> list[Key] | None:
    """A devkit tree holds the training images too, so it is never scored whole if it has image sets."""
    folder = f"imagesets{os.sep}main"
    sets = {file.stem: file for file in source.having(".txt") if file.folder.lower().endswith(folder)}
    sets = {name: file for name, file in sets.items() if name.rpartition("_")[2] not in sets or "_" not in name}
    if set_name in sets or len(sets) == 1:
        return image_set_in(sets.get(set_name or "") or next(iter(sets.values())))
    if sets:
        raise InputError(f"{source.name}: found the image sets {listing(sets)}; choose one with --image-set FILE")
    return None


def _add_image(collector: Collector, key: str, file: File, root: Element) -> list[Element]:
    """Returns its objects."""
    objects = root.findall("object")  # Not `iter`: a person's parts have names and boxes too.
    if not objects or root.tag != "annotation" or objects[0].find("difficult") is None:
        for element in root.iter():  # A namespace or capitals may hide them.
            element.tag = element.tag.rpartition("}")[2].lower()
        objects = root.findall("object") or root.findall("objects/object")
    if root.tag != "annotation":
        raise InputError(f"{file.name}: found the root element <{root.tag[:40]}>, expected VOC's <annotation>")
    size = root.find("size")
    sides = (None, None) if size is None else (size.findtext("width"), size.findtext("height"))
    collector.image(key, file.name, (root.findtext("filename") or "").strip() or None, *sides)
    return objects


def _add_objects(collector: Collector, by_file: list[list[Element]], files: list[File]) -> None:
    """Each field is read for all the objects at once, which keeps the loops out of Python."""
    objects = list(chain.from_iterable(by_file))
    found = list(map(Element.findall, objects, repeat("bndbox")))
    boxes, masks = [own[0] if own else _NO_BOX for own in found], {}
    if max(map(len, found), default=0) > 1 or any(map(Element.findall, objects, repeat("polygon"))):
        places = [(file, number) for file, own in zip(files, by_file, strict=True) for number in range(1, len(own) + 1)]
        for row, (file, number) in enumerate(places):
            if (count := len(found[row])) > 1:
                raise InputError(f"{file.name}: object {number}: found {count} <bndbox> elements, expected one")
            masks[row] = _polygon(objects[row], file)
    corners = zip(*(map(Element.findtext, boxes, repeat(corner)) for corner in _CORNERS), strict=True)
    names = map(str.strip, map(Element.findtext, objects, repeat("name"), repeat("")))
    difficult = map(Element.findtext, objects, repeat("difficult"), repeat("0"))
    collector.add_all(list(map(len, by_file)), names, chain.from_iterable(corners), difficult, masks)


def _polygon(element: Element, file: File) -> Any:
    """Roboflow adds <x1>, <y1>, <x2> and so on."""
    with expecting(file.name, "a polygon of numbered x and y"):
        points = {point.tag: point.text for polygon in element.findall("polygon") for point in polygon}
        count = sum(tag[0] == "x" and tag[1:].isdecimal() for tag in points)
        return (
            [[float(points[f"{axis}{number}"] or "") for number in range(1, count + 1) for axis in "xy"]]
            if count
            else None
        )
