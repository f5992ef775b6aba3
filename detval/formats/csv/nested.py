"""JSON that nests its boxes under images, frames or files, turned into a table with a row for each box."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from detval.data.join.lookup import is_picture_name
from detval.errors import InputError, listing, quote
from detval.formats.base import Claim, Request, together
from detval.formats.csv.columns import FIELDS, IMAGE_FIELDS, Wanted, fields_by_heading, has_box
from detval.formats.shared.layout import image_keys, is_split_name
from detval.io.documents import expecting, load_json
from detval.io.files import File, InMemory
from detval.io.frames import frame_of
from detval.io.json_lines import as_list
from detval.io.kinds import json_keys
from detval.io.readings import Basis
from detval.io.spreadsheet import Spreadsheet, plain_name
from detval.runtime.interface import advice

_KEY = "key"  # The heading of keys that differ from box to box and name no image.
_SEVERAL_BOXES = re.compile(rb':\s*\[\s*\{|"(b?boxes|objects)"\s*:')
_OF_THE_IMAGE = {"width": "image_width", "height": "image_height"}

Row = dict[str, Any]


class _Leaf(NamedTuple):
    """A box, or a place that holds none."""

    path: tuple[str, ...]  # The keys that lead to it.
    row: Row
    is_box: bool


def claims(request: Request, wanted: Wanted) -> list[Claim]:
    """The files of a folder are one source, with those beside them that have no other keys, and so no boxes."""
    walk = _Walk(wanted)
    with_boxes = set(request.json_files(lambda keys: walk.has_box(tuple(keys - {"annotations"}))))
    found = {file for file in request.files("json") if file in with_boxes and is_nested(file, wanted)}
    if not found:
        return []
    folders, known = {file.folder for file in found}, frozenset().union(*map(json_keys, found))
    empty = [file for file in request.json_files(known.issuperset) if file.folder in folders and file not in with_boxes]
    return together(sorted([*found, *empty], key=lambda file: file.name), Basis.DEFAULT)


def is_nested(file: File, wanted: Wanted) -> bool:
    """Whether JSON is neither COCO's nor flat records that each name their image."""
    if isinstance(file, InMemory):
        return False
    keys, head = json_keys(file), as_list(file).head(1 << 14)
    if head.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"{" and "annotations" in keys and keys & {"images", "image_id"}:
        return False
    if {"image_id", "category_id"} <= keys and keys & {"segmentation", "keypoints"}:  # A table would lose these.
        return False
    return _SEVERAL_BOXES.search(head) is not None or not _Walk(wanted).has_image(tuple(keys))


def load_nested(files: Sequence[File], request: Request, wanted: Wanted) -> Spreadsheet:
    """Of one file, or of a file for each image."""
    walk, rows = _Walk(wanted), []
    file_of: dict[str, File] = {}
    for file, stem in zip(files, image_keys(files), strict=True):
        with expecting(file.name, "records of boxes"):
            own = _rows_of(list(walk.leaves(load_json(as_list(file)), (), {})), walk)
            if len(files) > 1 and not is_split_name(file.stem):
                own = [row if walk.names_image(row) else {"image": stem, **row} for row in own]
            images = {walk.image_of(row) for row in own}
        _refuse_unexplained_keys(own, walk, file, request)
        if len(files) > 1 and (len(images) > 1 or file_of.setdefault(images.pop(), file) is not file):
            found = listing(file.base_name for file in files)
            raise InputError(f"{request.source.name}: found {found}, which are not one for each image; name one")
        rows += own
    return frame_of(rows, files[0].name if len(files) == 1 else request.source.name)


class _Walk:
    """Finds the records whose keys are the headings of a box. Each takes on the fields of the records around it."""

    def __init__(self, wanted: Wanted) -> None:
        self.named = {plain_name(heading): field for field, heading in wanted.by_heading.items()}
        self._fields = cache(self._fields_of)

    def _fields_of(self, keys: tuple[str, ...]) -> dict[str, list[int]]:
        names = list(map(plain_name, keys))
        return fields_by_heading([FIELDS[self.named[name]][0] if name in self.named else name for name in names])

    def has_box(self, keys: tuple[str, ...]) -> bool:
        return has_box(self._fields(keys))

    def has_image(self, keys: tuple[str, ...]) -> bool:
        return not self._fields(keys).keys().isdisjoint(IMAGE_FIELDS)

    def names_image(self, row: Row) -> bool:
        """Under any key. One that is unknown must be named, and not be passed over for the file's name."""
        return self.has_image(tuple(row)) or any(map(is_picture_name, row.values()))

    def image_of(self, row: Row) -> str:
        fields, values = self._fields(tuple(row)), list(row.values())
        names = [values[column] for field in (*IMAGE_FIELDS, "video") for column in fields.get(field, ())]
        if any(isinstance(name, list) for name in names):
            raise ValueError(f"found the images {quote(names)} in one record")
        return str(names)

    def leaves(self, value: Any, path: tuple[str, ...], outer: Row) -> Iterator[_Leaf]:
        if isinstance(value, list):
            if not value:
                yield _Leaf(path, outer, is_box=False)
            for item in value:
                yield from self.leaves(item, path, outer)
        elif isinstance(value, Mapping):
            own = self._own_fields(value)
            if self.has_box(tuple(own)):
                yield _Leaf(path, outer | own, is_box=True)
                return
            around = outer | self._handed_down(own)
            inner = [leaf for key, member in value.items() for leaf in self.leaves(member, (*path, key), around)]
            if not any(leaf.is_box for leaf in inner):
                yield _Leaf(path, around, is_box=False)
            yield from inner

    def _own_fields(self, record: Mapping[str, Any]) -> Row:
        """The fields of a member are called as in `image_width`, but those of the record's one box as they are."""
        members = {key: value for key, value in record.items() if isinstance(value, Mapping)}
        boxes = [key for key, member in members.items() if self._is_bare_box(member)]
        boxes = [key for key in boxes if self.has_box((key,))] or boxes
        fields = {key: value for key, value in record.items() if _is_cell(value)}
        for key, member in members.items():
            prefix = "" if boxes == [key] else f"{key}_"
            fields |= {prefix + name: value for name, value in member.items() if _is_cell(value)}
        return fields

    def _is_bare_box(self, member: Mapping[str, Any]) -> bool:
        return self.has_box(tuple(member)) and not any(isinstance(own, str | list | dict) for own in member.values())

    def _handed_down(self, own: Row) -> Row:
        """Around boxes, a width is the image's, and so is any name of a picture."""
        row = {_OF_THE_IMAGE.get(key.lower(), key): value for key, value in own.items()}
        pictures = [key for key, value in row.items() if is_picture_name(value)]
        if len(pictures) == 1 and not self.has_image(tuple(row)):
            row["image"] = row.pop(pictures[0])
        return {key: value for key, value in row.items() if self._fields((key,)) and not isinstance(value, list)}


def _is_cell(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) > 0 and not isinstance(value[0], Mapping)
    return value is not None and not isinstance(value, Mapping)


def _rows_of(leaves: list[_Leaf], walk: _Walk) -> list[Row]:
    """The boxes, and the places where one could be, which list images without objects."""
    boxes = [leaf for leaf in leaves if leaf.is_box]
    if not boxes:
        return [leaf.row for leaf in leaves if walk.has_image(tuple(leaf.row))] or [{}]
    paths = list(dict.fromkeys(leaf.path for leaf in boxes))
    if len(set(map(len, paths))) > 1:
        raise ValueError(f"found boxes at several depths: {listing('/'.join(path) for path in paths)}")
    headings = _key_headings(paths, has_image=walk.has_image(tuple(boxes[0].row)))
    rows = []
    for path, row, _ in leaves:
        steps = enumerate(zip(path, paths[0], strict=False))
        is_on_the_way = all(depth in headings or key == usual for depth, (key, usual) in steps)
        is_an_image = len(path) < len(paths[0]) and walk.has_image(tuple(row))
        if is_on_the_way and (len(path) == len(paths[0]) or is_an_image):
            rows.append({heading: path[depth] for depth, heading in headings.items() if depth < len(path)} | row)
    return rows


def _key_headings(paths: list[tuple[str, ...]], has_image: bool) -> dict[int, str]:
    """For each depth whose keys are data, as in {"a.jpg": [...], "b.jpg": [...]}, the heading of their column."""
    headings: dict[int, str] = {}
    for depth, keys in enumerate(map(set, zip(*paths, strict=True))):
        if len(keys) == 1 and not is_picture_name(*keys):
            continue
        if all(map(is_split_name, keys)):
            heading = "split"
        elif has_image or "image" in headings.values():
            heading = _KEY
        else:
            heading = "image"
        if heading in headings.values():
            raise ValueError(f"found them under too many levels of keys, such as {quote('/'.join(paths[0]))}")
        headings[depth] = heading
    return headings


def _refuse_unexplained_keys(rows: list[Row], walk: _Walk, file: File, request: Request) -> None:
    """Several lists of one image's boxes may be its classes, or its objects and its detections."""
    if _KEY in walk.named:
        return
    key_of: dict[str, str] = {}
    for row in (own for own in rows if _KEY in own and walk.has_box(tuple(own))):
        if (first := key_of.setdefault(walk.image_of(row), row[_KEY])) != row[_KEY]:
            remedy = advice(f"if they are classes, give {{{request.own('columns')}=class={_KEY}}}")
            found = f"one image's boxes under both {quote(first)} and {quote(row[_KEY])}"
            raise InputError(f"{file.name}: found {found}, expected one list{remedy}")
