"""`_evalImgs_cpp`: an opaque item for each category, area range and image, which callers gather across batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detval.coco.run import Run
from detval.engine.joining import Joining
from detval.engine.outcomes import Outcomes
from detval.errors import InputError
from detval.runtime.ragged import offsets_of


@dataclass(frozen=True, eq=False)
class Batch:
    run: Run
    image_ids: list[Any]
    class_ids: list[Any]


@dataclass(frozen=True, eq=False, slots=True)
class ImageEvaluation:
    """Stands in every cell of its image, so a batch costs no object for each category and area range."""

    batch: Batch
    position: int

    @property
    def image_id(self) -> Any:
        return self.batch.image_ids[self.position]


def _cells_per_image(params: Any) -> int:
    return (len(params.catIds) if params.useCats else 1) * len(params.areaRng)


def images_of(run: Run, params: Any) -> list[ImageEvaluation]:
    batch = Batch(run, list(params.imgIds), list(params.catIds))
    return [ImageEvaluation(batch, position) for position in range(len(batch.image_ids))]


def as_cells(images: list[ImageEvaluation], params: Any) -> list[ImageEvaluation]:
    """In the order category, area range, image."""
    return images * _cells_per_image(params)


def images_in(cells: Sequence[ImageEvaluation], params: Any) -> list[ImageEvaluation]:
    """The inverse of `as_cells`. D-FINE keeps the images that its sampler repeats; here the first copy counts."""
    cells = list(cells)
    images = cells[: len(cells) // max(_cells_per_image(params), 1)]
    if cells != as_cells(images, params) or any(batch.class_ids != list(params.catIds) for batch in batches_of(images)):
        raise InputError(
            "_evalImgs_cpp: expected the cells of whole images for the categories of _paramsEval, "
            "in the order category, area range, image"
        )
    return first_copies(images)


def first_copies(images: Sequence[ImageEvaluation]) -> list[ImageEvaluation]:
    first: dict[Any, ImageEvaluation] = {}
    for image in images:
        first.setdefault(image.image_id, image)
    return list(first.values())


def batches_of(images: Sequence[ImageEvaluation]) -> list[Batch]:
    return list(dict.fromkeys(image.batch for image in images))


def joined(images: Sequence[ImageEvaluation]) -> Outcomes:
    """Equal scores rank in the order of `images`."""
    batches = batches_of(images)
    firsts = dict(zip(batches, offsets_of([len(batch.image_ids) for batch in batches]).tolist(), strict=False))
    chosen = np.array([firsts[image.batch] + image.position for image in images], np.int64)
    parts = [batch.run.outcomes for batch in batches]
    if len(parts) == 1 and np.array_equal(chosen, np.arange(parts[0].image_count)):
        return parts[0]
    return Joining(parts, chosen).outcomes(parts)
