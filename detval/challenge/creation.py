"""`create`: fixes the rules and the split, and writes the challenge's folder."""

import secrets
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from detval.analysis.image_groups import group_codes
from detval.api import Task, reading_under
from detval.challenge.columns import to_columns
from detval.challenge.folder import Challenge, secret_files, write_files
from detval.challenge.handout import handout
from detval.challenge.kit import KIT_FILE, READING_OPTIONS, Kit, Limits, kit_document
from detval.challenge.splitting import check_split, draw_split, extend_split
from detval.data.dataset import CheckedCells, GroundTruth
from detval.data.join.detections import sizes_advice
from detval.engine.protocol import Protocol
from detval.engine.summary import headline_of, metric_named
from detval.errors import InputError, quote
from detval.formats.loading import require_applied
from detval.io.documents import json_text
from detval.io.files import File
from detval.options import LIMITS, Annotations, CreateOptions, ThreadOptions, Unpack, only
from detval.runtime.arrays import Array
from detval.runtime.declared import takes
from detval.runtime.interface import advice, option_name
from detval.runtime.output import PathLike, plan_output, replacing
from detval.runtime.sorting import places_in

# They name the files or classes of one set of detections.
_NOT_FOR_CHALLENGES = ("classes", "detection_format", "detection_columns", "detection_names")
_DEFAULTS = {"name": "Challenge", "private": 0.5}
_GUESSABLE_SEED = 2**64
_NOTES = 100


@takes(CreateOptions)
def create(
    ground_truth: Annotations,
    folder: PathLike,
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    **options: Unpack[CreateOptions],
) -> Challenge:
    """Write a challenge into a new or empty folder. Only `folder`/kit is meant for participants.

    The options hold for every submission. With `split_from`, those that are not given are the earlier challenge's.
    """
    old = Challenge.open(path) if (path := options.get("split_from")) else None
    settings = _settings(options, old)
    limits = Limits(**{name: settings.get(f"limit_{name}", default) for name, default in LIMITS.items()})
    plan_output(folder, "new folder")

    task = Task.prepare(ground_truth, protocol or (old.kit.protocol if old else None), iou_type, settings)
    metric = metric_named(task.protocol, settings.get("metric") or headline_of(task.protocol))
    truth, group = _scored_part(task, settings)
    warnings = [*truth.warnings, *_check_image_list(truth, settings), *_warnings_of_split(settings, old)]
    if task.protocol.clips_boxes and np.isnan(truth.images.sizes).any():
        consequence = "some sizes are unknown, so scores will differ from the official ones"
        warnings.append(f"{task.protocol.name} clips boxes to their images, and {consequence}{sizes_advice()}.")
    if "limit_files" not in settings:  # A submission may have a file for each image or class, and some notes.
        limits = replace(limits, files=max(limits.files, len(truth.images) + len(truth.classes) + _NOTES))
    seed, share = int(settings.get("seed", secrets.randbits(128))), float(settings["private"])
    split = draw_split(truth, group, share, seed) if old is None else extend_split(old, truth, group, share, seed)

    kit = Kit(str(settings["name"]), task.protocol, metric.name, limits, task.reading, split.truth, split.is_withdrawn)
    document = kit_document(kit)
    drawing = {"private": share, "seed": seed, "by_group": split.group is not None}
    secret = secret_files(to_columns(split.truth, task.protocol) | split.columns(), document, drawing, truth.warnings)
    kit_text = json_text(document).encode(errors="backslashreplace")
    # It is opened as it will be stored, so that nothing is written unless that works.
    files = {name: File(name, partial(bytes, own)) for name, own in (secret | {KIT_FILE: kit_text}).items()}
    challenge = Challenge.of_files(Path(folder), files)
    warnings += [*split.warnings, *check_split(challenge)]
    with replacing(folder, "new folder") as draft:
        write_files((draft / KIT_FILE).parent, handout(challenge.kit, kit_text))
        write_files(draft, secret, are_secret=True)
    return replace(challenge, truth=replace(challenge.truth, choices=truth.choices), warnings=tuple(warnings))


def _settings(options: Mapping[str, Any], old: Challenge | None) -> dict[str, Any]:
    """The options, checked and with their defaults."""
    for name in _NOT_FOR_CHALLENGES:
        if name in options:
            raise InputError(f"{option_name(name)}: this option does not apply to a challenge")
    inherited: dict[str, Any] = {}
    if old is not None:
        inherited = {"name": old.kit.name, "metric": old.kit.metric, "private": old.private_share}
        inherited |= {f"limit_{name}": value for name, value in asdict(old.kit.limits).items()}
        inherited |= {name: old.kit.reading[name] for name in READING_OPTIONS if old.kit.reading[name] is not None}
        if old.only:
            raise InputError(f"{old.path}: found one exported split, expected the challenge's own folder")
    settings = {**_DEFAULTS, **inherited, **options}
    if not isinstance(share := settings["private"], Real) or not 0 <= float(share) < 1:
        raise InputError(f"{option_name('private')}: found {quote(share)}, expected a share from 0 to below 1")
    if (seed := settings.get("seed", 0)) < 0:
        raise InputError(f"{option_name('seed')}: found {quote(seed)}, expected a whole number of 0 or more")
    return settings


def _scored_part(task: Task, settings: Mapping[str, Any]) -> tuple[GroundTruth, Array | None]:
    """The ground truth without the images that are not scored, and the group of each image if there are groups."""
    require_applied({name: own for name, own in settings.items() if name not in READING_OPTIONS}, [task.truth.choices])
    # Scoring nothing meets every fault of the ground truth now, while it is the organiser who reads the message.
    trial = replace(task, reading=reading_under(task.protocol, only(ThreadOptions, settings))).score([])
    truth, kept = task.truth, np.arange(len(task.truth.images))
    if trial.scope.selected is not None:
        kept = kept[trial.scope.selected]
    group = None if (groups := settings.get("groups")) is None else group_codes(groups, truth.images, kept)
    position, checked = places_in(kept, len(truth.images)), truth.checked
    if checked is not None:
        rows = position[checked.image] >= 0
        checked = CheckedCells(position[checked.image[rows]], checked.label[rows], checked.partial[rows])
    truth = truth.take(np.flatnonzero(position[truth.image] >= 0))
    images = truth.images.take(kept.tolist())
    if task.protocol.needs.is_raster and np.isnan(images.sizes).any():
        raise InputError(f"{truth.origin.source}: a challenge on masks needs the size of every image{sizes_advice()}")
    truth = replace(truth, images=images, image=position[truth.image], checked=checked, listed=None, selected=None)
    return truth, group


def _check_image_list(truth: GroundTruth, settings: Mapping[str, Any]) -> list[str]:
    """A kit that listed only the images with objects would tell participants which those are."""
    if "image_set" in settings or "image_ids" in settings or len(np.unique(truth.image)) < len(truth.images):
        return []
    remedy = advice("List all the images, with objects or without, with {image_set}", lead=". ")
    if not truth.lists_images:
        raise InputError(f"{truth.origin.source}: this names only images with objects, and so would the kit{remedy}")
    if np.isnan(truth.images.sizes).all() and truth.image_naming == "name":
        return [f"Every image in the kit has an object, so some that have no label file may be missing{remedy}."]
    return []


def _warnings_of_split(settings: Mapping[str, Any], old: Challenge | None) -> list[str]:
    if old is not None:
        is_changed = settings["private"] != old.private_share
        return ["No image changes sides, so the private share holds only for new images."] if is_changed else []
    if "seed" not in settings or not settings["private"]:
        return []
    if settings["seed"] < _GUESSABLE_SEED:
        return ["Whoever guesses this seed can work out the split. Without one, a secret seed is drawn."]
    remedy = advice("To correct an earlier challenge, use {split_from}.", lead=" ")
    return [f"A seed gives the same split only for the very same images.{remedy}"]
