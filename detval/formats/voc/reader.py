"""PASCAL VOC annotations and their relatives: one XML file for each image, in a folder or a devkit tree."""

import os
import re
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
from detval.formats.voc.objects import SCORE_TAGS, add_objects
from detval.formats.voc.plain import read_plain
from detval.io.documents import load_xml
from detval.io.files import File
from detval.io.keys import Key
from detval.io.kinds import kind_of
from detval.runtime.memory import collector_paused
from detval.runtime.progress import track

_ROOT = re.compile(rb"<(\w+:)?annotation[\s>/]|<annotations>\s*<(folder|filename|size)>", re.IGNORECASE)
_SCORE = re.compile(rf"<({'|'.join(SCORE_TAGS)})>".encode(), re.IGNORECASE)


def probe(request: Request) -> list[Claim]:
    if request.truth is not None:
        files = result_files(request.box_files, request.truth)
        return [*([] if are_dotas(files) else together(files)), *together(_scored_files(request))]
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


def _scored_files(request: Request) -> list[File]:
    """The XML of the folders in which a detector has added its scores to the objects."""
    folders = {file.folder for file in request.sample("xml") if _SCORE.search(file.head(4096))}
    return [file for file in request.files("xml") if file.folder in folders and _ROOT.search(file.head(4096))]


def read(files: list[File], request: Request) -> Records:
    if not request.is_detections:
        return _read_annotations(files, request)
    if kind_of(files[0]) != "xml":
        return read_results(files, request, is_oriented=False)
    records = _read_one_by_one(files, image_keys(files), request.source.name, has_scores=True)
    records.lists_images, records.box_format = False, fixed_layout(request, "xyxy")
    return records


def _read_annotations(files: list[File], request: Request) -> Records:
    """Only the images of the set are read."""
    source, keys, image_set = request.source.name, image_keys(files), _image_set(request)
    if image_set is not None:
        chosen = dict.fromkeys(find_images(image_set, Images.of(keys), "image_set"))
        files, keys = [files[position] for position in chosen], [keys[position] for position in chosen]
    records = read_plain(files, keys, source)
    if records is None:
        records = _read_one_by_one(files, keys, source)
    records.protocol, records.first_pixel, records.box_format = "voc12", 1, fixed_layout(request, "xyxy")
    return records


def _image_set(request: Request) -> list[Key] | None:
    """A devkit tree holds the training images too, so it is never scored whole if it has image sets."""
    if (given := request.choices.option("image_set")) is not None:
        return read_image_set(given)
    sets = {file.stem: file for file in request.files("text") if file.folder.lower().endswith(f"imagesets{os.sep}main")}
    whole = [name for name in sets if name.rpartition("_")[2] not in sets or "_" not in name]  # Not cat_val.txt.
    return image_set_in(sets[settle_split(request, whole, noun="image set")]) if whole else None


@collector_paused()
def _read_one_by_one(files: list[File], keys: list[str], source: str, has_scores: bool = False) -> Records:
    collector = Collector(source)
    for key, file in zip(keys, track(files, "Reading XML", len(files)), strict=True):
        root = load_xml(file)
        objects = _objects_in(root, file)
        collector.image(key, file.name, (root.findtext("filename") or "").strip() or None, *_size(root))
        add_objects(collector, objects, file.name, has_scores)
    return collector.records()


def _objects_in(root: Element, file: File) -> list[Element]:
    for element in root.iter():  # A namespace or capitals would hide them.
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation" and not (root.tag == "annotations" and root.find("size") is not None):
        raise InputError(f"{file.name}: found the root element <{root.tag[:40]}>, expected VOC's <annotation>")
    return root.findall("object") or root.findall("objects/object")  # Not a person's parts, which have boxes too.


def _size(root: Element) -> tuple[str | None, str | None]:
    if (size := root.find("size")) is not None:
        return size.findtext("width"), size.findtext("height")
    return root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows")  # LabelMe 3
