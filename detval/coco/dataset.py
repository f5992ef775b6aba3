"""pycocotools' COCO, whose dicts and indexes are built when they are first read."""

import copy
import json
import os
import time
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from detval.coco.edits import AsLoaded
from detval.coco.pending import Pending, quietly
from detval.coco.reference import COCO as Reference  # noqa: N811
from detval.errors import InputError, listing
from detval.formats.array import from_array
from detval.runtime.threads import thread_count

_WITH_ANNOTATIONS = ("dataset", "anns", "imgToAnns", "catToImgs")
_FROM_HEADER = {"imgs": "images", "cats": "categories"}
_IMAGE_ID = itemgetter("image_id")


class ResultsError(InputError, AssertionError):
    """Results that pycocotools refuses too. Its callers catch an AssertionError."""


def _bare(dataset: dict[str, Any]) -> Any:
    """pycocotools' own class around a dataset, without its indexes."""
    coco: Any = Reference()
    coco.dataset = dataset
    return coco


def _indexed(pending: Pending) -> Any:
    """What pycocotools would have built. It shares the images and categories that may have been handed out."""
    if not pending.is_results:
        dataset = pending.source.parse()
        coco = _bare({key: value if key == "annotations" else pending.header[key] for key, value in dataset.items()})
    elif len(results := pending.results()):
        truth = _bare(pending.header)
        truth.imgs = {image["id"]: image for image in pending.header["images"]}
        load = pending.as_loaded.load if pending.as_loaded and pending.is_edited() else Reference.loadRes
        coco = load(truth, results)
    else:
        coco = _bare({**pending.header, "annotations": []})
    coco.createIndex()
    return coco


def pending_of(coco: Any) -> Pending | None:
    """The columns of any COCO object, as long as no annotation has been handed out or assigned."""
    state = vars(coco)
    return state.get("_pending") if state.keys().isdisjoint(_WITH_ANNOTATIONS) else None


def annotated_categories(coco: Any) -> list[Any]:
    """The ids of those that have annotations."""
    pending = pending_of(coco)
    return list(set(pending.records.label.values) if pending and pending.records else coco.catToImgs)


def alias(name: str) -> Any:
    """A second name for an attribute."""
    return property(attrgetter(name), lambda self, value: setattr(self, name, value))


class COCO(Reference):
    """Takes pycocotools' arguments, and has all of its methods and attributes."""

    def __init__(self, annotation_file: Any = None) -> None:
        start = time.time()
        pending = Pending.of_file(annotation_file) if type(self).createIndex is COCO.createIndex else None
        if pending is None:
            super().__init__(annotation_file)
        else:
            self._pending: Pending | None = pending
            print(f"loading annotations into memory...\nDone (t={time.time() - start:0.2f}s)")
            print("creating index...\nindex created!")

    def __getattr__(self, name: str) -> Any:
        state = vars(self)
        if (pending := state.get("_pending")) is None or name not in (*_WITH_ANNOTATIONS, *_FROM_HEADER):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name in _FROM_HEADER:
            return state.setdefault(name, {entry["id"]: entry for entry in pending.header.get(_FROM_HEADER[name], ())})
        self._build()
        return state[name]

    def _build(self) -> None:
        state = vars(self)
        if (pending := state.get("_pending")) is not None:
            for built, value in vars(quietly(_indexed, pending)).items():
                state.setdefault(built, value)
            self._pending = None

    def __copy__(self) -> "COCO":
        """A shallow copy shares the dicts, so they must exist first."""
        self._build()
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def createIndex(self) -> None:
        super().createIndex()
        self._pending = None

    def getCatIds(self, *arguments: Any, **keywords: Any) -> Any:
        pending = pending_of(self)
        return Reference.getCatIds(_bare(pending.header) if pending else self, *arguments, **keywords)

    def loadRes(self, resFile: Any) -> "COCO":
        """Also takes an empty list, and a path object. The results' dicts are changed only if they are read back."""
        print("Loading and preparing results...")
        start = time.time()
        pending = pending_results(self, resFile)
        if pending is None:  # Captions, which have no geometry.
            return Reference.loadRes(self, resFile)  # type: ignore[return-value]
        results = COCO.__new__(COCO)
        results._pending = pending
        print(f"DONE (t={time.time() - start:0.2f}s)\ncreating index...\nindex created!")
        return results


def pending_results(truth: Any, source: Any) -> Pending | None:
    """Results for any COCO object, from a file, a list or an N x 7 array. None for captions."""
    own = pending_of(truth)
    dataset = own.header if own else truth.dataset
    header = {
        "info": copy.deepcopy(dataset.get("info", {})),
        "images": list(dataset["images"]),
        "categories": list(dataset.get("categories", ())),
    }
    pending = _read_results(source, header)
    if pending is None:
        return None
    named = pending.records.image.values if pending.records else set(map(_IMAGE_ID, pending.source))
    if unknown := [key for key in named if key not in truth.imgs]:
        raise ResultsError(f"Results do not correspond to current coco set: unknown images {listing(unknown)}")
    return pending


def _read_results(source: Any, header: dict[str, Any]) -> Pending | None:
    if isinstance(source, np.ndarray):
        records = from_array(source, "results", thread_count(None))
        return Pending(header, [], records if len(records) else None, is_results=True)
    if isinstance(source, str | os.PathLike):
        if pending := Pending.of_file(source, header):
            return pending
        source = json.loads(Path(source).read_bytes())
    if not isinstance(source, list):
        raise ResultsError("results is not an array of objects")
    if source and "caption" in source[0]:
        return None
    return Pending(header, list(source), None, is_results=True, as_loaded=AsLoaded.of(source))
