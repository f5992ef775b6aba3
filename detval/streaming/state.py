"""An evaluator's state as a versioned NumPy archive, which holds arrays and JSON and no pickle."""

import io
import json
import zipfile
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from detval.data.catalog import Classes
from detval.engine.lanes import lanes_of
from detval.engine.outcomes import OVER_CAP, Links, Outcomes
from detval.engine.protocol import Protocol
from detval.errors import InputError
from detval.io.documents import expecting
from detval.runtime.arrays import Array
from detval.stored.versions import up_to_date, versions
from detval.streaming.partial import PartialResult

_COLUMNS = [
    field.name for field in fields(Outcomes) if field.name not in ("protocol", "image_count", "class_count", "links")
]
_TYPES = {
    "score": np.float64, "overlap": np.float64, "band": np.uint8, "tier": np.uint8, "object_band": np.uint8,
    "hit": np.int64, "absorbed": np.int64, "signature": np.int64, "is_seen": np.bool_,
}  # fmt: skip


def dump_state(partial: PartialResult, settings: dict[str, Any]) -> bytes:
    outcomes = partial.outcomes
    header = versions() | {
        "settings": settings,
        "scored_protocol": outcomes.protocol.to_dict(),
        "image_ids": partial.image_ids,
        "classes": asdict(partial.classes),
        "warnings": partial.warnings,
    }
    arrays = {name: getattr(outcomes, name) for name in _COLUMNS} | outcomes.links._asdict()
    arrays |= {"signature": partial.signature, "is_seen": partial.is_seen}
    stream = io.BytesIO()
    np.savez(stream, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return stream.getvalue()


def load_state(content: bytes, source: str) -> tuple[PartialResult, dict[str, Any]]:
    with expecting(source, "the state that an Evaluator saved"):
        try:
            with np.load(io.BytesIO(content)) as archive:
                header = up_to_date(json.loads(archive["header"].tobytes()), "state", source)
                names = (*_COLUMNS, *Links._fields, "signature", "is_seen")
                arrays: dict[str, Array] = {
                    name: np.array(archive[name], _TYPES.get(name, np.int32), order="C") for name in names
                }
        except (zipfile.BadZipFile, EOFError) as error:
            raise ValueError(error) from error
        image_ids, classes = header["image_ids"], Classes(**header["classes"])
        outcomes = Outcomes(
            Protocol.from_dict(header["scored_protocol"]), len(image_ids), len(classes),
            links=Links._make(arrays[name] for name in Links._fields), **{name: arrays[name] for name in _COLUMNS},
        )  # fmt: skip
        partial = PartialResult(
            image_ids, classes, outcomes, arrays["signature"], arrays["is_seen"], warnings=tuple(header["warnings"])
        )
        if not _is_sound(partial):
            raise InputError(f"{source}: its arrays do not fit together, so the state is damaged")
        return partial, header["settings"]


def _is_sound(partial: PartialResult) -> bool:
    """Kernels check no bounds, so every position is checked here."""
    o, links = partial.outcomes, partial.outcomes.links
    found, drawn, words = len(o.score), len(o.object_label), len(lanes_of(o.protocol).passed)
    sized = [
        ((found,), (o.image, o.label, o.score, o.band, o.tier)),
        ((drawn,), (o.object_image, o.object_label, o.object_band)),
        ((len(links.overlap),), (links.detection, links.object)),
        ((len(links.overlap), words), (links.hit, links.absorbed)),
        ((o.image_count,), (partial.signature, partial.is_seen)),
    ]
    bounded: list[tuple[Array, int, int]] = [
        (o.image, 0, o.image_count), (o.object_image, 0, o.image_count), (o.label, -1, o.class_count),
        (o.object_label, -1, o.class_count), (o.sequence, 0, found), (o.repeats, 0, found),
        (links.detection, 0, found), (links.object, 0, drawn),
    ]  # fmt: skip
    return (
        all(column.shape == shape for shape, columns in sized for column in columns)
        and all(((low <= column) & (column < high)).all() for column, low, high in bounded)
        and np.array_equal(np.sort(o.sequence), np.flatnonzero(o.tier < OVER_CAP))
        and bool((o.label[o.sequence] >= 0).all() and (o.tier[links.detection] < OVER_CAP).all())
        and np.count_nonzero(np.diff(links.detection, prepend=-1)) == len(np.unique(links.detection))
    )
