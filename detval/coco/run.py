"""One `COCOeval.evaluate` on the engine: from its params and COCO objects to outcomes."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detval.coco.dataset import pending_of
from detval.coco.federated import checked_cells
from detval.coco.inverted import without_negative_sizes
from detval.coco.reference import COCO as Reference  # noqa: N811
from detval.data.assembly import flags_of
from detval.data.catalog import Classes, Images
from detval.data.dataset import Detections, GroundTruth
from detval.data.masks import POLYGONS
from detval.data.records import Records
from detval.data.validation import valid_areas, valid_scores, valid_shapes
from detval.engine.geometry import make_geometry
from detval.engine.matching import match
from detval.engine.outcomes import Outcomes
from detval.engine.protocol import Protocol
from detval.engine.scope import make_scope
from detval.errors import listing
from detval.formats.coco import records as coco_format
from detval.geometry.iou_types import IOU_TYPES
from detval.geometry.keypoints import NoScaleError
from detval.runtime.arrays import Array, Indices
from detval.runtime.threads import thread_count

_LOOKUPS = {name: getattr(Reference, name) for name in ("getAnnIds", "loadAnns", "annToRLE")}


@dataclass(frozen=True, eq=False)
class Run:
    outcomes: Outcomes
    object_ids: Array
    detection_ids: Array | None  # None: they count from 1.
    own_object_label: Indices  # Before any pooling.


def is_unchanged(instance: Any, methods: dict[str, Any]) -> bool:
    """Whether none of these methods is overridden, in a subclass or on the instance."""
    return all(getattr(getattr(instance, name, None), "__func__", None) is method for name, method in methods.items())


def has_usual_lookups(coco: Any) -> bool:
    return is_unchanged(coco, _LOOKUPS)


def annotations_of(coco: Any, image_ids: list[Any]) -> list[dict[str, Any]]:
    """What loadAnns(getAnnIds(...)) gives, except that records with the same id stay apart."""
    by_image, by_id = coco.imgToAnns, coco.anns
    found = []
    for key in image_ids:
        for record in by_image.get(key, ()):
            indexed = by_id.get(record["id"], record)
            if indexed is not record and not any(indexed is other for other in by_image.get(indexed["image_id"], ())):
                record = indexed  # The caller put it there.
            found.append(record)
    return found


def _records_of(coco: Any, image_ids: list[Any], iou_type: str, is_detections: bool) -> tuple[Records, bool]:
    """The rows of at least these images, and whether they are results to which `loadRes` has added nothing yet."""
    fields = {*coco_format.fields_for(False, iou_type), *(["score"] if is_detections else [])}
    if (pending := pending_of(coco)) and not pending.is_edited():
        if (records := pending.records) is None:
            records = coco_format.from_list(pending.source, "results", "record", fields - {"id", "area"})
        elif not pending.is_results:
            is_boxed = IOU_TYPES[iou_type].is_box and pending.is_boxed
            records = pending.rows_of(replace(records, masks=None, keypoints=None) if is_boxed else records, image_ids)
        if not pending.is_results or (is_detections and _is_uniform(records, iou_type, pending.records is not None)):
            return replace(records, box_format="xywh"), pending.is_results
    source = "results" if is_detections else "ground truth"
    records = coco_format.from_list(annotations_of(coco, image_ids), source, "annotation", fields)
    return replace(records, box_format="xywh"), False


def _is_uniform(records: Records, iou_type: str, has_all_shapes: bool) -> bool:
    """`loadRes` lets the first record decide where all areas come from. That matters only if records differ."""
    is_raster = IOU_TYPES[iou_type].is_raster
    if records.boxes is None:
        return not len(records) or (has_all_shapes and records.masks is None) or is_raster
    has_masks = not is_raster or records.masks is None or bool(records.masks.kind.all())
    return has_masks and not np.isnan(records.boxes[:, 0]).any()


def _placed(records: Records, images: dict[Any, int], classes: dict[Any, int]) -> tuple[Indices, Indices]:
    """Each row's image and class. Its class is -1 if either is not among those to evaluate."""
    positions = [images.get(key, -1) for key in records.image.values]
    image = records.image.translated(positions)
    label = records.label.translated([classes.get(key, -1) for key in records.label.values])
    if min(positions, default=0) < 0:
        label[image < 0], image[image < 0] = -1, 0
    return image, label


def run(
    coco_gt: Any,
    coco_dt: Any,
    params: Any,
    protocol: Protocol,
    *,
    is_lenient: bool = False,
    box_share: float | None = None,
) -> Run:
    """`is_lenient` takes results with negative sizes. `box_share` scales OKS by that share of an object's box."""
    image_ids, class_ids = np.asarray(params.imgIds).tolist(), np.asarray(params.catIds).tolist()
    images, classes = Images.of(image_ids), Classes.of(class_ids)
    objects, _ = _records_of(coco_gt, image_ids, protocol.iou_type, is_detections=False)
    found, is_fresh = _records_of(coco_dt, image_ids, protocol.iou_type, is_detections=True)
    if unknown := [key for key in found.label.values if key not in coco_gt.cats and key not in classes.position]:
        warnings.warn(
            f"Detections of unknown categories are not scored: {listing(sorted(unknown, key=str))}", stacklevel=3
        )

    area = None  # The scored shapes give them.
    if not is_fresh:
        area = found.numbers.get("area") if is_lenient else valid_areas(found)
    elif found.boxes is not None and (is_lenient or protocol.needs.is_raster):
        area = found.boxes[:, 2] * found.boxes[:, 3]
    if is_lenient:
        found = without_negative_sizes(found)
    truth = GroundTruth(
        images, classes, *_placed(objects, images.position, classes.position),
        valid_shapes(objects), valid_areas(objects), flags_of(objects), objects.origin,
        checked=checked_cells(coco_gt, images, classes) if protocol.federated else None,
    )  # fmt: skip
    detections = Detections(
        images, classes, *_placed(found, images.position, classes.position),
        valid_scores(found), valid_shapes(found), found.origin, area,
    )  # fmt: skip
    object_ids = np.arange(1, len(truth) + 1) if objects.origin.ids is None else objects.origin.ids
    detection_ids = None if is_fresh else found.origin.ids
    if not protocol.needs.is_box:  # Shapes that are not evaluated need not be sound, or have a known size.
        kept, scored = np.flatnonzero(truth.label >= 0), np.flatnonzero(detections.label >= 0)
        if len(kept) < len(truth) or len(scored) < len(detections):
            truth, object_ids = truth.take(kept), object_ids[kept]
            detections = detections.take(scored)
            detection_ids = scored + 1 if detection_ids is None else detection_ids[scored]
        _add_sizes(images, coco_gt, (truth, detections))
    return Run(_match(truth, detections, protocol, box_share), object_ids, detection_ids, truth.label)


def _match(truth: GroundTruth, detections: Detections, protocol: Protocol, box_share: float | None) -> Outcomes:
    threads, scaled, boxes = thread_count(None), truth, truth.shapes.boxes
    if box_share is not None and boxes is not None:
        scaled = replace(truth, area=boxes[:, 2] * boxes[:, 3] * box_share)
    try:
        geometry = make_geometry(scaled, detections, protocol, threads)
    except NoScaleError as error:
        warnings.warn(f"{error}. It is scored as pycocotools scores it.", stacklevel=4)
        # pycocotools adds an epsilon to each area, in which the smallest positive one is lost.
        area = None if scaled.area is None else np.maximum(scaled.area, np.finfo(float).tiny)
        scaled = replace(truth, area=area)
        geometry = make_geometry(scaled, detections, protocol, threads)
    if scaled is not truth:  # The stated areas still decide the area ranges.
        geometry = geometry._replace(objects=geometry.objects._replace(area=truth.area))
    return match(truth, detections, geometry, protocol, make_scope(truth, detections, protocol), threads)


def _add_sizes(images: Images, coco_gt: Any, sides: tuple[GroundTruth, Detections]) -> None:
    """pycocotools reads an image's size only to draw polygons."""
    for side in sides:
        masks = side.shapes.masks
        for position in np.unique(side.image if masks is None else side.image[masks.kind == POLYGONS]).tolist():
            image = coco_gt.imgs.get(images.ids[position], {})
            images.sizes[position] = image.get("width", np.nan), image.get("height", np.nan)
