"""CVAT's XML export of a job, task or project, for images and for video."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.base import Claim, Request, each
from detval.formats.shared import drawn
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.collector import Collector
from detval.formats.shared.drawn import Patch, Shape
from detval.formats.shared.splits import settle_split
from detval.io.documents import expecting, load_xml
from detval.io.files import File
from detval.io.values import as_float

_ROOT = re.compile(rb"<annotations[\s>](?!\s*<(folder|filename|size)>)")  # Those are VOC's, under a misspelled root.
_MOST_FRAMES = 1 << 20


class _Entry(NamedTuple):
    """A shape's element. In a video, its label and group are its track's."""

    element: Element
    label: str
    group: str | None


class _Frame(NamedTuple):
    name: str
    size: tuple[str | None, str | None]
    entries: list[_Entry]


def probe(request: Request) -> list[Claim]:
    return each([file for file in request.sample("xml") if _ROOT.search(file.head(4096))])


def read(files: list[File], request: Request) -> Records:
    file = files[0]
    root, collector = load_xml(file), Collector(file.name)
    if root.tag != "annotations":
        raise InputError(f"{file.name}: found the root element {quote(root.tag)}, expected CVAT's <annotations>")
    with expecting(file.name, "CVAT's <annotations>"):
        is_video = root.find("image") is None
        subset = _settle_subset(root, is_video, request)
        frames = _video_frames(root, subset) if is_video else _images(root, subset)
        if not is_video:
            _add_tracks(root, subset, frames)
        for frame in frames.values():
            where = f"{file.name}: {frame.name[:80]}"
            collector.image(frame.name, where, frame.name, *frame.size)
            with expecting(where, "CVAT's shapes"):
                _add_objects(collector, frame.entries)
    fixed_layout(request, "xyxy")
    return collector.records(_class_names(root) or None)


def _class_names(root: Element) -> list[str]:
    """The points of a skeleton are labels too, with a parent."""
    labels = [label for label in root.iterfind("meta/*/labels/label") if not label.findtext("parent")]
    return [label.findtext("name", "").strip() for label in labels]


def _settle_subset(root: Element, is_video: bool, request: Request) -> str | None:
    """A project's subsets are its splits. An image set can pick among images, but frames restart in each subset."""
    subsets = {element.get("subset") for element in root.iterfind("track" if is_video else "image")}
    subsets |= {task.findtext("subset") for task in root.iterfind("meta/project/tasks/task") if is_video}
    options = request.choices.options
    is_picked = not is_video and options.get("image_set") is not None and options.get("split") is None
    named = sorted(subset for subset in subsets if subset)
    return None if is_picked or not named else settle_split(request, named, noun="subset")


def _in_subset(root: Element, tag: str, subset: str | None) -> list[Element]:
    return [element for element in root.iterfind(tag) if subset is None or element.get("subset", subset) == subset]


def _images(root: Element, subset: str | None) -> dict[int, _Frame]:
    """A name need be unique only in its subset, whose folder then tells the images apart."""
    images = _in_subset(root, "image", subset)
    has_repeats = max(Counter(image.attrib["name"] for image in images).values(), default=0) > 1
    frames = {}
    for number, image in enumerate(images):
        folder = f"{image.get('subset')}/" if has_repeats and image.get("subset") else ""
        entries = [_Entry(shape, shape.get("label", ""), shape.get("group_id")) for shape in image]
        frames[number] = _Frame(folder + image.attrib["name"], (image.get("width"), image.get("height")), entries)
    return frames


def _add_tracks(root: Element, subset: str | None, frames: dict[int, _Frame]) -> None:
    """Beside <image> elements, a track's frames are their ids."""
    by_id = dict(zip((image.get("id") for image in _in_subset(root, "image", subset)), frames.values(), strict=True))
    for number, entry in _tracked(root, subset):
        by_id[str(number)].entries.append(entry)


def _video_frames(root: Element, subset: str | None) -> dict[int, _Frame]:
    """Frames are named as CVAT names them when it saves them."""
    frames = {number: _Frame(f"frame_{number:06d}", size, []) for number, size in _stated_frames(root, subset)}
    size = _video_size(root)
    for number, entry in _tracked(root, subset):
        frames.setdefault(number, _Frame(f"frame_{number:06d}", size, [])).entries.append(entry)
    return frames


def _stated_frames(root: Element, subset: str | None) -> Iterator[tuple[int, tuple[str | None, str | None]]]:
    """Each frame's number and size. In a project, the numbers run on through the tasks of a subset."""
    tasks = root.findall("meta/project/tasks/task")
    tasks = [task for task in tasks if (task.findtext("subset") or "default") == (subset or "default")]
    tasks = tasks or [*root.iterfind("meta/task"), *root.iterfind("meta/job")]
    counts = [int(task.findtext("size") or 0) for task in tasks]
    if sum(counts) > _MOST_FRAMES:
        raise ValueError(f"found {sum(counts):,} frames, the limit is {_MOST_FRAMES:,}")
    end = 0
    for task, count in zip(tasks, counts, strict=True):
        sampling = re.search(r"step\s*=\s*([1-9]\d*)", task.findtext("frame_filter", ""))
        start, step = end + int(task.findtext("start_frame") or 0), int(sampling[1]) if sampling else 1
        end = start + step * count
        size = _video_size(root if task.find("original_size") is None else task)
        yield from ((number, size) for number in range(start, end, step))


def _video_size(about: Element) -> tuple[str | None, str | None]:
    return about.findtext(".//original_size/width"), about.findtext(".//original_size/height")


def _tracked(root: Element, subset: str | None) -> Iterator[tuple[int, _Entry]]:
    """Tracks list every frame in which they are seen."""
    for track in _in_subset(root, "track", subset):
        for shape in track:
            if shape.get("outside") != "1":
                yield int(shape.attrib["frame"]), _Entry(shape, track.attrib["label"], track.get("group_id"))


def _add_objects(collector: Collector, entries: list[_Entry]) -> None:
    groups: dict[object, list[tuple[Shape, _Entry]]] = {}
    for number, entry in enumerate(entries):
        if (shape := _shape_of(entry.element)) is not None:
            group = number if entry.group in (None, "", "0") else (entry.label, entry.group)
            groups.setdefault(group, []).append((shape, entry))
        elif entry.element.tag != "tag":
            collector.skipped.append(entry.element.tag)
    for members in groups.values():
        for shape, entry in _objects_of_group(members):
            attributes = {child.get("name", "").lower(): child.text for child in entry.element.iterfind("attribute")}
            is_crowd = attributes.get("iscrowd", attributes.get("is_crowd"))
            collector.add_shape(entry.label, shape, difficult=attributes.get("difficult"), iscrowd=is_crowd)


def _objects_of_group(members: list[tuple[Shape, _Entry]]) -> list[tuple[Shape, _Entry]]:
    """Polygons and masks are pieces of one object, and one box beside them is its box. Other boxes are objects."""
    boxes = [(shape, entry) for shape, entry in members if shape.is_box]
    pieces = [(shape, entry) for shape, entry in members if not shape.is_box]
    if not pieces:
        return boxes
    whole = drawn.united([shape for shape, _ in pieces])
    if len(boxes) == 1:
        box, _ = boxes.pop()
        whole = whole._replace(box=box.box, quad=box.quad)
    return [(whole, pieces[0][1]), *boxes]


def _shape_of(element: Element) -> Shape | None:
    def numbers(*names: str) -> list[float]:
        return [as_float(element.attrib[name]) for name in names]

    degrees = as_float(element.get("rotation") or 0)
    if element.tag == "box":
        return drawn.rectangle(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    if element.tag == "polygon":
        pairs = (point.split(",") for point in element.attrib["points"].split(";") if point.strip())
        return drawn.polygon([(float(x), float(y)) for x, y in pairs])
    if element.tag == "ellipse":
        return drawn.ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
    return Shape(patch=_patch(element)) if element.tag == "mask" else None


def _patch(element: Element) -> Patch:
    """CVAT counts runs along the rows of the mask's own box."""
    left, top, width, height = (int(float(element.attrib[name])) for name in ("left", "top", "width", "height"))
    runs = [int(run) for run in element.attrib["rle"].split(",")]
    drawn.check_patch_size(width, height)
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError("found a mask whose runs do not fill its box")
    return Patch(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width), left, top)
