"""From a checkpoint's file to the detectors that it holds."""

import contextlib
import hashlib
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import torch

from detval.errors import InputError, listing, plural, quote
from detval.options import PredictionOptions
from detval.prediction.checkpoints import files, identification, model_settings, models
from detval.prediction.checkpoints.architectures import find_architecture, require_known
from detval.prediction.checkpoints.identification import Identified, Identifier
from detval.prediction.checkpoints.stored_settings import StoredSettings
from detval.prediction.checkpoints.weights import Weights, find_weights, head_sizes, unread_weights
from detval.prediction.detector import Detect, Detector, Detectors, Head, digest_of, failing_as
from detval.prediction.devices import as_arrays, limited_threads, usable_device
from detval.prediction.keywords import as_keywords
from detval.runtime.arrays import Array, Bytes
from detval.runtime.interface import option_name
from detval.stored.runs import Setting

_REQUIRED, _OPTIONAL = ("boxes", "scores", "labels"), ("masks", "keypoints")


@dataclass(frozen=True)
class _Checkpoint:
    """What the detectors of one file share."""

    path: str
    digest: str
    stamp: tuple[int, int]
    stored: StoredSettings


class CheckpointReader:
    """Its options are checked when it is made."""

    def __init__(self, options: PredictionOptions) -> None:
        self._norm_eps, self._threads = _checked_eps(options.get("norm_eps")), options.get("threads")
        self._device = usable_device(options.get("device"))
        given, named = as_keywords(options.get("model_options")), options.get("architecture")
        architecture = None if named is None else find_architecture(named)
        if architecture:
            require_known(given, architecture, model_settings.ANCHOR_SETTINGS)
        self._identifier = Identifier(architecture, given)

    def read(self, path: str, file_digest: str) -> Detectors:
        detectors: Detectors = {}
        stamp = _stamp(path)
        with files.opened(path) as content:
            found = find_weights(content, path)
            checkpoint = _Checkpoint(path, file_digest, stamp, StoredSettings(content, path))
            unread = unread_weights(content, found.values())
            warnings = [f"found more weights under {listing(unread)}, in a form that cannot be run."] if unread else []
            for part, weights in found.items():
                try:
                    with failing_as(f"{path}: not a readable checkpoint"):
                        detectors[part] = self._detector(checkpoint, part, weights, warnings)
                except InputError as error:
                    detectors[part] = error
        return detectors

    def _detector(self, checkpoint: _Checkpoint, part: str, weights: Weights, warnings: list[str]) -> Detector:
        found = self._identifier.identify(weights, checkpoint.stored, checkpoint.path)
        sizes = head_sizes(weights.shapes)
        settings = {name: Setting(size, "tensors") for name, size in sizes.items()} | _settings(found)
        norm_eps = None
        if frozen := models.frozen_norms(found.model):
            norm_eps = self._stated_eps(found, checkpoint)
            settings["frozen_norms"] = Setting(len(frozen), "tensors")
            settings["norm_eps"] = norm_eps or Setting(frozen[0].eps, "assumed")

        tensors, left_over = weights.for_model(found.model.state_dict())
        if left_over:
            count = plural(len(left_over), "tensor")
            warnings = [*warnings, f"left out {count} beside the detector: {listing(left_over, 3)}."]
        values = sorted((name, setting.value) for name, setting in settings.items())
        code = models.digest_of_code(found.model, found.recipe.architecture)
        has_background = model_settings.has_background(model_settings.detector_in(found.model))
        return Detector(
            digest=digest_of(_digest_of_tensors(tensors), code, values),
            head=Head(sizes.get("num_classes"), has_background, checkpoint.stored.class_names()),
            settings={"architecture": found.origin} | settings,
            device=self._device,
            loaded=partial(self._loaded, checkpoint.path, checkpoint.stamp, part, found.recipe, norm_eps),
            epoch=checkpoint.stored.epoch(),
            warnings=warnings,
        )

    def _stated_eps(self, found: Identified, checkpoint: _Checkpoint) -> Setting | None:
        if self._norm_eps is not None:
            return Setting(self._norm_eps, "given")
        if identification.is_without_epsilon(found.recipe.architecture, checkpoint.stored, checkpoint.digest):
            return Setting(0.0, "checkpoint")
        return None

    @contextlib.contextmanager
    def _loaded(
        self, path: str, stamp: tuple[int, int], part: str, recipe: models.Recipe, norm_eps: Setting | None
    ) -> Iterator[Detect]:
        with limited_threads(self._threads):
            with failing_as(f"{path}: cannot be loaded"):
                model = _with_weights(recipe, path, part, norm_eps).to(self._device)
                if _stamp(path) != stamp:
                    raise InputError(f"{path}: it changed while it waited for its turn; run again to score it")
            yield partial(_detect, model, self._device)


def _checked_eps(given: float | None) -> float | None:
    if given is not None and not (isinstance(given, Real) and 0 <= given < math.inf):
        raise InputError(f"{option_name('norm_eps')}: found {quote(given)}, expected a small number, 0 or more")
    return None if given is None else float(given)


def _settings(found: Identified) -> dict[str, Setting]:
    """Those in force in the model, each with what stated it."""
    recipe, detector = found.recipe, model_settings.detector_in(found.model)
    settings = {}
    for name, value in ({} if detector is None else model_settings.settings_in_force(detector)).items():
        if name in recipe.given:
            settings[name] = Setting(value, "given")
        elif name in recipe.stored:
            settings[name] = Setting(value, "checkpoint")
        elif not recipe.architecture.family and not model_settings.is_default(detector, name, value):
            settings[name] = Setting(value, "factory")
        elif value is not None:
            settings[name] = Setting(value, "assumed")
    for name, value in recipe.given.items():
        is_plain = value is None or type(value) in (bool, int, float, str)
        settings.setdefault(name, Setting(value if is_plain else repr(value), "given"))
    return settings


def _with_weights(recipe: models.Recipe, path: str, part: str, norm_eps: Setting | None) -> Any:
    with files.opened(path) as content:
        weights = find_weights(content, path)[part]
        model = models.build(recipe, weights, path)
        tensors, _ = weights.for_model(model.state_dict())
        model.load_state_dict({key: tensor.load() for key, tensor in tensors.items()})
    if norm_eps is not None:
        for norm in models.frozen_norms(model):
            norm.eps = norm_eps.value
    return model


def _digest_of_tensors(tensors: Mapping[str, Any]) -> str:
    """torch.save writes a file's name into it, so copies of a checkpoint differ in their bytes."""
    digest = hashlib.sha256()
    for key in sorted(tensors):
        if not key.endswith("num_batches_tracked"):  # It plays no part in testing, and an average does not keep it.
            tensor = tensors[key].load()
            digest.update(f"{key} {tensor.dtype} {list(tensor.shape)}".encode())
            digest.update(tensor.contiguous().view(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


def _stamp(path: str) -> tuple[int, int]:
    with files.reading(path):
        status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _detect(model: Any, device: str, pixels: Bytes) -> dict[str, Array]:
    """Images are not batched: torchvision pads a batch to one size, which changes the detections."""
    with torch.inference_mode():
        image = torch.from_numpy(pixels).to(device).permute(2, 0, 1).contiguous().float() / 255
        batch = model([image])
        found = batch[0] if isinstance(batch, list | tuple) and len(batch) == 1 else None
        if not isinstance(found, Mapping) or not all(field in found for field in _REQUIRED):
            raise TypeError("expected it to return a list with one dict of boxes, scores and labels for each image")
        tensors = {field: found[field] for field in (*_REQUIRED, *_OPTIONAL) if field in found}
        if (masks := tensors.get("masks")) is not None:
            tensors["masks"] = (masks[:, 0] if masks.ndim == 4 else masks) > 0.5  # As torchvision's evaluation does.
        return as_arrays(tensors)
