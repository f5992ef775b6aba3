"""VisDrone: lines of `left,top,width,height,score,class,truncation,occlusion`, in a text file for each image.

The ground truth of its videos has a file for each sequence, with a frame and a track before those.
"""

import numpy as np

from detval.data.catalog import Classes, Images
from detval.data.join.lookup import classes_by_name
from detval.data.records import Records
from detval.errors import plural
from detval.formats.base import Claim, Request, mostly, together
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.layout import image_keys
from detval.formats.shared.number_rows import NumberRows, numbers_in, read_number_rows
from detval.formats.shared.regions import with_regions
from detval.formats.shared.sequences import read_frames
from detval.io.files import File
from detval.io.keys import Keys
from detval.io.lines import sample_rows
from detval.runtime.arrays import Bools, Floats, Indices

_NAMES = "pedestrian people bicycle car van truck tricycle awning-tricycle bus motor".split()
_CLASSES = Classes(list(range(1, len(_NAMES) + 1)), _NAMES)
_REGION, _OTHERS = 0, 11
_WIDTH, _VIDEO_WIDTH = 8, 10
_FIELDS = "left, top, width, height, score, class, truncation and occlusion"
_OTHER_RULES = (
    "These are not VisDrone's official numbers. Its toolkit takes up to 500 detections in each image, integrates "
    "precision over all recalls, weights each class by the images that hold it, and drops detections in ignored "
    "regions before matching. Here those regions act as crowds of every class."
)


def probe(request: Request) -> list[Claim]:
    files, rows = request.text_files(mostly(_is_result if request.is_detections else is_label))
    return together(files) if rows else []


def is_label(fields: list[str]) -> bool:
    numbers = numbers_in(fields)
    if len(numbers) not in (_WIDTH, _VIDEO_WIDTH) or not all(number.is_integer() for number in numbers):
        return False
    *box, score, label, truncation, occlusion = numbers[-_WIDTH:]
    is_region = label == _REGION and score == 0
    has_class = is_region or (score in (0, 1) and _REGION < label <= _OTHERS)
    return has_class and max(box) > 1 and {truncation, occlusion} <= {0, 1, 2}


def _is_result(fields: list[str]) -> bool:
    if len(numbers := numbers_in(fields)) != _WIDTH:
        return False
    *box, _, label, truncation, occlusion = numbers
    return label in range(_OTHERS + 1) and min(box[2:]) > 1 and {truncation, occlusion} <= {-1, 0, 1, 2}


def read(files: list[File], request: Request) -> Records:
    is_video = not request.is_detections and any(len(row) == _VIDEO_WIDTH for row in sample_rows(files, 1)[:1])
    width = _VIDEO_WIDTH if is_video else _WIDTH
    rows = read_number_rows(files, request, range(width, width + 1), "frame, track, " * is_video + _FIELDS)
    if is_video:
        image, images = read_frames(files, rows, request.source, "{:07d}.jpg")
    else:
        image, images = Keys.of_runs(keys := image_keys(files), rows.counts), Images.of(keys)
    rows = NumberRows(rows.table[:, -_WIDTH:], rows.origin)
    label = rows.whole(5, "class", _REGION, _OTHERS)
    records = Records(rows.origin, image, Keys.of_integers(label), class_naming="id")
    records.boxes, records.box_format = np.ascontiguousarray(rows.table[:, :4]), fixed_layout(request, "xywh")
    if request.truth is not None:
        records.numbers["score"] = rows.table[:, 4].copy()
        # Other data sets borrow the format, and number classes of their own.
        records.classes = _CLASSES if min(classes_by_name(_NAMES, request.truth.classes)) >= 0 else None
        meant = label + (request.choices.options.get("class_offset") or 0)
        is_unscored = np.isin(meant, [key for key in (_REGION, _OTHERS) if key not in request.truth.classes.position])
        return records.take(_scored(is_unscored, request))
    is_covered = _half_covered(records.boxes, image.codes, label == _REGION)
    records.numbers["iscrowd"] = ((rows.table[:, 4] == 0) | is_covered).astype(np.float64)
    records.images, records.classes, records.warnings = images, _CLASSES, [_OTHER_RULES]
    kept = _scored(label == _OTHERS, request)
    return with_regions(records.take(kept), label[kept] == _REGION, _CLASSES.ids)


def _scored(is_left_out: Bools, request: Request) -> Indices:
    if is_left_out.any():
        request.choices.not_read.append(
            f"{plural(int(is_left_out.sum()), 'row')} of classes that VisDrone never scores"
        )
    return np.flatnonzero(~is_left_out).astype(np.int32)


def _half_covered(boxes: Floats, image: Indices, is_region: Bools) -> Bools:
    """The toolkit ignores an object if its image's regions together cover half of it."""
    if not is_region.any() or not np.isfinite(boxes).all():
        return is_region
    import shapely

    left, top, width, height = boxes.T
    shapes = np.asarray(shapely.box(left, top, left + width, top + height))
    regions = np.full(image.max() + 1, shapely.Polygon())
    for row in np.flatnonzero(is_region & (shapely.area(shapes) > 0)):
        regions[image[row]] = shapely.union(regions[image[row]], shapes[row])
    shared = shapely.area(shapely.intersection(shapes, regions[image]))
    return (shared > 0) & (2 * shared >= shapely.area(shapes))
