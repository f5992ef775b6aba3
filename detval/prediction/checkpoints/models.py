"""Builds the model that weights belong in, and checks that they fit it."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torchvision.ops import FrozenBatchNorm2d

from detval.errors import InputError, listing, plural, quote
from detval.io.readings import Choices, Reading
from detval.prediction.checkpoints import model_settings
from detval.prediction.checkpoints.architectures import Architecture
from detval.prediction.checkpoints.model_settings import ANCHOR_SETTINGS
from detval.prediction.checkpoints.stored_settings import as_numbers
from detval.prediction.checkpoints.weights import Weights, head_sizes
from detval.prediction.detector import digest_of, digest_of_files, failing_as
from detval.runtime.interface import option_name
from detval.stored.runs import Value


@dataclass(frozen=True)
class Recipe:
    """All that a model is built from, besides its weights."""

    architecture: Architecture
    given: Mapping[str, Any]  # The user's keywords.
    stored: Mapping[str, Value]  # The checkpoint's, where the user gives none.


def build(recipe: Recipe, weights: Weights, path: str) -> Any:
    """The model, with its layers frozen as they were in training. It does not hold the weights yet."""
    shapes, name = weights.shapes, recipe.architecture.name
    with failing_as(f"{path}: {name} cannot be built"), torch.random.fork_rng(devices=()):
        model = _constructed(recipe, head_sizes(shapes))
        if not isinstance(model, torch.nn.Module):
            raise InputError(
                f"{option_name('architecture')}: {name} returned {quote(model)}, expected a torch.nn.Module"
            )
        if (detector := model_settings.detector_in(model)) is not None:
            if recipe.architecture.family:
                count = shapes.get("rpn.head.cls_logits.weight", [None])[0]
                model_settings.change_anchors(detector, {**recipe.stored, **recipe.given}, count)
            else:
                _complete_settings(detector, recipe, path)
    _freeze_norms(model, weights.for_model(model.state_dict())[0])
    return model.eval()


def outline(recipe: Recipe, weights: Weights, path: str) -> Any:
    """`build`, without memory for tensors where that is safe: a user's factory may compute with them."""
    with torch.device("meta") if recipe.architecture.family else contextlib.nullcontext():
        return build(recipe, weights, path)


def misfit(model: Any, weights: Weights) -> tuple[int, str]:
    """How many tensors do not fit the model, and which."""
    stored, _ = weights.for_model(own := model.state_dict())
    if any(torch.is_tensor(tensor) and tensor.is_meta for tensor in own.values()):
        tensors = {key: torch.empty(tensor.shape, device="meta") for key, tensor in stored.items()}
    else:
        tensors = {key: tensor.load() for key, tensor in stored.items()}
    try:  # Only torchvision knows the names that its layers had in older releases.
        missing, unexpected = model.load_state_dict(tensors, strict=False)
    except RuntimeError as error:  # It has a line for each shape that differs.
        lines = [line.strip() for line in str(error).splitlines()[1:]] or [str(error)]
        differing = len(lines) + len(own.keys() ^ stored.keys())
        return differing, f"{plural(len(lines), 'tensor')} of another shape: {lines[0].rstrip('.')}"
    faults = [
        f"{plural(len(keys), f'{kind} key')} ({listing(keys, 3)})"
        for kind, keys in (("missing", missing), ("unexpected", unexpected))
        if keys
    ]
    return len(missing) + len(unexpected), " and ".join(faults)


def frozen_norms(model: Any) -> list[Any]:
    return [module for module in model.modules() if isinstance(module, FrozenBatchNorm2d)]


def digest_of_code(model: Any, architecture: Architecture) -> str:
    """Of the layers and their settings, and of the user's files that define any of them."""
    layers = [
        (name, type(module).__name__, {key: _as_setting(value) for key, value in vars(module).items() if key[0] != "_"})
        for name, module in model.named_modules()
    ]
    functions = [architecture.build, *(type(module).forward for module in model.modules())]
    own = (function for function in functions if not str(getattr(function, "__module__", "")).startswith("torch"))
    files = {function.__code__.co_filename for function in own if hasattr(function, "__code__")}
    return digest_of(layers, [] if architecture.family else digest_of_files(sorted(filter(os.path.isfile, files))))


def _as_setting(value: Any) -> Value:
    return value if isinstance(value, str | bool) else as_numbers(value)


def _constructed(recipe: Recipe, sizes: dict[str, int]) -> Any:
    architecture = recipe.architecture
    keywords = {name: size for name, size in sizes.items() if architecture.takes(name)}
    if architecture.family:
        settings = {**recipe.stored, **recipe.given}
        return architecture.build(**keywords | {k: v for k, v in settings.items() if k not in ANCHOR_SETTINGS})
    # What a factory does not take is set on its model afterwards.
    for name, value in recipe.given.items():
        if architecture.takes(name) or name not in model_settings.ALL_SETTINGS:
            keywords[name] = value
    stored = {name: value for name, value in recipe.stored.items() if architecture.takes(name)}
    if stored:
        with contextlib.suppress(TypeError):  # It passes its keywords on to a class to which it gives the same.
            return architecture.build(**stored | keywords)
    return architecture.build(**keywords)


def _complete_settings(detector: Any, recipe: Recipe, path: str) -> None:
    """Put in force what a factory did not take. A value of its own that contradicts the checkpoint is refused."""
    in_force = model_settings.settings_in_force(detector)
    for name in model_settings.places_in(type(detector)):
        own = in_force[name]
        if name in recipe.given and not recipe.architecture.takes(name):
            model_settings.change_setting(detector, name, model_settings.normalised(name, recipe.given[name]))
        elif name in recipe.stored:
            values = {"the checkpoint": model_settings.normalised(name, recipe.stored[name])}
            if not model_settings.is_default(detector, name, own):
                values[recipe.architecture.name] = own
            readings = [
                Reading(str(value), value, {"model_options": f"{name}={value}"}, detail=origin)
                for origin, value in values.items()
            ]
            model_settings.change_setting(detector, name, Choices(path).settle(name, readings))


def _freeze_norms(model: Any, keys: Mapping[str, Any]) -> None:
    """Use FrozenBatchNorm2d wherever the checkpoint did, which shows in its not counting batches.

    torchvision builds it only along with pretrained weights, and BatchNorm2d rounds differently.
    """
    for name, module in list(model.named_modules(remove_duplicate=False)):
        is_frozen = f"{name}.num_batches_tracked" not in keys
        if type(module) is torch.nn.BatchNorm2d and module.affine and module.track_running_stats and is_frozen:
            parent, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(parent), attribute, FrozenBatchNorm2d(module.num_features, module.eps))
