"""Ultralytics' detectors, as its exporter writes them: for a padded image, with their names in the metadata."""

import ast
from dataclasses import dataclass

import numpy as np

from detval.errors import InputError, quote
from detval.prediction.detector import Head
from detval.prediction.onnx.graph import Export, Graph, Port, Run, as_input, resized
from detval.runtime.arrays import Array, Bytes, Longs
from detval.stored.runs import Setting

# As its own validation has them.
_SCORE_THRESHOLD, _NMS_THRESHOLD, _MOST_DETECTIONS, _MOST_CANDIDATES = 0.001, 0.7, 300, 30_000
_PADDING = 114


def read(graph: Graph) -> Export | None:
    if graph.metadata.get("author") != "Ultralytics":
        return None
    kind = graph.metadata.get("task"), graph.metadata.get("head", "")
    if kind[0] != "detect" or "RTDETR" in kind[1] + graph.metadata.get("description", "").replace("-", "").upper():
        raise InputError(
            f"{graph.path}: found an Ultralytics model of {quote(kind)}, expected a YOLO that detects boxes"
        )
    names, (height, width) = (ast.literal_eval(graph.metadata[key]) for key in ("names", "imgsz"))
    is_final = graph.metadata.get("end2end") == "True" or "'nms': True" in graph.metadata.get("args", "")
    settings = {"num_classes": Setting(len(names), "checkpoint"), "imgsz": Setting([height, width], "checkpoint")}
    settings["score_thresh"] = Setting(_SCORE_THRESHOLD, "assumed")
    if not is_final:
        settings["nms_thresh"] = Setting(_NMS_THRESHOLD, "assumed")
        settings["detections_per_img"] = Setting(_MOST_DETECTIONS, "assumed")
    yolo = _Yolo(graph.inputs[0], graph.outputs[0].name, width, height, is_final)
    return Export(Head(len(names), False, [names]), settings, yolo.detect)


@dataclass(frozen=True)
class _Yolo:
    image: Port
    output: str
    width: int
    height: int
    is_final: bool  # Its rows are detections, with corners, score and label, rather than candidates.

    def detect(self, run: Run, pixels: Bytes) -> dict[str, Array]:
        height, width = pixels.shape[:2]
        scale = min(self.width / width, self.height / height)
        inner_width, inner_height = max(round(width * scale), 1), max(round(height * scale), 1)
        left, top = (self.width - inner_width) // 2, (self.height - inner_height) // 2
        padded = np.full((self.height, self.width, 3), _PADDING, np.uint8)
        padded[top : top + inner_height, left : left + inner_width] = resized(pixels, inner_width, inner_height)

        (raw,) = run({self.image.name: as_input(padded, self.image)})[self.output].astype(np.float64)
        if not np.isfinite(raw).all():
            raise ValueError("it gave NaN or infinity")
        rows = raw[raw[:, 4] > _SCORE_THRESHOLD] if self.is_final else _suppressed(raw.T)
        boxes = np.clip((rows[:, :4] - [left, top, left, top]) / scale, 0, [width, height, width, height])
        return {"boxes": boxes, "scores": rows[:, 4], "labels": rows[:, 5].astype(np.int64)}


def _suppressed(candidates: Array) -> Array:
    """From rows of a centre, a size and a score for each class, to rows of corners, score and label."""
    rows, labels = np.nonzero(candidates[:, 4:] > _SCORE_THRESHOLD)
    order = np.argsort(-candidates[rows, 4 + labels], kind="stable")[:_MOST_CANDIDATES]
    rows, labels = rows[order], labels[order]
    centres, sizes = candidates[rows, :2], candidates[rows, 2:4]
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
    return np.column_stack([corners, candidates[rows, 4 + labels], labels])[_kept(corners, labels)]


def _kept(corners: Array, labels: Longs) -> list[int]:
    """Non-maximum suppression within each class, of boxes that are sorted by score."""
    areas = np.prod(corners[:, 2:] - corners[:, :2], axis=1)
    is_left = np.ones(len(corners), np.bool_)
    kept: list[int] = []
    while len(kept) < _MOST_DETECTIONS and is_left.any():
        kept.append(best := int(is_left.argmax()))
        rivals = np.flatnonzero(is_left & (labels == labels[best]))
        sides = np.minimum(corners[rivals, 2:], corners[best, 2:]) - np.maximum(corners[rivals, :2], corners[best, :2])
        shared = np.prod(np.maximum(sides, 0), axis=1)
        is_left[rivals] = shared <= _NMS_THRESHOLD * (areas[rivals] + areas[best] - shared)
        is_left[best] = False
    return kept
