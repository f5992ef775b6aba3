"""faster-coco-eval's COCO: pycocotools', but quiet, with more sources and more names for its methods."""

import copy
import json
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from detval.coco import dataset, reference
from detval.coco.pending import Pending, quietly
from detval.io.keys import as_number
from detval.runtime.output import PathLike, replacing

Record = dict[str, Any]

_LOG = logging.getLogger("faster_coco_eval.core.coco")


def _as_list(ids: Any) -> list[Any]:
    if ids is None:
        return []
    return list(ids) if np.iterable(ids) and not isinstance(ids, str) else [ids]


def _as_id(value: Any) -> Any:
    """faster-coco-eval reads the image id "12" as 12."""
    number = as_number(value) if isinstance(value, str) else None
    return value if number is None else number


class COCO(dataset.COCO):
    """Takes a path, a dict or nothing. A file's dicts and indexes are built when they are first read."""

    annotation_file: Any = None
    use_deepcopy = False

    def __init__(
        self,
        annotation_file: PathLike | Record | None = None,
        use_deepcopy: bool = False,
        print_function: Callable[[str], object] = _LOG.debug,
    ) -> None:
        self.annotation_file, self.use_deepcopy, self.print_function = annotation_file, use_deepcopy, print_function
        pending = Pending.of_file(annotation_file) if type(self).createIndex is COCO.createIndex else None
        if pending is not None and pending.has_whole_image_ids:
            self._pending = pending
            return
        reference.COCO.__init__(self)
        if annotation_file is not None:
            self.dataset = self.load_json(annotation_file, use_deepcopy)
            if not isinstance(self.dataset, dict):
                raise dataset.ResultsError(f"annotation file format {type(self.dataset)} not supported")
            self.createIndex()

    @staticmethod
    def load_json(json_file: PathLike | Record | list[Record], use_deepcopy: bool | None = False) -> Any:
        """A file's content, or a copy of a dict or list."""
        if isinstance(json_file, str | os.PathLike):
            return json.loads(Path(json_file).read_bytes())
        return copy.deepcopy(json_file) if use_deepcopy else copy.copy(json_file)

    def createIndex(self) -> None:
        content: Any = self.dataset
        for part, field in (("images", "id"), ("annotations", "image_id")):
            for record in content.get(part, ()):
                if type(record[field]) is not int:
                    record[field] = _as_id(record[field])
        quietly(super().createIndex)

    def loadRes(self, resFile: Any, min_score: float = 0.0) -> "COCO":
        """From a path, a list or an N x 7 array. `self` may be any COCO object."""
        source = copy.deepcopy(resFile) if getattr(self, "use_deepcopy", False) else resFile
        pending = dataset.pending_results(self, source)
        if pending is None:  # Captions, which have no geometry.
            return COCO(quietly(dataset.COCO.loadRes, self, source).dataset)
        if min_score:
            pending = pending.take(np.flatnonzero(pending.scores() >= min_score).astype(np.int32))
        results = COCO.__new__(COCO)
        results._pending, results.print_function = pending, _LOG.debug
        return results

    def getAnns(self, imgIds: Any = None, catIds: Any = None) -> list[Record]:
        images, classes = dict.fromkeys(_as_list(imgIds)), set(_as_list(catIds))
        records: Any = self.dataset["annotations"]
        if images:
            records = [record for key in images for record in self.imgToAnns.get(key, ())]
        return [record for record in records if not classes or record["category_id"] in classes]

    def getAnnIds(self, imgIds: Any = None, catIds: Any = None, areaRng: Any = None, iscrowd: Any = None) -> list[int]:
        records = self.getAnns(imgIds, catIds)
        if bounds := _as_list(areaRng):
            records = [record for record in records if bounds[0] < record["area"] < bounds[1]]
        return [record["id"] for record in records if iscrowd is None or record.get("iscrowd", 0) == iscrowd]

    def getCatIds(self, catNms: Any = None, supNms: Any = None, catIds: Any = None) -> list[int]:
        return super().getCatIds(_as_list(catNms), _as_list(supNms), _as_list(catIds))

    def getImgIds(self, imgIds: Any = None, catIds: Any = None) -> list[int]:
        return super().getImgIds(_as_list(imgIds), _as_list(catIds))

    def loadAnns(self, ids: Any = None) -> list[Any]:
        return super().loadAnns(_as_list(ids))

    def loadCats(self, ids: Any = None) -> list[Any]:
        return super().loadCats(_as_list(ids))

    def loadImgs(self, ids: Any = None) -> list[Any]:
        return super().loadImgs(_as_list(ids))

    load_anns, load_cats, load_imgs = loadAnns, loadCats, loadImgs

    def get_ann_ids(
        self, img_ids: Any = None, cat_ids: Any = None, area_rng: Any = None, iscrowd: Any = None
    ) -> list[int]:
        return self.getAnnIds(img_ids, cat_ids, area_rng, iscrowd)

    def get_cat_ids(self, cat_names: Any = None, sup_names: Any = None, cat_ids: Any = None) -> list[int]:
        return self.getCatIds(cat_names, sup_names, cat_ids)

    def get_img_ids(self, img_ids: Any = None, cat_ids: Any = None) -> list[int]:
        return self.getImgIds(img_ids, cat_ids)

    img_ann_map, cat_img_map = dataset.alias("imgToAnns"), dataset.alias("catToImgs")

    def to_dict(self, separate_fn: bool = False) -> Record:
        """A document of what is indexed. `separate_fn` moves the objects marked `fn` to categories of their own."""
        categories: list[Record] = [dict(category) for category in self.cats.values()]
        annotations: list[Record] = [dict(annotation) for annotation in self.anns.values()]
        if separate_fn:
            shift = max(self.cats)
            categories += [own | {"id": own["id"] + shift, "name": own["name"] + "_fn"} for own in categories]
            for annotation in annotations:
                annotation["category_id"] += shift if annotation.get("fn") else 0
        info = {"description": "Created from faster-coco-eval"}
        return {"info": info, "images": list(self.imgs.values()), "annotations": annotations, "categories": categories}

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(self.to_dict().items())

    def dump(self, output_file: PathLike) -> None:
        with replacing(output_file) as draft:
            draft.write_text(json.dumps(self.to_dict(), ensure_ascii=False, indent=4), encoding="utf-8")
