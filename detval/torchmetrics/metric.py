"""torchmetrics' detection metric on the engine."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed
from torchmetrics import detection
from torchmetrics.utilities.distributed import gather_all_tensors

from detval.coco.arrays import UNDEFINED, arrays_of, mean_of, undefined_arrays
from detval.coco.params import with_params
from detval.engine.level_arrays import Arrays
from detval.engine.protocol import Protocol, make_protocol
from detval.engine.scoring import match_inputs
from detval.errors import InputError, plural
from detval.io.tensors import to_numpy
from detval.runtime.arrays import Array
from detval.runtime.threads import thread_count
from detval.torchmetrics.sides import Side, as_segmentations, inputs_of, ious_of, joined_column, mask_areas, side_of

_SIZES = ("small", "medium", "large")
_BACKEND_RULES = {"pycocotools": Protocol(), "faster_coco_eval": Protocol(epsilon=0.0)}


class MeanAveragePrecision(detection.MeanAveragePrecision):  # type: ignore[misc]
    """torchmetrics' class, with its arguments, state and keys. Only the scoring and the gathering are detval's."""

    def compute(self) -> dict[str, Any]:
        classes = np.unique(joined_column(self.detection_labels + self.groundtruth_labels, np.int64))
        results: dict[str, Any] = {}
        for iou_type in self.iou_type:
            prefix = f"{iou_type}_" if len(self.iou_type) > 1 else ""
            results |= {prefix + name: value for name, value in self._score(iou_type, classes).items()}
        return results | {"classes": torch.tensor(classes, dtype=torch.int32)}

    def _score(self, iou_type: str, classes: Array) -> dict[str, Any]:
        rules = make_protocol(_BACKEND_RULES[self._backend_name], iou_type=iou_type)
        params = SimpleNamespace(
            iouThrs=self.iou_thresholds,
            recThrs=self.rec_thresholds,
            maxDets=self.max_detection_thresholds,
            areaRng=[bounds for _, *bounds in rules.area_ranges],
            catIds=classes,
            useCats=1,
        )
        protocol = with_params(rules, params)
        drawn, found = self._sides(protocol)
        images = self._scored_images(drawn, found)
        if not len(images):
            return self._summary(undefined_arrays(params))

        def arrays(sides: tuple[Side, Side], classes: Array) -> Arrays:
            truth, detections = inputs_of(*sides, len(self.groundtruth_labels), classes)
            outcomes = match_inputs(replace(truth, selected=images), detections, protocol, thread_count(None))[0]
            return arrays_of([outcomes], params)

        scored, scored_classes = (drawn, found), classes
        if self.average == "micro":
            scored = drawn._replace(label=0 * drawn.label), found._replace(label=0 * found.label)
            scored_classes = np.zeros(1, np.int64)
        overall = arrays(scored, scored_classes)
        results = self._summary(overall)
        if self.extended_summary:
            results["ious"] = ious_of(*scored, np.flatnonzero(images), scored_classes, params.maxDets[-1])
            results |= {name: torch.from_numpy(values) for name, values in overall._asdict().items()}
        by_class = None
        if self.class_metrics:
            by_class = arrays((drawn, found), classes) if self.average == "micro" else overall
        return results | self._per_class(by_class)

    @property
    def _backend_name(self) -> str:
        holder: Any = getattr(self, "_coco_backend", self)  # Older releases keep it on the metric itself.
        return holder.backend

    def _sides(self, protocol: Protocol) -> tuple[Side, Side]:
        is_raster = protocol.needs.is_raster
        drawn = side_of("target", self.groundtruth_labels, self.groundtruth_box, self.groundtruth_mask, is_raster)
        found = side_of("prediction", self.detection_labels, self.detection_box, self.detection_mask, is_raster)
        found.records.numbers["score"] = joined_column(self.detection_scores)
        drawn.records.numbers["iscrowd"] = joined_column(self.groundtruth_crowds)
        # Where both types are scored, torchmetrics sizes an object by its mask under both.
        measured = (
            drawn.area
            if is_raster or not self.groundtruth_mask
            else mask_areas(as_segmentations(self.groundtruth_mask))
        )
        stated = joined_column(self.groundtruth_area)
        if not len(stated) == len(drawn.records.numbers["iscrowd"]) == len(measured):
            raise InputError("target: expected one area and one iscrowd for each label, or none")
        return drawn._replace(area=np.where(stated > 0, stated, measured)), found

    def _scored_images(self, drawn: Side, found: Side) -> Array:
        """A flag for each image, or none at all where torchmetrics scores nothing."""
        count = len(self.groundtruth_labels)
        if self.groundtruth_box:
            return np.ones(count, np.bool_)
        has_objects = np.bincount(drawn.image, minlength=count) > 0
        if not len(found.image) or not has_objects.any():
            return has_objects[:0]
        if skipped := int((~has_objects[found.image]).sum()):
            warnings.warn(
                f"Found {plural(skipped, 'mask')} on images without objects. As in torchmetrics, they do not count as "
                "false positives; under COCO's rules, and in detval.Evaluator, they do.",
                stacklevel=2,
            )
        return has_objects

    @property
    def _headline_cap(self) -> int:
        """The position of the cap for `map`: pycocotools takes 100, and faster-coco-eval the largest."""
        caps = self.max_detection_thresholds
        return caps.index(100) if 100 in caps and self._backend_name == "pycocotools" else -1

    def _summary(self, arrays: Arrays) -> dict[str, Any]:
        precision, recall, _ = arrays
        values = {"map": mean_of(precision[..., 0, self._headline_cap])}
        for percent in (50, 75):
            values[f"map_{percent}"] = mean_of(precision[..., 0, -1], self.iou_thresholds, percent / 100)
        values |= {f"map_{size}": mean_of(precision[..., i, -1]) for i, size in enumerate(_SIZES, 1)}
        values |= {f"mar_{cap}": mean_of(recall[..., 0, i]) for i, cap in enumerate(self.max_detection_thresholds)}
        values |= {f"mar_{size}": mean_of(recall[..., i, -1]) for i, size in enumerate(_SIZES, 1)}
        return {name: torch.tensor([value], dtype=torch.float32) for name, value in values.items()}

    def _per_class(self, arrays: Arrays | None) -> dict[str, Tensor]:
        ap = ar = [UNDEFINED]
        if arrays is not None:
            ap = [mean_of(own) for own in np.moveaxis(arrays.precision[..., 0, self._headline_cap], -1, 0)]
            ar = [mean_of(own) for own in arrays.recall[..., 0, -1].T]
        values = {"map_per_class": ap, f"mar_{self.max_detection_thresholds[-1]}_per_class": ar}
        return {name: torch.tensor(own, dtype=torch.float32) for name, own in values.items()}

    def _copy_state_dict(self) -> dict[str, list[Any]]:
        """Nothing changes a stored tensor, so `forward` need not clone every earlier batch."""
        return {name: list(state) for name, state in self.metric_state.items()}

    def _sync_dist(self, dist_sync_fn: Callable[..., Any] = gather_all_tensors, process_group: Any = None) -> None:
        """One exchange. torchmetrics makes several for each image, and hangs if ranks hold unequal numbers of them."""
        if dist_sync_fn is not gather_all_tensors:
            super()._sync_dist(dist_sync_fn, process_group)
            return
        group = process_group or self.process_group
        ranks: list[Any] = [None] * distributed.get_world_size(group)
        own = {name: _packed(state) for name, state in self.metric_state.items()}
        distributed.all_gather_object(ranks, own, group=group)
        for name in own:
            # The ranks take turns, as in torchmetrics. This order settles equal scores.
            turns = zip_longest(*(_unpacked(states[name]) for states in ranks))
            setattr(self, name, [entry for turn in turns for entry in turn if entry is not None])


def _packed(state: list[Any]) -> list[Any]:
    """Arrays pickle far faster than tensors, and name no device."""
    return [to_numpy(entry) if isinstance(entry, Tensor) else entry for entry in state]


def _unpacked(state: list[Any]) -> list[Any]:
    return [torch.from_numpy(entry) if isinstance(entry, np.ndarray) else entry for entry in state]


def mean_average_precision(
    preds: list[dict[str, Tensor]],
    target: list[dict[str, Tensor]],
    *settings: Any,
    warn_on_many_detections: bool = True,
    **named_settings: Any,
) -> dict[str, Any]:
    """The metric of one batch, in this process alone. The settings are the class's."""
    metric = MeanAveragePrecision(*settings, sync_on_compute=False, **named_settings)
    metric.warn_on_many_detections = warn_on_many_detections
    metric.update(preds, target)
    return metric.compute()
