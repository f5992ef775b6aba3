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
from detval.challenge.succession import Succession, succeed
from detval.data.dataset import CheckedCells, GroundTruth
from detval.data.join.detections import sizes_advice
from detval.engine.protocol import Protocol
from detval.engine.summary import headline_of, metric_named
from detval.errors import InputError, listing, quote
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
NOT_FOR_CHALLENGES = ("classes", "detection_format", "detection_columns", "detection_names")
_DEFAULTS = {"name": "Challenge", "private": 0.5}
_GUESSABLE_SEED = 2**64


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
    truth, unit = _scored_part(task, settings)
    is_withdrawn, warnings = (
        np.zeros(len(truth.images), np.bool_),
        [*truth.warnings, *_check_image_list(truth, settings)],
    )
    seed, share = settings.get("seed", secrets.randbits(128)), float(settings["private"])
    if old is None:
        is_private = draw_split(len(truth.images), unit, share, seed)
    else:
        succession = succeed(old, truth)
        truth, is_withdrawn, unit = succession.truth, succession.is_withdrawn, _groups_after(old, succession, unit)
        is_private = extend_split(old, succession, unit, share, seed)
        warnings += succession.warnings

    kit = kit_document(
        Kit(str(settings["name"]), task.protocol, metric.name, limits, task.reading, truth, is_withdrawn)
    )
    columns = to_columns(truth, task.protocol) | {"is_private": is_private} | ({} if unit is None else {"group": unit})
    split = {"private": share, "seed": int(seed), "by_group": unit is not None}
    secret, kit_text = secret_files(columns, kit, split, truth.warnings), json_text(kit)
    stored = secret | {KIT_FILE: kit_text.encode(errors="backslashreplace")}
    challenge = Challenge.of_files(
        Path(folder), {name: File(name, partial(bytes, own)) for name, own in stored.items()}
    )
    warnings += check_split(challenge)
    if share and seed < _GUESSABLE_SEED:
        warnings.append("Whoever guesses this seed can work out the split. Without one, a secret seed is drawn.")
    with replacing(folder, "new folder") as draft:
        write_files((draft / KIT_FILE).parent, handout(challenge.kit, kit_text))
        write_files(draft, secret, are_secret=True)
    return replace(challenge, truth=replace(challenge.truth, choices=truth.choices), warnings=tuple(warnings))


def _settings(options: Mapping[str, Any], old: Challenge | None) -> dict[str, Any]:
    """The options, checked and with their defaults."""
    for name in NOT_FOR_CHALLENGES:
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
    unit = None if (groups := settings.get("groups")) is None else group_codes(groups, truth.images, kept)
    position, checked = places_in(kept, len(truth.images)), truth.checked
    if checked is not None:
        rows = position[checked.image] >= 0
        checked = CheckedCells(position[checked.image[rows]], checked.label[rows], checked.partial[rows])
    truth = truth.take(np.flatnonzero(position[truth.image] >= 0))
    images = truth.images.take(kept.tolist())
    if task.protocol.needs.is_raster and np.isnan(images.sizes).any():
        raise InputError(f"{truth.origin.source}: a challenge on masks needs the size of every image{sizes_advice()}")
    return replace(truth, images=images, image=position[truth.image], checked=checked, listed=None, selected=None), unit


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


def _groups_after(old: Challenge, succession: Succession, unit: Array | None) -> Array | None:
    """The groups that are given, or else the earlier ones."""
    if unit is not None:
        groups = np.arange(len(succession.old_place)) + unit.max() + 1  # A withdrawn image is alone.
        groups[succession.place] = unit
        return groups
    if old.group is None:
        return None
    if (is_new := succession.old_place < 0).any():
        images = listing(succession.truth.images.ids[row] for row in np.flatnonzero(is_new))
        remedy = advice("give the groups of all the images with {groups}")
        raise InputError(f"{old.path}: this challenge is split by groups, and has none for {images}{remedy}")
    return old.group[succession.old_place]
