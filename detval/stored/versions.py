"""Versions."""

from collections.abc import Mapping
from typing import Any

from detval.errors import InputError, quote
from detval.version import __version__

FORMAT_VERSION = 1


def versions() -> dict[str, Any]:
    """The keys with which every stored document starts."""
    return {"format_version": FORMAT_VERSION, "detval_version": __version__}


def require_known_version(document: Any, source: str) -> None:
    version = document.get("format_version") if isinstance(document, Mapping) else None
    if version != FORMAT_VERSION:
        expected = f"{FORMAT_VERSION}; a higher one needs a newer detval"
        raise InputError(f"{source}: format_version: found {quote(version)}, expected {expected}")
