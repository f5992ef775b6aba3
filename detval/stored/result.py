"""Results as JSON."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from detval.engine.protocol import Protocol
from detval.errors import InputError, quote
from detval.io.documents import expecting, json_text, load_json, plain
from detval.io.files import open_file
from detval.runtime.output import PathLike, write_text
from detval.stored.versions import up_to_date, versions
from detval.version import __version__


def _with_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_nan(member) for key, member in value.items()}
    if isinstance(value, list):
        return tuple(map(_with_nan, value))
    return math.nan if value is None else value


@dataclass(frozen=True)
class StoredResult:
    """The numbers of a result, without the matches behind them."""

    protocol: Protocol
    fingerprint: str | None  # Of the ground truth, and of any choice of its images and classes.
    metrics: dict[str, float]
    per_class: dict[str, dict[str, float]]
    warnings: list[str]
    extras: dict[str, Any] = field(default_factory=dict)  # Such as "intervals", as JSON values.
    detval_version: str = __version__

    @property
    def sources(self) -> dict[str, dict[str, Any]]:
        return self.extras.get("sources", {})

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return _with_nan(self.extras.get("intervals", {}))

    def to_dict(self) -> dict[str, Any]:
        document = versions() | {
            "detval_version": self.detval_version,
            "protocol": self.protocol.name,
            "iou_type": self.protocol.iou_type,
            "metrics": self.metrics,
            "per_class": self.per_class,
            "warnings": self.warnings,
            "settings": self.protocol.to_dict(),
            "fingerprint": self.fingerprint,
        }
        return plain(document | self.extras)

    def save(self, path: PathLike, inputs: Iterable[str] = ()) -> None:
        """`inputs` are files that it may not replace."""
        write_text(path, json_text(self.to_dict()), inputs)

    @staticmethod
    def from_dict(document: Any, source: str = "result") -> "StoredResult":
        document = up_to_date(document, "result", source)
        with expecting(source, "a result that detval wrote"):
            rest = {
                key: value for key, value in document.items() if key not in ("format_version", "protocol", "iou_type")
            }
            return StoredResult(
                Protocol.from_dict(rest.pop("settings")),
                rest.pop("fingerprint"),
                _with_nan(rest.pop("metrics")),
                _with_nan(rest.pop("per_class")),
                list(rest.pop("warnings")),
                detval_version=rest.pop("detval_version"),
                extras=rest,
            )


def load_result(path: PathLike) -> StoredResult:
    """Open what `Result.save` or `detval eval --json` wrote."""
    file = open_file(path)
    return StoredResult.from_dict(load_json(file), file.name)


def require_comparable(results: Mapping[str, Any]) -> None:
    """Refuse to rank results, stored or not, that differ in their settings or their ground truth."""
    (first_name, first), *others = results.items()
    for name, other in others:
        settings, other_settings = first.protocol.to_dict(), other.protocol.to_dict()
        differing = [key for key in settings if settings[key] != other_settings[key]]
        if differing or first.fingerprint != other.fingerprint or first.fingerprint is None:
            what = f"settings ({', '.join(differing)})" if differing else "ground truth"
            raise InputError(f"{quote(first_name)} and {quote(name)} differ in their {what}, so they cannot be ranked")
