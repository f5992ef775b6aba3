"""`convert`: ground truth or detections in any format that detval reads, written as COCO, VOC or YOLO."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detval.data.dataset import GroundTruth
from detval.engine.protocol import Protocol
from detval.errors import InputError, plural, require_choice
from detval.formats import loading
from detval.formats.base import ReadingOptions
from detval.formats.export.losses import Loss, describe
from detval.formats.export.rows import Export, in_class_order
from detval.formats.registry import writable_formats
from detval.formats.shared.names import read_names
from detval.geometry.iou_types import IOU_TYPES
from detval.options import Annotations, DetectionOptions, EitherSideOptions, InputOptions, Names, Unpack, only, without
from detval.runtime.declared import is_path, takes
from detval.runtime.interface import advice, option_name
from detval.runtime.output import PathLike, plan_output, replacing
from detval.runtime.threads import thread_count


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote."""

    output: Path
    images: int
    rows: int  # Objects or detections.
    noun: str
    losses: dict[str, int]  # For each kind of thing that the format cannot hold, such as "crowds": how many.
    warnings: list[str]  # The same in words, after those from reading.
    sources: dict[str, dict[str, Any]]  # What was read and how, as in `Result.sources`.

    def __str__(self) -> str:
        return f"Wrote {plural(self.rows, self.noun)} on {plural(self.images, 'image')} to {self.output}"


@takes(InputOptions)
def convert(
    source: Annotations,
    output: PathLike,
    to: str,
    *,
    ground_truth: Annotations | None = None,
    iou_type: str = "bbox",
    class_order: Names | None = None,
    **options: Unpack[InputOptions],
) -> Conversion:
    """Write ground truth, or with `ground_truth` detections, in another format.

    Args:
        source: Anything that `load_ground_truth` takes, or with `ground_truth`, that `load_detections` takes.
        output: A file for COCO, and otherwise a new or empty folder. It is written whole or not at all.
        to: coco, voc or yolo.
        iou_type: The shapes that YOLO's rows hold. Under segm, COCO objects that have
            no area get their mask's rather than their box's.
        class_order: A names file, list or mapping that numbers the classes of the output.

    Coordinates are written at full precision, and never shifted by a pixel. See docs/converting.md.
    """
    require_choice("to", to, formats := writable_formats())
    require_choice("iou_type", iou_type, IOU_TYPES)
    kind = formats[to].writes or "file"
    plan_output(output, kind)
    order = read_names(class_order)

    detections, scores = None, 0
    if ground_truth is None:
        for name in without(EitherSideOptions, only(DetectionOptions, options)):
            raise InputError(f"{option_name(name)}: this applies to detections{advice('give {ground_truth} too')}")
        truth = _load_whole(source, options, iou_type)
        scores = _count_scores(source, truth, options)
        choices = {"ground_truth": truth.choices}
    else:
        truth = _load_whole(ground_truth, options, iou_type)
        rules = {"drops_unknown_images": Protocol.named(truth.protocol).drops_unknown_images}
        detections = loading.load_detections(source, truth, {**options, **rules})
        choices = {"ground_truth": truth.choices, "detections": detections.choices}
    loading.require_applied(options, choices.values())
    if order is not None:
        truth, detections = in_class_order(truth, detections, order)
    image_set = options.get("image_set")
    set_name = Path(image_set).stem if is_path(image_set) else truth.choices.taken.get("split")

    export = Export.of(truth, detections, iou_type, set_name, thread_count(options.get("threads")))
    with replacing(output, kind) as draft:
        count, lost = formats[to].writer.write(export, draft)
    lost["scores"] = Loss("this was written as ground truth" + advice("for detections, give {ground_truth}"), scores)
    losses, notes = describe(export, to, lost)
    warnings = [*truth.warnings, *(() if detections is None else detections.warnings), *notes]
    sources = {side: own.to_dict() for side, own in choices.items()}
    return Conversion(Path(output), len(export.images), count, export.noun, losses, warnings, sources)


def _load_whole(source: Annotations, options: ReadingOptions, iou_type: str) -> GroundTruth:
    """With every form of shape, so that those which are lost can be counted."""
    truth = loading.load_truth(source, options)
    if IOU_TYPES[iou_type].has_keypoints and truth.shapes.keypoints is None:  # YOLO's poses can pass for polygons.
        return loading.load_truth(source, {**options, "iou_type": iou_type})
    return truth


def _count_scores(source: Annotations, truth: GroundTruth, options: ReadingOptions) -> int:
    """A list or table of detections also reads as ground truth, which is right only for pseudo-labels."""
    if not truth.lists_classes and truth.origin.file_offsets is None:
        with contextlib.suppress(InputError):
            scores = loading.read_detections(source, truth, {**options, "iou_type": "bbox"}).numbers.get("score")
            if scores is not None and (scores != 1).any():  # Open Images gives every object a confidence of 1.
                return len(scores)
    return 0
