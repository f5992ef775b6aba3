"""CVAT's XML export, for images and for video."""

import re
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.base import Claim, Request, each
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.collector import Collector, check_patch_size
from detval.formats.shared.splits import settle_split
from detval.io.documents import expecting, load_xml
from detval.io.files import File
from detval.io.values import as_float
from detval.runtime.arrays import Array

_Frames = list[tuple[str, Any, list[tuple[str, Element]]]]  # Each image's name, size, and shapes with their labels.
_MOST_FRAMES = 1 << 20


def probe(request: Request) -> list[Claim]:
    return each([file for file in request.sample("xml") if re.search(rb"<annotations[\s>]", file.head(4096))])


def read(files: list[File], request: Request) -> Records:
    file = files[0]
    root, collector = load_xml(file), Collector(file.name)
    if root.tag != "annotations":
        raise InputError(f"{file.name}: found the root element {quote(root.tag)}, expected CVAT's <annotations>")
    with expecting(file.name, "CVAT's <annotations>"):
        is_video = root.find("track") is not None
        subset = _settle_subset(root, is_video, request)
        for name, size, shapes in _frames(root, subset) if is_video else _images(root, subset):
            collector.image(name, f"{file.name}: {name[:80]}", name, *size)
            with expecting(f"{file.name}: {name[:80]}", "CVAT's shapes"):
                for label, shape in shapes:
                    _add_shape(collector, label, shape)
        names = [(label.findtext("name") or "").strip() for label in root.iterfind("meta/*/labels/label")]
    fixed_layout(request, "xyxy")
    return collector.records(names or None)


def _settle_subset(root: Element, is_video: bool, request: Request) -> str | None:
    """A project's subsets are its splits. An image set can pick among images, but frames restart in each subset."""
    subsets = {element.get("subset") for element in root.iterfind("track" if is_video else "image")}
    subsets |= {task.findtext("subset") for task in root.iterfind("meta/project/tasks/task") if is_video}
    options = request.choices.options
    is_picked = not is_video and options.get("image_set") is not None and options.get("split") is None
    named = sorted(subset for subset in subsets if subset)
    return None if is_picked or not named else settle_split(request, named, noun="subset")


def _images(root: Element, subset: str | None) -> _Frames:
    return [
        (
            image.attrib["name"],
            (image.get("width"), image.get("height")),
            [(shape.get("label", ""), shape) for shape in image],
        )
        for image in root.iterfind("image")
        if subset is None or image.get("subset", subset) == subset
    ]


def _frames(root: Element, subset: str | None) -> _Frames:
    """Tracks list every frame in which they are seen. Frames are named as CVAT names them when it saves them."""
    tasks = [task for task in root.iterfind("meta/project/tasks/task") if task.findtext("subset") == subset]
    about = tasks[0] if tasks else root
    size = (about.findtext(".//original_size/width"), about.findtext(".//original_size/height"))
    start, count = int(root.findtext("meta/*/start_frame") or 0), int(root.findtext("meta/*/size") or 0)
    if count > _MOST_FRAMES:
        raise ValueError(f"found {count:,} frames, the limit is {_MOST_FRAMES:,}")
    is_sampled = bool((root.findtext("meta/*/frame_filter") or "").strip())
    frames: dict[int, list[tuple[str, Element]]] = {} if is_sampled else {start + i: [] for i in range(count)}
    for track in root.iterfind("track"):
        for shape in track if track.get("subset", subset) == subset else ():
            if shape.get("outside") != "1":
                frames.setdefault(int(shape.attrib["frame"]), []).append((track.attrib["label"], shape))
    return [(f"frame_{number:06d}", size, shapes) for number, shapes in frames.items()]


def _add_shape(collector: Collector, label: str, shape: Element) -> None:
    attributes = {(child.get("name") or "").lower(): child.text for child in shape.iterfind("attribute")}
    flags: dict[str, Any] = {
        "difficult": attributes.get("difficult"),
        "iscrowd": attributes.get("iscrowd", attributes.get("is_crowd")),
    }
    if shape.tag == "box":
        box = [as_float(shape.attrib[name]) for name in ("xtl", "ytl", "xbr", "ybr")]
        centre = ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
        collector.add_turned(label, box, as_float(shape.get("rotation", 0)), centre, **flags)
    elif shape.tag == "polygon":
        collector.add(label, mask=[list(map(float, shape.attrib["points"].replace(";", ",").split(",")))], **flags)
    elif shape.tag == "ellipse":
        centre, radii = ([as_float(shape.attrib[kind + axis]) for axis in "xy"] for kind in "cr")  # type: ignore[assignment]
        collector.add_ellipse(label, centre, radii, as_float(shape.get("rotation", 0)), **flags)
    elif shape.tag == "mask":
        collector.add_patch(label, *_patch(shape), **flags)
    elif shape.tag != "tag":
        collector.skipped.append(shape.tag)


def _patch(shape: Element) -> tuple[Array, int, int]:
    """A mask, and its left and top. CVAT counts runs along the rows of the mask's own box."""
    left, top, width, height = (int(float(shape.attrib[name])) for name in ("left", "top", "width", "height"))
    check_patch_size(width, height)
    runs = [int(run) for run in shape.attrib["rle"].split(",")]
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError("found a mask whose runs do not fill its box")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width), left, top
