"""Which column of a table holds which field: as the user says, or else by its heading."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from detval.errors import InputError, listing, quote
from detval.formats.shared import headings
from detval.io.spreadsheet import Spreadsheet, plain_name
from detval.options import Columns
from detval.runtime.interface import option_name

IMAGE_FIELDS = ("image", "image_id", "frame")
CLASS_FIELDS = ("class_name", "class", "class_id")
QUAD = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
CORNER_CELLS = ("xyxy", "bboxxyxy", "boxxyxy")  # Headings of a box in one cell that say its layout.
# Each field, with the plain headings that stand for it without an option.
FIELDS: dict[str, tuple[str, ...]] = {
    "image": headings.IMAGE_NAMES,
    "image_id": headings.IMAGE_IDS,
    "frame": headings.FRAMES,
    "video": ("video", "videoid", "videoname", "sequence", "sequenceid", "seq", "clip", "folder", "directory", "dir"),
    "split": ("split", "set", "subset"),
    "class": headings.CLASSES,
    "class_name": headings.CLASS_NAMES,
    "class_id": headings.CLASS_IDS,
    "score": ("score", "confidence", "conf", "probability", "prob", "scores"),
    "xmin": ("xmin", "left", "xtl", "minx"),
    "ymin": ("ymin", "top", "ytl", "miny"),
    "xmax": ("xmax", "right", "xbr", "maxx"),
    "ymax": ("ymax", "bottom", "ybr", "maxy"),
    "cx": ("cx", "xcenter", "centerx", "xc", "xcentre"),
    "cy": ("cy", "ycenter", "centery", "yc", "ycentre"),
    "x": ("x", "bboxx"),
    "y": ("y", "bboxy"),
    "width": ("w", "bboxw", "bboxwidth", "boxwidth"),
    "height": ("h", "bboxh", "bboxheight", "boxheight"),
    "bbox": ("bbox", "box", "bboxes", "boxes", "boxesstring", "boundingbox", "annotations", *CORNER_CELLS),
    **{name: (name,) for name in QUAD},
    "angle": ("angle", "theta"),
    "rotation": ("rotation",),
    "image_width": ("imagewidth", "imgwidth"),
    "image_height": ("imageheight", "imgheight"),
    "iscrowd": ("iscrowd", "isgroupof", "crowd"),
    "difficult": ("difficult",),
    "ignore": ("ignore",),
    "area": ("area",),
    "prediction_string": ("predictionstring",),
}
# The fields of each way to write a box. An empty layout is one that the names leave open.
BOXES = (
    ("xyxy", ("xmin", "ymin", "xmax", "ymax")),
    ("cxcywh", ("cx", "cy", "width", "height")),
    ("xywh", ("xmin", "ymin", "width", "height")),
    ("", ("x", "y", "width", "height")),
)
_FIELD_OF = {name: field for field, names in FIELDS.items() for name in names}
_SPELLED = {plain_name(field): field for field in FIELDS} | {"left": "xmin", "top": "ymin"}
# A user who names one of a family's fields has said which column has that role.
_FAMILIES = (("image", "image_id"), CLASS_FIELDS, ("angle", "rotation"))

Fields = dict[str, list[int]]  # For each field, the columns that could hold it.


def fields_by_heading(names: list[str]) -> Fields:
    """From plain headings. A bare width is the box's unless the box is whole without it."""
    meanings = dict(_FIELD_OF)
    if not set(QUAD) <= set(names):  # Numbered corners count from 0 or from 1.
        first = 0 if "x0" in names else 1
        meanings |= {f"{axis}{first + end}": axis + bound for axis in "xy" for end, bound in enumerate(("min", "max"))}
    fields: Fields = {}
    for column, name in enumerate(names):
        if name in meanings:
            fields.setdefault(meanings[name], []).append(column)
    for side in ("width", "height"):
        is_the_boxs = side not in fields and "xmax" not in fields and not fields.keys().isdisjoint(("xmin", "cx", "x"))
        if bare := [column for column, name in enumerate(names) if name == side]:
            fields.setdefault(side if is_the_boxs else f"image_{side}", bare)
    return fields


def has_box(fields: Fields) -> bool:
    return any(fields.keys() >= set(own) for own in (*(own for _, own in BOXES), QUAD, ["bbox"], ["prediction_string"]))


def is_box_header(row: list[str], needs_image: bool = False) -> bool:
    fields = fields_by_heading(list(map(plain_name, row)))
    return has_box(fields) and not (needs_image and fields.keys().isdisjoint(IMAGE_FIELDS))


@dataclass(frozen=True)
class Wanted:
    """What the `columns` option says: a field or None for each column in order, or for some fields a heading
    or '-'."""

    in_order: list[str | None]
    by_heading: dict[str, str]

    @staticmethod
    def of(given: Columns, option: str) -> "Wanted":
        if isinstance(given, Mapping):
            items = [f"{field}={heading}" for field, heading in given.items()]
        else:
            items = given.split(",") if isinstance(given, str) else list(map(str, given))
        parts = [tuple(map(str.strip, item.partition("="))) for item in items]
        if len({equals for _, equals, _ in parts}) != 1:
            expected = "fields in order, such as image,-,class, or fields with their headings, such as class=kind"
            raise InputError(f"{option_name(option)}: found {quote(given)}, expected {expected}")
        fields = [None if name == "-" and not equals else _field(name, option) for name, equals, _ in parts]
        if repeated := [field for field in fields if field and fields.count(field) > 1]:
            raise InputError(f"{option_name(option)}: found {repeated[0]} twice, expected one column for each field")
        if not parts[0][1]:
            return Wanted(fields, {})
        return Wanted([], {field: heading for field, (_, _, heading) in zip(fields, parts, strict=True) if field})

    def __bool__(self) -> bool:
        return bool(self.in_order or self.by_heading)

    @property
    def chosen(self) -> frozenset[str]:
        """The fields of which the user has said where they are, or that they are absent. In order, that is all."""
        return frozenset(FIELDS if self.in_order else self.by_heading)

    def fields(self, table: Spreadsheet) -> Fields:
        if self.in_order:
            if len(self.in_order) != len(table.headings):
                expected = f"{len(self.in_order)}, one for each of the fields that are given"
                raise InputError(f"{table.origin.source}: found {len(table.headings)} columns, expected {expected}")
            return {field: [column] for column, field in enumerate(self.in_order) if field}
        named = {field: _with_heading(table, heading) for field, heading in self.by_heading.items() if heading != "-"}
        taken = {column for columns in named.values() for column in columns}
        settled = self.chosen.union(*(family for family in _FAMILIES if not self.chosen.isdisjoint(family)))
        # The columns that the user names take part under their fields' usual headings, to complete a box.
        names = ["" if column in taken else name for column, name in enumerate(table.names)]
        usual = fields_by_heading([*names, *(FIELDS[field][0] for field in named)])
        return {field: columns for field, columns in usual.items() if field not in settled} | named


def _field(name: str, option: str) -> str:
    if (field := _SPELLED.get(plain_name(name))) is None:
        raise InputError(f"{option_name(option)}: found {quote(name)}, expected - or one of {', '.join(FIELDS)}")
    return field


def _with_heading(table: Spreadsheet, heading: str) -> list[int]:
    exact = [column for column, own in enumerate(table.headings) if own == heading]
    if not (columns := exact or table.named([plain_name(heading)])):
        raise InputError(f"{table.origin.source}: found no column {quote(heading)} among {listing(table.headings, 12)}")
    return columns


@dataclass(eq=False)
class FieldTable:
    """A table whose columns go by their fields. It remembers those that are read."""

    table: Spreadsheet
    fields: Fields
    option: str  # The one that names its columns.
    chosen: frozenset[str] = frozenset()  # The fields that the user named.
    used: dict[str, int] = dataclasses.field(default_factory=dict)
    usual_layout: str | None = "xywh"  # Of four numbers whose names leave it open. None if they have no names.
    is_nested: bool = False  # It was made from nested JSON.

    def __contains__(self, field: str) -> bool:
        return field in self.fields

    def settle(self, field: str, columns: list[int], same: Callable[[int, int], bool] | None = None) -> int:
        remedy = f"say which with {{{self.option}={field}=HEADING}}"
        self.used[field] = self.table.one_of(field, columns, remedy, same)
        return self.used[field]

    def column(self, field: str) -> int:
        return self.used[field] if field in self.used else self.settle(field, self.fields[field])

    @property
    def unused(self) -> list[int]:
        return [column for column in range(len(self.table.headings)) if column not in self.used.values()]

    def described(self) -> str:
        """Such as 'image=filename, class=label, xmin', in the table's order."""
        headings = {
            field: self.table.headings[self.used[field]] for field in sorted(self.used, key=self.used.__getitem__)
        }
        return ", ".join(field if field == heading else f"{field}={heading}" for field, heading in headings.items())
