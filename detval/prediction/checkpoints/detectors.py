"""From a checkpoint's file to the detectors that it holds."""

import contextlib
import hashlib
import math
import os
from collections.abc import Iterator, Mapping
from functools import partial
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


class CheckpointReader:
    """Its options are checked when it is made."""

    def __init__(self, options: PredictionOptions) -> None:
        self._norm_eps, self._threads = options.get("norm_eps"), options.get("threads")
        if self._norm_eps is not None and not (
            isinstance(self._norm_eps, int | float) and 0 <= self._norm_eps < math.inf
        ):
            found = quote(self._norm_eps)
            raise InputError(f"{option_name('norm_eps')}: found {found}, expected a small number, 0 or more")
        self._device = usable_device(options.get("device"))
        given, named = as_keywords(options.get("model_options")), options.get("architecture")
        architecture = None if named is None else find_architecture(named)
        if architecture:
            require_known(given, architecture, model_settings.ANCHOR_SETTINGS)
        self._identifier = Identifier(architecture, given)

    def read(self, path: str, file_digest: str) -> Detectors:
        detectors: Detectors = {}
        with files.opened(path) as content:
            found, stored = find_weights(content, path), StoredSettings(content, path)
            unread = unread_weights(content, found.values())
            for part, weights in found.items():
                try:
                    with failing_as(f"{path}: not a readable checkpoint"):
                        detectors[part] = self._detector(path, file_digest, part, weights, stored, unread)
                except InputError as error:
                    detectors[part] = error
        return detectors

    def _detector(
        self, path: str, file_digest: str, part: str, weights: Weights, stored: StoredSettings, unread: list[str]
    ) -> Detector:
        found = self._identifier.identify(weights, stored, path)
        sizes = head_sizes({key: tensor.shape for key, tensor in weights.tensors.items()})
        settings = {"architecture": found.origin} | {name: Setting(size, "tensors") for name, size in sizes.items()}
        settings |= _settings(found)
        norm_eps = None
        if frozen := models.frozen_norms(found.model):
            norm_eps = self._norm_eps
            origin = Setting(frozen[0].eps, "assumed") if norm_eps is None else Setting(norm_eps, "given")
            if norm_eps is None and identification.is_without_epsilon(found.recipe.architecture, stored, file_digest):
                norm_eps, origin = 0.0, Setting(0.0, "checkpoint")
            settings |= {"frozen_norms": Setting(len(frozen), "tensors"), "norm_eps": origin}

        tensors, left_over = weights.for_model(found.model.state_dict())
        warnings = [f"{listing(unread)} holds weights in a form that cannot be run."] if unread and not part else []
        if left_over:
            warnings.append(
                f"left out {plural(len(left_over), 'tensor')} beside the detector: {listing(left_over, 3)}."
            )
        values = {name: setting.value for name, setting in settings.items() if name != "architecture"}
        code = models.digest_of_code(found.model, found.recipe.architecture)
        digest = digest_of(_digest_of_tensors(tensors), code, sorted(values.items()))
        head = Head(
            sizes.get("num_classes"),
            model_settings.has_background(model_settings.detector_in(found.model)),
            stored.class_names(),
        )
        loaded = partial(self._loaded, path, _stamp(path), part, found.recipe, norm_eps)
        return Detector(digest, head, settings, self._device, loaded, stored.epoch(), warnings)

    @contextlib.contextmanager
    def _loaded(
        self, path: str, stamp: tuple[int, int], part: str, recipe: models.Recipe, norm_eps: float | None
    ) -> Iterator[Detect]:
        with limited_threads(self._threads):
            with files.opened(path) as content, failing_as(f"{path}: cannot be loaded"):
                if _stamp(path) != stamp:
                    raise InputError(f"{path}: it changed while it waited for its turn; run again to score it")
                model = _with_weights(recipe, find_weights(content, path)[part], path, norm_eps).to(self._device)
            del content
            yield partial(_detect, model, self._device)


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


def _with_weights(recipe: models.Recipe, weights: Weights, path: str, norm_eps: float | None) -> Any:
    model = models.build(recipe, weights, path)
    tensors, _ = weights.for_model(model.state_dict())
    model.load_state_dict({key: tensor.load() for key, tensor in tensors.items()})
    if norm_eps is not None:
        for norm in models.frozen_norms(model):
            norm.eps = norm_eps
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
