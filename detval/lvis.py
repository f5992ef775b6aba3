"""A facade for the LVIS API: `from detval.lvis import LVIS, LVISEval, LVISResults`."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from detval.coco.arrays import arrays_of, as_eval, mean_of
from detval.coco.cells import Cell, cells_of, outcomes_of
from detval.coco.dataset import COCO, ResultsError, alias, pending_results
from detval.coco.federated import CHECKED_FIELDS, frequency_groups
from detval.coco.params import require_no_overrides, with_params
from detval.coco.pending import Pending, quietly
from detval.coco.run import Run, run
from detval.data.validation import MAX_ROWS
from detval.engine.protocol import Protocol
from detval.errors import InputError, quote, require_choice
from detval.runtime.output import PathLike
from detval.runtime.sorting import group_rows, sort_by_score

__all__ = ["LVIS", "LVISEval", "LVISResults", "Params"]

Record = dict[str, Any]

_RULES = Protocol.named("lvis")
_CELL_KEYS = {
    "image_id": "image_id",
    "category_id": "category_id",
    "aRng": "area_rng",
    "dtIds": "dt_ids",
    "gtIds": "gt_ids",
    "dtMatches": "dt_matches",
    "gtMatches": "gt_matches",
    "dtScores": "dt_scores",
    "gtIgnore": "gt_ignore",
    "dtIgnore": "dt_ignore",
}


class LVIS(COCO):
    """An LVIS file. Its dicts and indexes are built when they are first read."""

    def __init__(self, annotation_path: PathLike) -> None:
        quietly(super().__init__, os.fspath(annotation_path))

    def _create_index(self) -> None:
        quietly(self.createIndex)

    def get_ann_ids(
        self,
        img_ids: Iterable[int] | None = None,
        cat_ids: Iterable[int] | None = None,
        area_rng: Sequence[float] | None = None,
    ) -> list[int]:
        """With `cat_ids` or `area_rng`, annotations of area 0 are left out."""
        records: Any = self.dataset["annotations"]
        if img_ids is not None:
            records = [record for key in img_ids for record in self.img_ann_map[key]]
        if cat_ids is not None or area_rng is not None:
            classes = set(self.cats if cat_ids is None else cat_ids)
            low, high = (0, np.inf) if area_rng is None else area_rng
            records = [record for record in records if record["category_id"] in classes and low < record["area"] < high]
        return [record["id"] for record in records]

    def get_cat_ids(self) -> list[int]:
        return list(self.cats)

    def get_img_ids(self) -> list[int]:
        return list(self.imgs)

    def load_anns(self, ids: Iterable[int] | None = None) -> list[Record]:
        return _chosen(self.anns, ids)

    def load_cats(self, ids: Iterable[int] | None) -> list[Record]:
        return _chosen(self.cats, ids)

    def load_imgs(self, ids: Iterable[int] | None) -> list[Record]:
        return _chosen(self.imgs, ids)

    img_ann_map, cat_img_map = alias("imgToAnns"), alias("catToImgs")
    ann_to_rle, ann_to_mask = COCO.annToRLE, COCO.annToMask


def _chosen(index: dict[int, Any], ids: Iterable[int] | None) -> list[Record]:
    return list(index.values()) if ids is None else [index[key] for key in ids]


def _loaded(lvis_gt: LVIS | PathLike) -> LVIS:
    return LVIS(lvis_gt) if isinstance(lvis_gt, str | os.PathLike) else lvis_gt


class LVISResults(LVIS):
    """The best `max_dets` results of each image, from a file or a list. -1 keeps all."""

    def __init__(self, lvis_gt: LVIS | PathLike, results: PathLike | list[Record], max_dets: int = 300) -> None:
        pending = pending_results(_loaded(lvis_gt), results)
        if pending is None:
            raise ResultsError("results: found captions, expected boxes or masks")
        self._pending = pending if max_dets < 0 else _best_of_each_image(pending, max_dets)

    def get_top_results(self, img_id: int, score_thrs: float) -> list[Record]:
        return [record for record in self.img_ann_map[img_id] if record["score"] > score_thrs]


def _best_of_each_image(pending: Pending, most: int) -> Pending:
    """In the order that LVIS numbers them: by image, and by score in an image that has too many."""
    image = pending.images()
    by_image = group_rows(image.codes, len(image.values))
    rows, counts = by_image.rows.copy(), np.diff(by_image.offsets)
    if by_image.largest > most:
        sort_by_score(by_image, pending.scores())
        place = np.arange(len(rows)) - np.repeat(by_image.offsets[:-1], counts)
        rows = np.where(np.repeat(counts > most, counts), by_image.rows, rows)[place < most]
    return pending if np.array_equal(rows, np.arange(len(image))) else pending.take(rows)


class Params:
    """`max_dets` only names the recalls, since `LVISResults` applies the cap."""

    def __init__(self, iou_type: str) -> None:
        self.iou_type, self.use_cats, self.max_dets = iou_type, 1, _RULES.max_detections[0]
        self.img_ids: list[Any] = []
        self.cat_ids: list[Any] = []
        self.iou_thrs, self.rec_thrs = np.array(_RULES.iou_thresholds), np.linspace(0, 1, 101)
        self.area_rng = [[low, high] for _, low, high in _RULES.area_ranges]
        self.area_rng_lbl = [name for name, _, _ in _RULES.area_ranges]
        self.img_count_lbl = ["r", "c", "f"]

    def as_coco(self) -> SimpleNamespace:
        """Under pycocotools' names. mmdetection assigns some of those here, to no effect in LVIS."""
        ids = {"imgIds": list(self.img_ids), "catIds": list(self.cat_ids), "useCats": self.use_cats}
        grid = {"iouThrs": self.iou_thrs, "recThrs": self.rec_thrs, "areaRng": self.area_rng, "maxDets": [MAX_ROWS]}
        return SimpleNamespace(**ids, **grid)

    def as_protocol(self) -> Protocol:
        return with_params(_RULES, self.as_coco(), iou_type=self.iou_type)


class LVISEval:
    """Takes the LVIS API's arguments. Call `run`, and then `print_results` or `get_results`."""

    def __init__(
        self, lvis_gt: LVIS | PathLike, lvis_dt: LVISResults | PathLike | list[Record] | None, iou_type: str = "segm"
    ) -> None:
        require_choice("iou_type", iou_type, ("bbox", "segm"))
        self.lvis_gt = _loaded(lvis_gt)
        is_loaded = not isinstance(lvis_dt, str | os.PathLike | list)
        self.lvis_dt = lvis_dt if is_loaded else LVISResults(self.lvis_gt, lvis_dt)  # type: ignore[arg-type]
        self.params = Params(iou_type)
        self.params.img_ids, self.params.cat_ids = sorted(self.lvis_gt.imgs), sorted(self.lvis_gt.cats)
        self.eval: dict[str, Any] = {}
        self.results: dict[str, float] = {}
        self._evaluated: tuple[Run, SimpleNamespace] | None = None

    def evaluate(self) -> None:
        require_no_overrides(self, ("_prepare", "compute_iou", "evaluate_img"))
        self.params.img_ids = list(np.unique(self.params.img_ids))
        for image in self.lvis_gt.load_imgs(self.params.img_ids):
            if missing := [field for field in CHECKED_FIELDS if field not in image]:
                raise InputError(f"image {quote(image['id'])}: found no {missing[0]}, expected LVIS annotations")
        params = self.params.as_coco()
        self._evaluated = run(self.lvis_gt, self.lvis_dt, params, self.params.as_protocol(), is_lenient=True), params
        vars(self).pop("eval_imgs", None)

    @cached_property
    def eval_imgs(self) -> list[Cell | None]:
        """A dict or None for each category, area range and image. It is built when first read, and may be assigned."""
        return [] if self._evaluated is None else _renamed(cells_of(*self._evaluated), _CELL_KEYS)

    @property
    def freq_groups(self) -> list[list[int]]:
        """For rare, common and frequent classes: their positions in `params.cat_ids`."""
        classes = self.params.cat_ids if self.params.use_cats else []
        return frequency_groups(self.lvis_gt, classes, self.params.img_count_lbl)

    def accumulate(self) -> None:
        params = self.params.as_coco()
        if self._evaluated is not None and "eval_imgs" not in vars(self):
            parts = [self._evaluated[0].outcomes]
        else:
            ranges, images = len(params.areaRng), len(params.imgIds)
            if len(self.eval_imgs) != (len(params.catIds) if params.useCats else 1) * ranges * images:
                raise RuntimeError("Please run evaluate() first, or assign a cell for each category, range and image.")
            cells = _renamed(self.eval_imgs, {own: key for key, own in _CELL_KEYS.items()})
            parts = [outcomes_of(cells, self.params.as_protocol(), area_range, images) for area_range in range(ranges)]
        precision, recall, _ = arrays_of(parts, params)
        self.eval = as_eval(self.params, precision=precision[..., 0], recall=recall[..., 0])

    def _summarize(
        self, summary_type: str, iou_thr: float | None = None, area_rng: str = "all", freq_group_idx: int | None = None
    ) -> float:
        in_range = np.array(self.params.area_rng_lbl) == area_rng
        values = self.eval["precision" if summary_type == "ap" else "recall"][..., in_range]
        if freq_group_idx is not None:
            values = values[..., self.freq_groups[freq_group_idx], :]
        return mean_of(values, self.params.iou_thrs, iou_thr)

    def summarize(self) -> None:
        if not self.eval:
            raise RuntimeError("Please run accumulate() first.")
        sizes, cap = {"s": "small", "m": "medium", "l": "large"}, self.params.max_dets
        self.results["AP"] = self._summarize("ap")
        self.results |= {f"AP{percent}": self._summarize("ap", percent / 100) for percent in (50, 75)}
        self.results |= {f"AP{letter}": self._summarize("ap", area_rng=size) for letter, size in sizes.items()}
        self.results |= {f"AP{letter}": self._summarize("ap", freq_group_idx=i) for i, letter in enumerate("rcf")}
        self.results[f"AR@{cap}"] = self._summarize("ar")
        self.results |= {f"AR{letter}@{cap}": self._summarize("ar", area_rng=size) for letter, size in sizes.items()}

    def run(self) -> None:
        self.evaluate()
        self.accumulate()
        self.summarize()

    def print_results(self) -> None:
        params = self.params
        for name, value in self.results.items():
            title = "Average Precision  (AP)" if name.startswith("AP") else "Average Recall     (AR)"
            part = name[2:].partition("@")[0]
            iou = (
                f"{int(part) / 100:0.2f}" if part.isdigit() else f"{params.iou_thrs[0]:0.2f}:{params.iou_thrs[-1]:0.2f}"
            )
            area = part if part in ("s", "m", "l") else "all"
            classes = part if part in ("r", "c", "f") else "all"
            scope = f"IoU={iou:<9} | area={area:>6s} | maxDets={params.max_dets:>3d} catIds={classes:>3s}"
            print(f" {title} @[ {scope}] = {value:0.3f}")

    def get_results(self) -> dict[str, float]:
        return self.results


def _renamed(cells: Iterable[Cell | None], names: dict[str, str]) -> list[Cell | None]:
    return [cell and {new: cell[old] for old, new in names.items() if old in cell} for cell in cells]
