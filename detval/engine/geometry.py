"""Picks the geometry that a protocol asks for. Each is imported only when it is used."""

from detval.data.dataset import Detections, GroundTruth
from detval.data.join.detections import SIZES_ADVICE
from detval.engine.protocol import Protocol
from detval.errors import InputError
from detval.geometry.base import Geometry
from detval.geometry.boxes import box_geometry


def make_geometry(truth: GroundTruth, detections: Detections, protocol: Protocol, threads: int) -> Geometry:
    kind = protocol.iou_type
    for side in (truth, detections):
        if side.shapes.only_for not in (None, kind) and (side is detections or kind != "bbox"):
            raise InputError(
                f"{side.origin.source}: it was loaded for {side.shapes.only_for} alone; to score {kind}, load it "
                "again without iou_type"
            )
    if truth.normalised and (protocol.box_pixel or kind in ("segm", "keypoints")):
        raise InputError(
            f"{truth.origin.source}: its coordinates are fractions of images of unknown size, and {protocol.name} "
            f"scores {kind} in pixels; {SIZES_ADVICE}"
        )
    if kind == "segm":
        from detval.geometry.masks import mask_geometry

        return mask_geometry(truth, detections, threads)
    if kind == "keypoints":
        from detval.geometry.keypoints import keypoint_geometry

        return keypoint_geometry(truth, detections, protocol.sigmas, threads)
    if kind == "obb":
        from detval.geometry.oriented import oriented_geometry

        return oriented_geometry(truth, detections)
    if kind == "polygon":
        from detval.geometry.polygons import polygon_geometry

        return polygon_geometry(truth, detections, threads)
    by_corners = protocol.highest_threshold == 1  # Such a protocol makes no allowance for rounding.
    return box_geometry(truth, detections, protocol.single_precision, threads, by_corners)
