"""Annotations that are held as columns until somebody asks for pycocotools' dicts."""

import contextlib
import io
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from detval.coco.edits import AsLoaded
from detval.data.records import Records
from detval.data.validation import valid_scores
from detval.formats.coco import records as coco
from detval.formats.coco.scanner.document import scan_document
from detval.io.files import File
from detval.io.keys import Keys
from detval.runtime.arrays import Bytes, Floats, Indices
from detval.runtime.memory import collector_paused
from detval.runtime.ragged import Ragged
from detval.runtime.sorting import group_rows
from detval.runtime.threads import even_spans, run_tasks, thread_count

_BYTES_PER_TASK = 8 << 20


def quietly(call: Callable[..., Any], *arguments: Any) -> Any:
    """Run pycocotools' code at a time when its messages would be out of place."""
    with contextlib.redirect_stdout(io.StringIO()), collector_paused():
        return call(*arguments)


class _Reader(io.RawIOBase):
    """Unlike BytesIO, it neither copies the whole array nor holds the GIL while it reads."""

    def __init__(self, content: Bytes) -> None:
        self._content, self._position = content, 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        part = self._content[self._position : self._position + len(buffer)]
        np.frombuffer(buffer, np.uint8)[: len(part)] = part
        self._position += len(part)
        return len(part)


class Snapshot(File):
    """A file as it was when it was opened. Callers delete and rewrite their files, and read `dataset` later."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.content = np.empty(os.path.getsize(path), np.uint8)

        def fill(span: tuple[int, int]) -> None:
            with open(path, "rb") as stream:
                stream.seek(span[0])
                stream.readinto(self.content[span[0] : span[1]].data)

        run_tasks(fill, even_spans(len(self.content), _BYTES_PER_TASK), thread_count(None), "Reading")

    @property
    def size(self) -> int:
        return len(self.content)

    def open(self) -> Any:
        return _Reader(self.content)

    def parse(self) -> Any:
        return json.loads(self.content.tobytes())


@dataclass(eq=False)
class Pending:
    header: dict[str, Any]  # The dataset without its annotations.
    source: Any  # A Snapshot, a list of results, or an N x 7 array.
    records: Records | None  # None for a list, whose dicts the caller can still edit.
    is_results: bool
    as_loaded: AsLoaded | None = None  # Of a list.
    kept: Indices | None = None  # The rows of a file that `records` holds, if not all.

    @staticmethod
    def of_file(path: Any, header: dict[str, Any] | None = None) -> "Pending | None":
        """A document, or with its ground truth's `header` a list of results. None if the scanner declines."""
        if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
            return None
        snapshot, is_results = Snapshot(os.fspath(path)), header is not None
        # A document may hold detections too, so it keeps their scores.
        fields = {*coco.fields_for(is_results, "segm"), "keypoints", "score"} - {"file_name"}
        scanned = scan_document(snapshot, fields, thread_count(None))
        if scanned is None or (scanned[1] is None) != is_results:
            return None
        return Pending(header or scanned[1] or {}, snapshot, scanned[0], is_results)

    @property
    def has_whole_image_ids(self) -> bool:
        ids = [*(image["id"] for image in self.header.get("images", ())), *self.images().values]
        return set(map(type, ids)) <= {int}

    def is_edited(self) -> bool:
        """Whether the results no longer give the areas that `loadRes` would have fixed."""
        return self.as_loaded is not None and self.as_loaded.differs_from(self.source)

    def results(self) -> Any:
        """As `loadRes` takes them."""
        if isinstance(self.source, Snapshot):
            results = self.source.parse()
            return results if self.kept is None else [results[row] for row in self.kept.tolist()]
        if self.records is None or self.records.boxes is None:
            return self.source
        image, label = (np.array(keys.values)[keys.codes] for keys in (self.records.image, self.records.label))
        return np.column_stack([image, self.records.boxes, self.records.numbers["score"], label])

    def images(self) -> Keys:
        """Each row's image."""
        if self.records is not None:
            return self.records.image
        return Keys.of(record["image_id"] for record in self.source)

    def scores(self) -> Floats:
        if self.records is not None:
            return valid_scores(self.records)
        return valid_scores(coco.from_list(self.source, "results", "record", ["score"]))

    def take(self, rows: Indices) -> "Pending":
        """Some of the results, in any order."""
        if self.records is not None:
            return replace(self, records=self.records.take(rows), kept=rows if self.kept is None else self.kept[rows])
        results = [self.source[row] for row in rows.tolist()]
        return replace(self, source=results, as_loaded=AsLoaded.of(results))

    def rows_of(self, records: Records, image_ids: list[Any]) -> Records:
        """The rows of at least these images. A training loop asks for a few at a time."""
        if 4 * len(image_ids) > len(records.image.values):
            return records
        code_of, rows = self._by_image
        codes = np.array([code for key in image_ids for code in code_of.get(key, ())], np.int64)
        return records.take(np.sort(rows.take(codes).values))

    @cached_property
    def is_boxed(self) -> bool:
        return self.records is not None and not coco.lacks_boxes(self.records)

    @cached_property
    def _by_image(self) -> tuple[dict[Any, list[int]], Ragged]:
        assert self.records is not None
        image = self.records.image
        code_of: dict[Any, list[int]] = {}
        for code, key in enumerate(image.values):
            code_of.setdefault(key, []).append(code)
        return code_of, Ragged(*group_rows(image.codes, len(image.values)))
