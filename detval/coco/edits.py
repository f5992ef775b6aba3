"""pycocotools derives areas in `loadRes`, so a later edit to a result's shape must leave its area as it was."""

from collections.abc import Iterator
from itertools import repeat
from operator import eq, itemgetter
from typing import Any, NamedTuple

from detval.coco.reference import COCO as Reference  # noqa: N811
from detval.runtime.memory import collector_paused

Results = list[dict[str, Any]]

_COPIERS: dict[str, Any] = {"bbox": tuple, "segmentation": dict, "keypoints": tuple}
_MALFORMED = (LookupError, TypeError, ValueError)


def _sizing_field(first: dict[str, Any]) -> str:
    """The first record decides where all areas come from."""
    return "bbox" if len(first.get("bbox", ())) else "segmentation" if "segmentation" in first else "keypoints"


def _shapes(results: Results, field: str) -> Iterator[Any]:
    return map(_COPIERS[field], map(itemgetter(field), results))


def _areas(results: Results) -> list[Any]:
    return list(map(dict.get, results, repeat("area")))


class AsLoaded(NamedTuple):
    """Copies of what a list of results held when it was loaded. They cost far less than the derived keys."""

    field: str
    shapes: list[Any]
    areas: list[Any]

    @staticmethod
    def of(results: Results) -> "AsLoaded | None":
        """None for results from which pycocotools derives nothing."""
        try:
            with collector_paused():
                field = _sizing_field(results[0])
                return AsLoaded(field, list(_shapes(results, field)), _areas(results))
        except _MALFORMED:
            return None

    def differs_from(self, results: Results) -> bool:
        try:
            is_same = _sizing_field(results[0]) == self.field and _areas(results) == self.areas
            return not (is_same and all(map(eq, _shapes(results, self.field), self.shapes)))
        except _MALFORMED:
            return True

    def load(self, truth: Any, results: Results) -> Any:
        """pycocotools' `loadRes` as it would have run before the edits, without its indexes."""
        place = {"image_id": next(iter(truth.imgs)), "category_id": 0}
        originals = [{**place, self.field: shape} for shape in self.shapes]
        coco: Any = Reference.loadRes(truth, originals)
        for record, derived, area in zip(results, originals, self.areas, strict=True):
            del derived["image_id"], derived["category_id"], derived[self.field]
            is_assigned = record.get("area", area) != area
            kept = ("bbox", "segmentation", *(["area"] if is_assigned else []))
            record.update({key: value for key, value in derived.items() if key not in kept or key not in record})
        coco.dataset["annotations"] = results
        return coco
