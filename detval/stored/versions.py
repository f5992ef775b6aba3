"""The version of stored results, evaluator states, challenges and records of runs, and the steps between versions.

A stored file is never rewritten: a challenge's fingerprint covers its bytes. It is brought up to date as it is opened.
A new field of `Protocol` whose default keeps old meanings needs no step, and nor does a new option.
"""

import copy
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, Literal

from detval.errors import InputError, quote
from detval.io.documents import expecting
from detval.version import __version__

FORMAT_VERSION = 2

Kind = Literal["result", "state", "kit", "manifest", "run"]

# The keys under which each kind of document holds a protocol's fields.
_PROTOCOLS: dict[Kind, list[tuple[str, ...]]] = {
    "result": [("settings",)],
    "state": [("settings", "protocol"), ("scored_protocol",)],
    "kit": [("settings",)],
    "manifest": [],
    "run": [],
}
_ULTRALYTICS_RULES = {  # As of version 2.
    "dropped_flags": 17,
    "box_area_share": 0.53,
    "probiou": True,
    "input_size": 640,
    "even_sigmas": True,
    "skips_corrupt_images": True,
    "follows_oriented_boxes": True,
    "ignores_empty_poses": False,
}


def versions() -> dict[str, Any]:
    """The keys with which every stored document starts."""
    return {"format_version": FORMAT_VERSION, "detval_version": __version__}


def _to_version_2(document: dict[str, Any], kind: Kind) -> None:
    """Version 1 let a protocol's name decide what is now a field."""
    for keys in _PROTOCOLS[kind]:
        protocol = functools.reduce(operator.getitem, keys, document)
        protocol["drops_unknown_images"] = protocol["name"] == "openimages"
        if kind != "kit" and _scored_as_ultralytics_does(protocol, document):
            protocol.update(_ULTRALYTICS_RULES)


def _scored_as_ultralytics_does(protocol: Mapping[str, Any], document: Mapping[str, Any]) -> bool:
    """Whether the rules that this protocol has gained leave these numbers alone, so that they can join new ones.

    Any other document keeps the defaults of those fields, which are its old rules.
    """
    counted_repeats = any("Ultralytics removes repeated" in warning for warning in document.get("warnings", ()))
    is_standard = (protocol["name"], protocol["dropped_flags"]) == ("ultralytics", 1)
    return is_standard and protocol["iou_type"] == "bbox" and not counted_repeats


_STEPS: dict[int, Callable[[dict[str, Any], Kind], None]] = {1: _to_version_2}


def up_to_date(document: Any, kind: Kind, source: str) -> dict[str, Any]:
    """A stored document as the current version would have written it. The one given is left as it is."""
    version = document.get("format_version") if isinstance(document, Mapping) else None
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        expected = f"1 to {FORMAT_VERSION}; a higher one needs a newer detval"
        raise InputError(f"{source}: format_version: found {quote(version)}, expected {expected}")
    current = dict(document) if version == FORMAT_VERSION else copy.deepcopy(dict(document))
    with expecting(source, f"what detval wrote as version {version}"):
        for step in range(version, FORMAT_VERSION):
            _STEPS[step](current, kind)
    return current | {"format_version": FORMAT_VERSION}
