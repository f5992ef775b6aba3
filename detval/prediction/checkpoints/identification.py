"""Works out which model a checkpoint's weights belong in."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from torchvision import models as torchvision_models
from torchvision.models import detection

from detval.errors import InputError
from detval.io.readings import Basis, Choices, Reading
from detval.prediction.checkpoints import architectures, model_settings, models
from detval.prediction.checkpoints.architectures import Architecture
from detval.prediction.checkpoints.models import Recipe
from detval.prediction.checkpoints.stored_settings import StoredSettings
from detval.prediction.checkpoints.weights import Weights
from detval.runtime.interface import advice
from detval.stored.runs import Setting

_ARCHITECTURE_KEYS = "model arch architecture model_name model_type name detector backbone _target_".split()
_SIZE_KEYS = ("image_size", "img_size", "imgsz", "input_size")
_FACTORY_ADVICE = "name a function that builds the model with {architecture=file.py:function}"
# torchvision runs the COCO_V1 weights of these with an epsilon of 0, as they were trained.
_WITHOUT_EPSILON = tuple(f"{family}_resnet50_fpn" for family in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet"))


class Identified(NamedTuple):
    recipe: Recipe
    model: Any  # To look at, and never to run.
    origin: Setting  # The architecture, and what told it.


class Identifier:
    """For all the checkpoints of one call, which mostly have the model of the one before."""

    def __init__(self, architecture: Architecture | None, given: Mapping[str, Any]) -> None:
        self._architecture, self._given = architecture, given
        self._known: dict[str, Identified] = {}

    def identify(self, weights: Weights, stored: StoredSettings, path: str) -> Identified:
        family = architectures.family_of(weights.tensors)
        names = list(model_settings.places_in(architectures.class_of(family))) if family else []
        if self._architecture is None or self._architecture.family:
            names += model_settings.ANCHOR_SETTINGS
        settings = stored.numbers(name for name in names if name not in self._given)
        hints = [text.lower().rpartition(".")[2] for text in stored.texts(*_ARCHITECTURE_KEYS)]
        shapes = {key: tensor.shape for key, tensor in weights.state.items()}
        if (key := repr((shapes, weights.prefix, settings, hints))) not in self._known:
            self._known = {key: self._search(weights, settings, hints, path)}
        _require_known_size(self._known[key], stored, path)
        return self._known[key]

    def _search(self, weights: Weights, settings: Mapping[str, Any], hints: list[str], path: str) -> Identified:
        misfits = []
        for group in self._candidates(weights, hints, path):
            fitting = []
            for architecture in group:
                architectures.require_known(self._given, architecture, model_settings.ANCHOR_SETTINGS)
                recipe = Recipe(architecture, self._given, settings)
                model = models.outline(recipe, weights, path)
                count, reason = models.misfit(model, weights)
                if count:
                    misfits.append((count, architecture.name, reason))
                else:
                    fitting.append((recipe, model))
            if fitting:
                return self._settled(fitting, hints, path)
        _, name, reason = min(misfits)
        if self._architecture:
            raise InputError(f"{path}: does not fit {name}: {reason}{advice('check {architecture}')}")
        raise InputError(f"{path}: fits no known model; the nearest, {name}, has {reason}{advice(_FACTORY_ADVICE)}")

    def _candidates(self, weights: Weights, hints: list[str], path: str) -> list[list[Architecture]]:
        """In groups, from the likeliest. Models with the same tensors share one, unless the checkpoint names one."""
        if self._architecture:
            return [[self._architecture]]
        if (family := architectures.family_of(weights.tensors)) is None:
            raise InputError(f"{path}: found no head of torchvision's detectors{advice(_FACTORY_ADVICE)}")
        members = [own for own in architectures.named_architectures().values() if own.family == family]
        published = torchvision_models.list_models(detection)
        return [
            [own for own in members if own.name in hints],
            [own for own in members if own.name in published],
            *([own] for own in members if own.name not in published),
        ]

    def _settled(self, fitting: list[tuple[Recipe, Any]], hints: list[str], path: str) -> Identified:
        readings = []
        for recipe, model in fitting:
            name = recipe.architecture.name
            is_stated = any(hint in name for hint in hints if "_" in hint)
            origin = Setting(name, "checkpoint" if is_stated else "tensors")
            found = Identified(recipe, model, Setting(name, "given") if self._architecture else origin)
            readings.append(Reading(name, found, {"architecture": name}, Basis.STATED if is_stated else Basis.FITS))
        return Choices(path).settle("architecture", readings, _behave_alike)


def _behave_alike(first: Identified, second: Identified) -> bool:
    return model_settings.settings_in_force(first.model) == model_settings.settings_in_force(second.model)


def _require_known_size(found: Identified, stored: StoredSettings, path: str) -> None:
    """A size under another name may have been the model's, or only that to which the loader scaled its images."""
    recipe = found.recipe
    if not recipe.architecture.family or {"min_size", "fixed_size"} & {*recipe.given, *recipe.stored}:
        return
    if (default := model_settings.settings_in_force(found.model).get("min_size")) is None:
        return
    sizes = {default: f"the default of {recipe.architecture.name}"}
    for own in stored.find(*_SIZE_KEYS):
        sizes.setdefault(model_settings.normalised("min_size", own.value) or default, str(own))
    readings = [
        Reading(str(size), size, {"model_options": f"min_size={size}"}, detail=origin) for size, origin in sizes.items()
    ]
    Choices(path).settle("min_size", readings)


def is_without_epsilon(architecture: Architecture, stored: StoredSettings, file_digest: str) -> bool:
    """Whether these are torchvision's COCO_V1 weights, or say that training started from those."""
    for name in _WITHOUT_EPSILON:
        url = torchvision_models.get_model_weights(name).COCO_V1.url  # Its name ends in the start of its digest.
        if file_digest.startswith(os.path.splitext(url)[0].rpartition("-")[2]):
            return True
    if architecture.name not in _WITHOUT_EPSILON:
        return False
    published = torchvision_models.get_model_weights(architecture.name).__name__
    named = any(text.rpartition(".")[2] in ("COCO_V1", "DEFAULT", published) for text in stored.texts("weights"))
    return named or any(own.value is True for own in stored.find("pretrained"))
