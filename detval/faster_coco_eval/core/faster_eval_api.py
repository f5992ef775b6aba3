"""faster-coco-eval's evaluator, on the engine."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from detval.coco import evaluator, reference
from detval.coco.arrays import arrays_of, as_eval, undefined_arrays
from detval.coco.dataset import annotated_categories
from detval.coco.federated import frequency_groups
from detval.coco.params import copied, require_no_overrides, with_params
from detval.coco.run import run
from detval.engine.protocol import Protocol
from detval.faster_coco_eval.core import batches, matches
from detval.faster_coco_eval.core.cocoeval import Params
from detval.faster_coco_eval.core.summary import CROWD_LEVELS, Stat, has_crowd_levels, stats_of

_LOG = logging.getLogger("faster_coco_eval.core.cocoeval")
_PERSON_IN_BOX = Protocol.named("crowdpose").box_area_share


class COCOeval_faster:  # noqa: N801
    """Takes faster-coco-eval's arguments. `cocoGt` and `cocoDt` may be any COCO objects.

    The counts of workers have no effect, since the engine has its own threads.
    """

    _default_print: Callable[[str], object] = _LOG.info

    def __init__(
        self,
        cocoGt: reference.COCO | None = None,
        cocoDt: reference.COCO | None = None,
        iouType: str = "segm",
        ranges: Mapping[str, Sequence[float]] | None = None,
        print_function: Callable[[str], object] | None = None,
        extra_calc: bool = False,
        kpt_oks_sigmas: Sequence[float] | None = None,
        use_area: bool | None = True,
        lvis_style: bool = False,
        separate_eval: bool = False,
        boundary_dilation_ratio: float = 0.02,
        boundary_cpu_count: int = 4,
        rle_iou_max_workers: int = 8,
    ) -> None:
        self.cocoGt: Any = cocoGt
        self.cocoDt: Any = cocoDt
        self.params = Params(iouType, kpt_oks_sigmas, ranges)
        self.print_function = print_function or type(self)._default_print
        self.extra_calc, self.use_area, self.separate_eval = extra_calc, use_area, separate_eval
        self.boundary_dilation_ratio = boundary_dilation_ratio
        self.lvis_style = lvis_style and not self.params.rules.needs.has_keypoints
        self.eval: dict[str, Any] = {}
        self.stats: Any = []
        self.matched = False
        self._paramsEval: Any = {}
        self._images: list[batches.ImageEvaluation] = []
        if cocoGt is not None:
            is_pose = self.params.rules.needs.has_keypoints and not has_crowd_levels(self.params)
            self.params.imgIds = sorted(cocoGt.getImgIds())
            self.params.catIds = sorted(annotated_categories(cocoGt) if is_pose else cocoGt.getCatIds())

    def evaluate(self) -> None:
        """Match. Unless `separate_eval` is set, this accumulates too."""
        start = time.time()
        self.print_function(f"Evaluate annotation type *{self.params.iouType}*")
        self._images = self.match_images()
        self._paramsEval = copied(self.params)
        vars(self).pop("ious", None)
        if self.separate_eval:
            self._evalImgs_cpp = batches.as_cells(self._images, self.params)
        else:
            self._accumulate()
        self._report_end("evaluate", start)

    def match_images(self) -> list[batches.ImageEvaluation]:
        """The work of `evaluate`, with an item for each image."""
        require_no_overrides(self, ("_prepare", "computeIoU", "computeOks"))
        params = self.params
        params.imgIds, params.maxDets = list(np.unique(params.imgIds)), sorted(params.maxDets)
        if params.useCats:
            params.catIds = np.unique(params.catIds).tolist()
        protocol = with_params(
            params.rules, params, federated=self.lvis_style, dilation_ratio=self.boundary_dilation_ratio
        )
        box_share = _PERSON_IN_BOX if protocol.needs.has_keypoints and not self.use_area else None
        matched = run(self.cocoGt, self.cocoDt, params, protocol, is_lenient=True, box_share=box_share)
        return batches.images_of(matched, params)

    @property
    def freq_groups(self) -> list[list[int]]:
        """For rare, common and frequent classes: their positions in `params.catIds`."""
        return frequency_groups(self.cocoGt, self.params.catIds, self.params.imgCountLbl)

    def accumulate(self) -> None:
        start = time.time()
        self.print_function("Accumulating evaluation results...")
        if self.separate_eval:
            if not hasattr(self, "_evalImgs_cpp"):
                raise RuntimeError("Please run evaluate() first")
            self._images = batches.images_in(self._evalImgs_cpp, self._paramsEval)
            self._accumulate()
        self.matched = self.extra_calc
        if self.extra_calc:
            self.math_matches()
        self._report_end("accumulate", start)

    def _accumulate(self) -> None:
        params = self._paramsEval
        self.eval = as_eval(params, **self._arrays(self._images))
        self.eval["matched"] = matches.matched_pairs(batch.run for batch in batches.batches_of(self._images))
        self.eval["evaluations_size"] = len(self._images) * self.eval["recall"][0, ..., 0].size

    def _arrays(self, images: list[batches.ImageEvaluation]) -> dict[str, Any]:
        params = self._paramsEval
        if not images:
            return undefined_arrays(params)._asdict()
        return arrays_of([batches.joined(images)], params)._asdict()

    def _report_end(self, step: str, start: float) -> None:
        self.print_function(f"COCOeval_opt.{step}() finished...")
        self.print_function(f"DONE (t={time.time() - start:0.2f}s).")

    @cached_property
    def ious(self) -> dict[tuple[Any, Any], Any]:
        """Detection x object, for each image and category. It is built when first read."""
        if not self._paramsEval:
            return {}
        params = copied(self._paramsEval)
        if params.rules.needs.is_eroded:
            raise NotImplementedError('ious: of boundaries, detval keeps only those that match, in eval["matched"]')
        params.iouType = params.rules.iou_type
        return evaluator.ious_of(evaluator.prepared(self.cocoGt, self.cocoDt, params))

    def summarize(self) -> None:
        """Print the metrics, and set `stats` and `all_stats`."""
        if not self.eval:
            raise RuntimeError("Please run accumulate() first")
        named, usual = stats_of(self.params, self.lvis_style)
        values = [0.0] * len(named)
        stats = [(place, stat) for place, (_, stat) in enumerate(named) if stat is not None]
        is_recall_last = not self.params.rules.needs.has_keypoints
        for place, stat in sorted(stats, key=lambda item: is_recall_last and not item[1].is_precision):
            values[place] = self._summarize(stat.is_precision, stat.iou, stat.area, stat.cap, stat.frequency)
        if has_crowd_levels(self.params):
            values += [self._summarize_crowd(level) for level in CROWD_LEVELS]
        if self.matched:
            values += [self.compute_mIoU(), self.compute_mAUC()]
        self.all_stats = np.array(values)
        self.stats = self.all_stats[:usual]

    def _summarize(
        self,
        ap: int = 1,
        iouThr: float | None = None,
        areaRng: str = "all",
        maxDets: int | None = 100,
        freq_group_idx: int | None = None,
        catIds: list[int] | None = None,
    ) -> float:
        """Print one mean. `catIds` are positions in `params.catIds`."""
        classes, label = catIds, "catIds=all" if self.lvis_style else ""
        if catIds is not None:
            label = f"catIds=={catIds}"
        if self.lvis_style and freq_group_idx is not None:
            classes, label = self.freq_groups[freq_group_idx], f"catIds={self.params.imgCountLbl[freq_group_idx]:>3s}"
        stat = Stat(ap == 1, iouThr, areaRng, maxDets)
        value = stat.value(self.eval, self.params, classes)
        self.print_function(stat.line(self.params, value, label))
        return value

    def _summarize_crowd(self, level: str) -> float:
        low, high = CROWD_LEVELS[level]
        images = [image for image in self._images if low <= self.cocoGt.imgs[image.image_id]["crowdIndex"] < high]
        value = round(self._arrays(images)["precision"][:, :, :, 0].mean(), 4)
        self.print_function(Stat(True, area=level).line(self.params, value, axis="type"))
        return value

    def run(self) -> None:
        self.evaluate()
        self.accumulate()
        self.summarize()

    @property
    def stats_as_dict(self) -> dict[str, float]:
        """`all_stats` by name."""
        names = [name for name, _ in stats_of(self.params, self.lvis_style)[0]]
        if has_crowd_levels(self.params):
            names += [f"AP_{level}" for level in CROWD_LEVELS]
        if self.matched:
            names += ["mIoU", f"mAUC_{int(self.params.iouThrs[0] * 100)}"]
        return dict(zip(names, self.all_stats.tolist(), strict=True))

    @property
    def extended_metrics(self) -> dict[str, Any]:
        return matches.extended_metrics(self)

    def math_matches(self) -> None:
        matches.mark_annotations(self.cocoGt, self.cocoDt, self.eval["matched"])

    def compute_mIoU(self) -> float:
        overlaps = self.eval["matched"].values()
        return sum(overlaps) / len(overlaps) if overlaps else 0.0

    def compute_mAUC(self) -> float:
        return matches.mean_area_under(self.eval["precision"], self.params.recThrs)

    @staticmethod
    def calc_auc(recall_list: Any, precision_list: Any, method: str = "c++") -> float:
        return matches.area_under(recall_list, precision_list)

    def __str__(self) -> str:
        """Printing an evaluator prints its summary, as in faster-coco-eval."""
        self.summarize()
        return repr(self)


class COCOeval(COCOeval_faster):
    """The same evaluator, printing by default."""

    _default_print = print
