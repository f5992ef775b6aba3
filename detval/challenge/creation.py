"""`create`: fixes the rules and the split, and writes the challenge's folder."""

import secrets
from dataclasses import asdict, replace
from numbers import Integral, Real

import numpy as np

from detval.analysis.image_groups import ImageGroups, group_codes
from detval.api import Task, reading_under
from detval.challenge.columns import to_columns
from detval.challenge.folder import MANIFEST_FILE, TRUTH_FILE, Challenge, fingerprint_of, split_name
from detval.challenge.kit import KIT_FILE, Kit, Limits, kit_document
from detval.challenge.templating import filled
from detval.data.dataset import CheckedCells, GroundTruth
from detval.data.join.detections import sizes_advice
from detval.display.result_tables import describe
from detval.engine.protocol import Protocol
from detval.errors import InputError, plural, quote
from detval.io.documents import json_text, plain
from detval.options import Annotations, EvaluationOptions, ThreadOptions, Unpack, only
from detval.result import Result
from detval.runtime.arrays import Array, Bools
from detval.runtime.declared import takes
from detval.runtime.interface import option_name
from detval.runtime.output import PathLike, plan_output, replacing, write_text
from detval.runtime.sorting import places_in
from detval.stored.versions import versions


@takes(EvaluationOptions)
def create(
    ground_truth: Annotations,
    folder: PathLike,
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    *,
    private: float = 0.5,
    seed: int | None = None,
    groups: ImageGroups | None = None,
    name: str = "Challenge",
    limit_bytes: int = Limits.bytes,
    limit_unpacked_bytes: int = Limits.unpacked_bytes,
    limit_files: int = Limits.files,
    limit_detections: int = Limits.detections,
    **options: Unpack[EvaluationOptions],
) -> Challenge:
    """Write a challenge into a new or empty folder. Only `folder`/kit is meant for participants.

    Args:
        private: The share of the images whose scores stay hidden, from 0 up to but not including 1.
        seed: Of the split. Whoever knows it can work the split out, so by default it is random and stays in the folder.
        groups: Images that stay together in the split and in resampling, as `Result.bootstrap` takes them.
        name: The title of the kit and the leaderboard.

    The options hold for every submission. Those that name the detections' files or classes do not apply.
    """
    limits = Limits(limit_bytes, limit_unpacked_bytes, limit_files, limit_detections)
    if not isinstance(private, Real) or not 0 <= private < 1:
        raise InputError(f"private: found {quote(private)}, expected a share from 0 to below 1, such as 0.5")
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise InputError(f"seed: found {quote(seed)}, expected a whole number of 0 or more")
    if unsupported := [
        option
        for option in ("classes", "detection_format", "detection_columns", "detection_names")
        if options.get(option) is not None
    ]:
        raise InputError(f"{option_name(unsupported[0])}: this option does not apply to a challenge")
    plan_output(folder, "new folder")

    task = Task.prepare(ground_truth, protocol, iou_type, options)
    # Scoring nothing meets every fault of the ground truth now, while it is the organiser who reads the message.
    trial = replace(task, reading=reading_under(task.protocol, only(ThreadOptions, options))).score([])
    scored = np.arange(len(task.truth.images))
    scored = scored if trial.scope.selected is None else scored[trial.scope.selected]
    truth = _only_images(task.truth, scored)
    if task.protocol.needs.is_raster and np.isnan(truth.images.sizes).any():
        raise InputError(f"{truth.origin.source}: a challenge on masks needs the size of every image{sizes_advice()}")

    seed = secrets.randbits(128) if seed is None else int(seed)
    unit = np.arange(len(scored)) if groups is None else group_codes(groups, task.truth.images, scored)
    is_private = _draw_split(unit, private, seed, "image" if groups is None else "group")
    _require_objects(trial, scored, is_private)

    columns = to_columns(truth) | {"is_private": is_private} | ({} if groups is None else {"group": unit})
    kit = kit_document(str(name), truth, task.protocol, task.reading, limits)
    split = plain({"private": float(private), "seed": seed, "by_group": groups is not None})
    manifest = {"split": split, "fingerprint": fingerprint_of(columns, kit, split), "warnings": truth.warnings}
    with replacing(folder, "new folder") as draft:
        write_text(draft / KIT_FILE, json_text(kit))
        write_text((draft / KIT_FILE).with_name("README.md"), _instructions(Kit.from_dict(kit, KIT_FILE)))
        write_text(draft / MANIFEST_FILE, json_text(versions() | manifest))
        np.savez_compressed(draft / TRUTH_FILE, **columns)
    challenge = Challenge.open(folder)
    return replace(challenge, truth=replace(challenge.truth, warnings=truth.warnings, choices=truth.choices))


def _only_images(truth: GroundTruth, kept: Array) -> GroundTruth:
    """Images that are not scored stay out of the challenge, and so out of the kit."""
    position = places_in(kept, len(truth.images))
    checked = truth.checked
    if checked is not None:
        rows = position[checked.image] >= 0
        checked = CheckedCells(position[checked.image[rows]], checked.label[rows], checked.partial[rows])
    truth = truth.take(np.flatnonzero(position[truth.image] >= 0))
    images = truth.images.take(kept.tolist())
    return replace(truth, images=images, image=position[truth.image], checked=checked, listed=None, selected=None)


def _draw_split(unit: Array, share: float, seed: int, noun: str) -> Bools:
    """Shuffle the units, and cut where the private images come nearest to their share."""
    sizes = np.bincount(unit)
    if not share:
        return np.zeros(len(unit), np.bool_)
    if len(sizes) < 2:
        raise InputError(f"found {plural(len(sizes), noun)}, expected 2 or more to split")
    order = np.random.default_rng(seed).permutation(len(sizes))
    cut = int(np.abs(np.cumsum(sizes[order])[:-1] - share * len(unit)).argmin()) + 1
    return np.isin(unit, order[:cut])


def _require_objects(trial: Result, scored: Array, is_private: Bools) -> None:
    has_objects = np.isin(scored, trial.outcomes.object_image[trial.outcomes.counted_objects()])
    for private in (False, True) if is_private.any() else (False,):
        if not has_objects[is_private == private].any():
            advice = "use more images, or another share or seed"
            raise InputError(f"the {split_name(private)} split would have no object to find; {advice}")


def _instructions(kit: Kit) -> str:
    options = {name: kit.reading[name] for name in ("detection_box_format", "join_classes", "class_offset")}
    rules = [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value]
    return filled(
        "kit.md",
        name=kit.name,
        protocol=describe(kit.protocol),
        images=plural(len(kit.blank.images), "image"),
        classes=plural(len(kit.blank.classes), "class"),
        shape=kit.protocol.needs.submitted,
        units="fractions of the image's width and height" if kit.blank.normalised else "pixels",
        rules=f" Submissions are read as `detval eval {' '.join(rules)}` reads them." if rules else "",
        **{name: f"{value:,}" for name, value in asdict(kit.limits).items()},
    )
