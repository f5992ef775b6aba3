"""pycocotools' COCOeval. The engine runs whenever its answer is the same, and the inherited code otherwise."""

import contextlib
import copy
import io
import time
from types import SimpleNamespace
from typing import Any

import numpy as np

from detval.coco.arrays import arrays_of, as_eval
from detval.coco.cells import ZERO_ID, cells_of, outcomes_of
from detval.coco.params import copied, protocol_of
from detval.coco.reference import COCOeval as Reference
from detval.coco.run import Run, annotations_of, has_usual_lookups, is_unchanged, run
from detval.engine.level_arrays import Arrays

_OF_INHERITED_CODE = ("ious", "_gts", "_dts")


class _EveryRecord:
    """Stands in for a COCO in the inherited `_prepare`, whose look-up by id would lose records that share one."""

    def __init__(self, coco: Any) -> None:
        self._coco, self.annToRLE = coco, coco.annToRLE

    def getAnnIds(self, imgIds: Any, catIds: Any = ()) -> list[dict[str, Any]]:
        wanted = set(catIds)
        return [
            record for record in annotations_of(self._coco, imgIds) if not wanted or record["category_id"] in wanted
        ]

    def loadAnns(self, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return records


class COCOeval(Reference):
    """Takes pycocotools' arguments, and has all of its methods and attributes.

    After `evaluate`, the attributes `evalImgs`, `ious`, `_gts` and `_dts` are built when they are first read.
    """

    params: Any
    eval: Any
    _paramsEval: Any
    _run: Run | None = None

    def __getattr__(self, name: str) -> Any:
        state = vars(self)
        if state.get("_run") is None or name not in ("evalImgs", *_OF_INHERITED_CODE):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        coco_gt, coco_dt, params = self._evaluated
        if name == "evalImgs":
            return state.setdefault(name, cells_of(state["_run"], params))
        twin = prepared(coco_gt, coco_dt, params)
        state["_gts"], state["_dts"] = state.get("_gts", twin._gts), state.get("_dts", twin._dts)
        if name == "ious":
            state[name] = ious_of(twin)
        return state[name]

    def _prepare(self) -> None:
        own: Any = self
        originals = own.cocoGt, own.cocoDt
        own.cocoGt, own.cocoDt = (_EveryRecord(coco) if has_usual_lookups(coco) else coco for coco in originals)
        try:
            super()._prepare()  # type: ignore[misc]
        finally:
            own.cocoGt, own.cocoDt = originals
        vars(self).setdefault("ious", {})
        self._run = None

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: Any) -> Any:
        """The inherited method takes a match with the id 0 for no match, so it is shown another id."""
        own: Any = self
        cells = [(imgId, catId)] if self.params.useCats else [(imgId, label) for label in self.params.catIds]
        zeros = [
            record for side in (own._gts, own._dts) for cell in cells for record in side[cell] if record["id"] == 0
        ]
        for record in zeros:
            record["id"] = ZERO_ID
        try:
            cell: Any = super().evaluateImg(imgId, catId, aRng, maxDet)
        finally:
            for record in zeros:
                record["id"] = 0
        for key in ("gtIds", "dtIds") if zeros else ():
            cell[key] = [0 if value == ZERO_ID else value for value in cell[key]]
        return cell

    def evaluate(self) -> None:
        params, start = self.params, time.time()
        is_usual = is_unchanged(self, _STEPS) and has_usual_lookups(self.cocoGt) and has_usual_lookups(self.cocoDt)
        if not is_usual or params.useSegm is not None:
            return super().evaluate()
        params.imgIds, params.maxDets = _distinct(params.imgIds), sorted(params.maxDets)
        params.catIds = _distinct(params.catIds) if params.useCats else params.catIds
        if (protocol := protocol_of(params)) is None:
            return super().evaluate()
        self._run = run(self.cocoGt, self.cocoDt, params, protocol)
        for name in ("evalImgs", *_OF_INHERITED_CODE):
            vars(self).pop(name, None)
        self.eval, self._paramsEval = {}, copied(params)
        self._evaluated = (self.cocoGt, self.cocoDt, self._paramsEval)
        print(f"Running per image evaluation...\nEvaluate annotation type *{params.iouType}*")
        print(f"DONE (t={time.time() - start:0.2f}s).")
        return None

    def accumulate(self, p: Any = None) -> None:
        params, start = self.params if p is None else p, time.time()
        arrays = self._arrays(params)
        if arrays is None:
            return super().accumulate(p)
        params.catIds = params.catIds if params.useCats == 1 else [-1]
        self.eval = as_eval(params, **arrays._asdict())
        print(f"Accumulating evaluation results...\nDONE (t={time.time() - start:0.2f}s).")
        return None

    def _arrays(self, params: Any) -> Arrays | None:
        """None unless `params` are those that were evaluated, but for their recall levels."""
        evaluated = self._paramsEval
        levels = np.ravel(params.recThrs).astype(float)
        protocol = protocol_of(evaluated) if evaluated else None
        if protocol is None or not len(levels) or (np.diff(levels, prepend=0, append=1) < 0).any():
            return None
        names = ("imgIds", "areaRng", "maxDets", "iouThrs", "useCats", *(["catIds"] if params.useCats else []))
        if not all(np.array_equal(getattr(params, name), getattr(evaluated, name)) for name in names):
            return None
        if self._run is not None and "evalImgs" not in vars(self) and evaluated is self._evaluated[2]:
            parts = [self._run.outcomes]
        else:
            cells: Any = self.evalImgs
            ranges, images = len(params.areaRng), len(params.imgIds)
            is_whole = len(cells) == (len(params.catIds) if params.useCats else 1) * ranges * images
            if not isinstance(cells, list) or not is_whole or list(params.maxDets) != sorted(params.maxDets):
                return None
            parts = [outcomes_of(cells, protocol, area_range, images) for area_range in range(ranges)]
        return arrays_of(parts, params)

    def summarize(self) -> None:
        """Where the inherited method asks for a cap that is not there and gives -1, this takes the largest."""
        caps, is_keypoints = list(self.params.maxDets), self.params.iouType == "keypoints"
        asked = 20 if is_keypoints else 100
        if asked in caps:
            return super().summarize()
        lines, self.stats = self._summary(caps)
        fixed_lines, fixed = self._summary([*caps[:-1], asked])
        count = len(lines) if is_keypoints else 1
        lines[:count] = [
            line.replace(f"maxDets={asked:>3d}", f"maxDets={caps[-1]:>3d}") for line in fixed_lines[:count]
        ]
        self.stats[:count] = fixed[:count]
        print("\n".join(lines))
        return None

    def _summary(self, caps: list[int]) -> tuple[list[str], Any]:
        """What the inherited method prints and computes, were the caps called so."""
        twin: Any = SimpleNamespace(eval=self.eval, params=copy.copy(self.params))
        twin.params.maxDets = caps
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            Reference.summarize(twin)
        return printed.getvalue().splitlines(), twin.stats


def _distinct(ids: Any) -> list[Any]:
    """`list(np.unique(ids))`, without the masked arrays that it would import."""
    return list(dict.fromkeys(np.sort(ids, axis=None)))


def prepared(coco_gt: Any, coco_dt: Any, params: Any) -> Any:
    """An evaluator whose `_gts` and `_dts` are filled."""
    twin: Any = COCOeval(iouType=params.iouType)
    twin.cocoGt, twin.cocoDt, twin.params = coco_gt, coco_dt, params
    twin._prepare()
    return twin


def ious_of(evaluator: Any) -> dict[tuple[Any, Any], Any]:
    """Of one that is prepared."""
    params = evaluator.params
    compute = evaluator.computeOks if params.iouType == "keypoints" else evaluator.computeIoU
    categories = params.catIds if params.useCats else [-1]
    return {(image, label): compute(image, label) for image in params.imgIds for label in categories}


_STEPS = {name: getattr(COCOeval, name) for name in ("_prepare", "computeIoU", "computeOks", "evaluateImg")}
