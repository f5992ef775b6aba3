"""`convert`: ground truth or detections in any format that detval reads, written as COCO, VOC or YOLO."""

import contextlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from detval.conversion import coco, voc, yolo
from detval.conversion.export import Export, in_class_order
from detval.conversion.losses import Loss, describe
from detval.conversion.writing import require_no_input
from detval.data.dataset import GroundTruth
from detval.errors import InputError, plural, require_choice
from detval.formats import detections as detection_formats
from detval.formats import ground_truth as ground_truth_formats
from detval.formats.devkit import set_name_of
from detval.formats.names import read_names
from detval.formats.reading import DETECTION_OPTIONS, Reading, is_path
from detval.io.files import open_source
from detval.runtime.output import PathLike, replacing

_WRITERS = {"coco": coco.write, "voc": voc.write, "yolo": yolo.write}


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote."""

    output: Path
    images: int
    rows: int  # Objects or detections.
    noun: str
    losses: dict[str, int]  # For each kind of thing that the format cannot hold, such as "crowds": how many.
    warnings: list[str]  # The same in words, after those from reading.

    def __str__(self) -> str:
        return f"Wrote {plural(self.rows, self.noun)} on {plural(self.images, 'image')} to {self.output}"


def convert(
    source: Any,
    output: PathLike,
    to: str,
    *,
    ground_truth: Any = None,
    iou_type: str = "bbox",
    class_order: Any = None,
    **options: Any,
) -> Conversion:
    """Write ground truth, or with `ground_truth` detections, in another format.

    Args:
        source: Anything that `load_ground_truth` takes, or with `ground_truth`, that `load_detections` takes.
        output: A file for COCO, and otherwise a new or empty folder. It is written whole or not at all.
        to: coco, voc or yolo.
        iou_type: bbox, segm, keypoints or obb: the shapes that YOLO's rows hold. Under segm, COCO objects that have
            no area get their mask's rather than their box's.
        class_order: A names file, list or mapping that numbers the classes of the output.
        **options: Those of `load_ground_truth` and `load_detections`.

    Coordinates are written at full precision, and never shifted by a pixel. See docs/converting.md.
    """
    require_choice("to", to, _WRITERS)
    require_choice("iou_type", iou_type, ("bbox", "segm", "keypoints", "obb"))
    reading, output = Reading.of(options), Path(output)
    _require_room(output, is_folder=to != "coco")
    require_no_input(output, [source, ground_truth, class_order, *options.values()])

    detections, set_name, scores = None, None, 0
    if ground_truth is None:
        if misplaced := reading.given(DETECTION_OPTIONS):
            raise InputError(f"{misplaced[0]}: this applies to detections, which need --ground-truth")
        truth = _load_whole(source, reading, iou_type)
        scores = _count_scores(source, truth, reading)
    else:
        set_name = set_name_of(open_source(source).files) if is_path(source) else None
        truth = _load_whole(ground_truth, reading, iou_type, set_name)
        detections = detection_formats.load(source, truth, reading)
    if (order := read_names(class_order)) is not None:
        truth, detections = in_class_order(truth, detections, order)
    if isinstance(reading.image_set, str | os.PathLike):
        set_name = Path(reading.image_set).stem

    export = Export.of(truth, detections, iou_type, set_name, reading.workers)
    with replacing(output) as draft:
        count, lost = _WRITERS[to](export, draft)
    lost["scores"] = Loss("this was written as ground truth; for detections, give --ground-truth", scores)
    losses, notes = describe(export, to, lost)
    warnings = [*truth.warnings, *(() if detections is None else detections.warnings), *notes]
    return Conversion(output, len(export.images), count, export.noun, losses, warnings)


def _require_room(output: Path, is_folder: bool) -> None:
    if not is_folder and output.is_dir():
        raise InputError(f"{output}: found a folder, expected the name of the JSON file to write")
    if is_folder and output.exists() and (not output.is_dir() or any(output.iterdir())):
        found = "a folder that is not empty" if output.is_dir() else "a file"
        raise InputError(f"{output}: found {found}, expected a new or empty folder")


def _load_whole(source: Any, reading: Reading, iou_type: str, set_name: str | None = None) -> GroundTruth:
    """With every form of shape, so that those which are lost can be counted."""
    truth = ground_truth_formats.load(source, reading, lambda: set_name)
    if iou_type == "keypoints" and truth.shapes.keypoints is None:  # YOLO's pose rows can pass for polygons.
        return ground_truth_formats.load(source, replace(reading, iou_type=iou_type), lambda: set_name)
    return truth


def _count_scores(source: Any, truth: GroundTruth, reading: Reading) -> int:
    """A list or table of detections also reads as ground truth, which is right only for pseudo-labels."""
    if not truth.lists_classes and truth.origin.file_offsets is None:
        with contextlib.suppress(InputError):
            scores = detection_formats.read(source, truth, replace(reading, iou_type="bbox")).numbers.get("score")
            if scores is not None and (scores != 1).any():  # Open Images gives every object a confidence of 1.
                return len(scores)
    return 0
