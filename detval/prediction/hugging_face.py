"""Detectors of Hugging Face's transformers, from a folder or by name. None of a model's own code is run."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from detval.errors import InputError, listing, plural
from detval.io.documents import load_json
from detval.io.files import File
from detval.options import PredictionOptions
from detval.prediction.detector import Detect, Detector, Detectors, Head, digest_of, failing_as
from detval.prediction.devices import as_arrays, limited_threads, usable_device
from detval.runtime.arrays import Array, Bytes
from detval.stored.runs import Setting

_PLACEHOLDER_NAME = re.compile(r"LABEL_\d+")  # What a model has if it was given no names.
_NO_THRESHOLD = 0.0  # AP needs every detection. The library's default would keep only the confident ones.


class HuggingFaceReader:
    def __init__(self, options: PredictionOptions) -> None:
        self._device, self._threads = usable_device(options.get("device")), options.get("threads")

    def read(self, source: str, source_digest: str) -> Detectors:
        config, processor = read_configuration(source)
        if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
            raise InputError(f"{source}: found a model of the type {config.model_type}, expected an object detector")
        revision = None if os.path.isdir(source) else _revision(source)
        settings = settings_of(config, processor)
        if revision:
            settings["revision"] = Setting(revision, "checkpoint")
        digest = digest_of(revision or source_digest, type(processor).__name__)
        loaded = partial(self._loaded, source, revision, processor)
        return {"": Detector(digest, head_of(config), settings, self._device, loaded, _epoch(source))}

    @contextlib.contextmanager
    def _loaded(self, source: str, revision: str | None, processor: Any) -> Iterator[Detect]:
        with limited_threads(self._threads):
            with failing_as(f"{source}: cannot be loaded"), _quiet():
                model, report = transformers.AutoModelForObjectDetection.from_pretrained(
                    source, revision=revision or "main", trust_remote_code=False, output_loading_info=True
                )
                model.to(self._device).eval()
            if missing := sorted(report["missing_keys"]):  # The library would go on with random numbers.
                raise InputError(f"{source}: its weights lack {plural(len(missing), 'tensor')}: {listing(missing, 3)}")
            yield partial(detect, processor, lambda inputs: model(**inputs.to(self._device, dtype=model.dtype)))


def read_configuration(source: str) -> tuple[Any, Any]:
    """A model's configuration, and its image processor."""
    found = (
        "cannot be loaded" if os.path.isdir(source) else "found no such path, and no such model on the Hugging Face Hub"
    )
    with failing_as(f"{source}: {found}"), _quiet():
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    with failing_as(f"{source}: its image processor cannot be loaded"), _quiet():
        return config, transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)


def head_of(config: Any) -> Head:
    names = {int(label): name for label, name in config.id2label.items()}
    is_named = not all(map(_PLACEHOLDER_NAME.fullmatch, names.values()))
    return Head(config.num_labels, False, [names] if is_named else [])


def settings_of(config: Any, processor: Any) -> dict[str, Setting]:
    sizes = {name: size for name, size in dict(processor.size).items() if size is not None}
    stated = {"architecture": config.model_type, "num_classes": config.num_labels, **sizes}
    settings = {name: Setting(value, "checkpoint") for name, value in stated.items()}
    return settings | {"score_thresh": Setting(_NO_THRESHOLD, "assumed")}


def detect(processor: Any, forward: Callable[[Any], Any], pixels: Bytes) -> dict[str, Array]:
    """`forward` takes what the processor makes of an image, and gives the model's raw outputs."""
    with torch.inference_mode():
        inputs = processor(images=pixels, return_tensors="pt", input_data_format="channels_last")
        (found,) = processor.post_process_object_detection(
            forward(inputs), threshold=_NO_THRESHOLD, target_sizes=[pixels.shape[:2]]
        )
        return as_arrays({field: found[field] for field in ("boxes", "scores", "labels")})


def _revision(name: str) -> str:
    """The cache keeps a model's files in a folder that is named after their commit."""
    with failing_as(f"{name}: cannot be loaded"):
        return Path(transformers.utils.cached_file(name, "config.json")).parent.name


def _epoch(folder: str) -> float | None:
    """The library's Trainer keeps it beside the weights."""
    path = os.path.join(folder, "trainer_state.json")
    state = load_json(File(path)) if os.path.isfile(path) else None
    epoch = state.get("epoch") if isinstance(state, dict) else None
    return epoch if isinstance(epoch, int | float) else None


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Its notes on loading would break up the progress bar. The setting is global, so the caller's is put back."""
    logging = transformers.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
