"""An evaluator's state as a versioned NumPy archive, which holds arrays and JSON and no pickle."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from detval.data.catalog import Classes
from detval.engine.lanes import lanes_of
from detval.engine.outcomes import OVER_CAP, Links, Outcomes
from detval.engine.protocol import Protocol
from detval.engine.surroundings import Overlaps
from detval.errors import InputError
from detval.io.documents import expecting
from detval.runtime.arrays import Array
from detval.stored.versions import up_to_date, versions
from detval.streaming.partial import PartialResult, surroundings_of

_COLUMNS = [
    field.name for field in fields(Outcomes) if field.name not in ("protocol", "image_count", "class_count", "links")
]
_TYPES = {
    "score": np.float64, "overlap": np.float64, "band": np.uint8, "tier": np.uint8, "object_band": np.uint8,
    "hit": np.int64, "absorbed": np.int64, "signature": np.int64, "is_seen": np.bool_,
}  # fmt: skip
_WHOLE, _NEAR = "whole_", "near_"  # The prefixes of the surroundings' outcomes and overlaps.


def dump_state(partial: PartialResult, settings: dict[str, Any]) -> bytes:
    outcomes, around = partial.outcomes, partial.surroundings
    header = versions() | {
        "settings": settings,
        "scored_protocol": outcomes.protocol.to_dict(),
        "image_ids": partial.image_ids,
        "classes": asdict(partial.classes),
        "warnings": partial.warnings,
    }
    arrays = _arrays_of(outcomes) | {"signature": partial.signature, "is_seen": partial.is_seen}
    if around is not None:
        arrays |= {_NEAR + name: column for name, column in around.overlaps._asdict().items()}
    if around is not None and around.outcomes is not outcomes:
        header["whole_classes"] = asdict(around.classes)
        arrays |= {_WHOLE + name: column for name, column in _arrays_of(around.outcomes).items()}
    stream = io.BytesIO()
    np.savez(stream, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)  # type: ignore[arg-type]
    return stream.getvalue()


def _arrays_of(outcomes: Outcomes) -> dict[str, Array]:
    return {name: getattr(outcomes, name) for name in _COLUMNS} | outcomes.links._asdict()


def load_state(content: bytes, source: str) -> tuple[PartialResult, dict[str, Any]]:
    with expecting(source, "the state that an Evaluator saved"):
        try:
            with np.load(io.BytesIO(content)) as archive:
                header = up_to_date(json.loads(archive["header"].tobytes()), "state", source)
                partial = _partial_in(archive, header)
        except (zipfile.BadZipFile, EOFError) as error:
            raise ValueError(error) from error
        if not _is_sound(partial):
            raise InputError(f"{source}: its arrays do not fit together, so the state is damaged")
        return partial, header["settings"]


def _partial_in(archive: Mapping[str, Array], header: dict[str, Any]) -> PartialResult:
    image_ids, protocol = header["image_ids"], Protocol.from_dict(header["scored_protocol"])

    def read(names: Sequence[str], prefix: str = "") -> dict[str, Any]:
        return {name: np.array(archive[prefix + name], _TYPES.get(name, np.int32), order="C") for name in names}

    def outcomes_of(classes: Classes, prefix: str = "") -> Outcomes:
        links = Links(**read(Links._fields, prefix))
        return Outcomes(protocol, len(image_ids), len(classes), links=links, **read(_COLUMNS, prefix))

    whole_classes = classes = Classes(**header["classes"])
    whole = outcomes = outcomes_of(classes)
    if "whole_classes" in header:
        whole_classes = Classes(**header["whole_classes"])
        whole = outcomes_of(whole_classes, _WHOLE)
    around = None
    if _NEAR + "overlap" in archive:
        around = surroundings_of(classes, whole, whole_classes, Overlaps(**read(Overlaps._fields, _NEAR)))
    by_image = read(("signature", "is_seen"))
    return PartialResult(
        image_ids, classes, outcomes, warnings=tuple(header["warnings"]), surroundings=around, **by_image
    )


def _is_sound(partial: PartialResult) -> bool:
    """Kernels check no bounds, so every position is checked here."""
    outcomes, around = partial.outcomes, partial.surroundings
    if not _are_sound(outcomes) or not partial.signature.shape == partial.is_seen.shape == (outcomes.image_count,):
        return False
    if around is None:
        return True
    whole = around.outcomes
    has_same_rows = np.array_equal(whole.image, outcomes.image) and np.array_equal(
        whole.object_image, outcomes.object_image
    )
    return (
        (whole is outcomes or (has_same_rows and _are_sound(whole) and whole.class_count >= outcomes.class_count))
        and _are_pairs(*around.overlaps, whole)
        and bool((whole.object_label[around.overlaps.object] >= 0).all())
    )


def _is_within(column: Array, low: int, high: int) -> bool:
    return column.ndim == 1 and bool(((low <= column) & (column < high)).all())


def _are_pairs(detections: Array, objects: Array, overlaps: Array, outcomes: Outcomes) -> bool:
    """Of scored detections and objects."""
    return (
        detections.shape == objects.shape == overlaps.shape
        and _is_within(detections, 0, len(outcomes.score))
        and _is_within(objects, 0, len(outcomes.object_label))
        and bool((outcomes.tier[detections] < OVER_CAP).all())
    )


def _are_sound(o: Outcomes) -> bool:
    links, found, drawn, words = o.links, len(o.score), len(o.object_label), len(lanes_of(o.protocol).passed)
    sized = [
        ((found,), (o.image, o.label, o.score, o.band, o.tier)),
        ((drawn,), (o.object_image, o.object_label, o.object_band)),
        ((len(links.overlap), words), (links.hit, links.absorbed)),
    ]
    bounded = [
        (o.image, 0, o.image_count), (o.object_image, 0, o.image_count), (o.label, -1, o.class_count),
        (o.object_label, -1, o.class_count), (o.sequence, 0, found), (o.repeats, 0, found),
    ]  # fmt: skip
    return (
        all(column.shape == shape for shape, columns in sized for column in columns)
        and all(_is_within(*bounds) for bounds in bounded)
        and _are_pairs(links.detection, links.object, links.overlap, o)
        and np.array_equal(np.sort(o.sequence), np.flatnonzero(o.tier < OVER_CAP))
        and bool((o.label[o.sequence] >= 0).all())
        and np.count_nonzero(np.diff(links.detection, prepend=-1)) == len(np.unique(links.detection))
    )
