"""Builds the geometry that a protocol asks for. Each is imported only when it is used."""

import importlib

from detval.data.dataset import Detections, GroundTruth
from detval.data.join.detections import sizes_advice
from detval.engine.protocol import Protocol
from detval.errors import InputError
from detval.geometry.base import Geometry
from detval.geometry.crowding import PairLimit


def make_geometry(truth: GroundTruth, detections: Detections, protocol: Protocol, threads: int) -> Geometry:
    iou_type, needs = protocol.iou_type, protocol.needs
    for side in (truth, detections):
        if side.shapes.only_for not in (None, iou_type) and (side is detections or not needs.is_box):
            raise InputError(
                f"{side.origin.source}: it was loaded for {side.shapes.only_for} alone; to score {iou_type}, load it "
                "again without iou_type"
            )
    if truth.normalised and (protocol.box_pixel or needs.needs_form):
        raise InputError(
            f"{truth.origin.source}: its coordinates are fractions of images of unknown size, and {protocol.name} "
            f"scores {iou_type} in pixels{sizes_advice()}"
        )
    module, function = needs.builder.split(":")
    build = getattr(importlib.import_module(f"detval.geometry.{module}"), function)
    geometry: Geometry = build(truth, detections, protocol, threads)
    return geometry._replace(limit=PairLimit(needs.most_pairs, detections.origin))
