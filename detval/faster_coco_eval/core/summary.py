"""The metrics that `summarize` prints, in faster-coco-eval's order and under its names."""

from typing import Any, NamedTuple

from detval.coco.arrays import mean_of

CROWD_LEVELS = {"easy": (-float("inf"), 0.2), "medium": (0.2, 0.8), "hard": (0.8, float("inf"))}  # of crowdIndex
_USUAL_RECALLS = ("AR_all", "AR_second", "AR_third")


class Stat(NamedTuple):
    is_precision: bool
    iou: float | None = None
    area: str = "all"
    cap: int | None = None  # By default the largest.
    frequency: int | None = None  # A position in `imgCountLbl`.

    def value(self, arrays: dict[str, Any], params: Any, classes: list[int] | None) -> float:
        cap = -1 if self.cap is None else params.maxDets.index(self.cap)
        values = arrays["precision" if self.is_precision else "recall"][..., params.areaRngLbl.index(self.area), cap]
        return mean_of(values if classes is None else values[..., classes], params.iouThrs, self.iou)

    def line(self, params: Any, value: float, classes: str = "", axis: str = "area") -> str:
        title = "Average Precision  (AP)" if self.is_precision else "Average Recall     (AR)"
        iou = f"{params.iouThrs[0]:0.2f}:{params.iouThrs[-1]:0.2f}" if self.iou is None else f"{self.iou:0.2f}"
        cap = params.maxDets[-1] if self.cap is None else self.cap
        return f" {title} @[ IoU={iou:<9} | {axis}={self.area:>6s} | maxDets={cap:>3d} {classes}] = {value:0.3f}"


def stats_of(params: Any, lvis_style: bool) -> tuple[list[tuple[str, Stat | None]], int]:
    """`all_stats` with their names, and how many of them are `stats`. None is a place that holds 0."""
    ap, ar = (_overall(prefix) for prefix in ("AP", "AR"))
    if has_crowd_levels(params):
        return [*ap, *ar], len(ap) + len(ar) + len(CROWD_LEVELS)
    ap_by_area, ar_by_area = (_by_area(prefix, params) for prefix in ("AP", "AR"))
    if params.rules.needs.has_keypoints:
        stats = [*ap, *ap_by_area, *ar, *ar_by_area]
        return stats, len(stats)
    usual = [*ap, *ap_by_area, *_by_cap(params.maxDets, lvis_style), *ar_by_area]
    by_frequency = [(f"AP{name}", Stat(True, frequency=i)) for i, name in enumerate("rcf") if lvis_style]
    return [*usual, *ar[1:], *by_frequency], len(usual)


def has_crowd_levels(params: Any) -> bool:
    return params.iouType.endswith("_crowd")


def _overall(prefix: str) -> list[tuple[str, Stat | None]]:
    return [(f"{prefix}_{name}", Stat(prefix == "AP", iou)) for name, iou in (("all", None), ("50", 0.5), ("75", 0.75))]


def _by_area(prefix: str, params: Any) -> list[tuple[str, Stat | None]]:
    return [(f"{prefix}_{name}", Stat(prefix == "AP", area=name)) for name in params.areaRngLbl[1:]]


def _by_cap(caps: list[int], lvis_style: bool) -> list[tuple[str, Stat | None]]:
    names = [f"AR_{cap}" for cap in caps]
    if lvis_style or caps == [1, 10, 100]:
        names[:3] = _USUAL_RECALLS
    return [(name, Stat(False, cap=caps[i]) if i < len(caps) else None) for i, name in enumerate(names)]
