"""Loads either side: opens the source, reads what the rule settles on, and applies the options."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from detval.data.assembly import assemble_ground_truth, in_pixels
from detval.data.boxes import split_box_format
from detval.data.catalog import Images
from detval.data.dataset import Detections, GroundTruth
from detval.data.join.detections import join_detections
from detval.data.join.images import join_images
from detval.data.join.lookup import MISSING, find_images, look_up_images
from detval.data.records import Records
from detval.data.sameness import have_same_rows
from detval.data.validation import valid_keys
from detval.errors import InputError, listing, quote
from detval.formats.base import ReadingOptions, Request
from detval.formats.choosing import read_source
from detval.formats.shared.names import read_class_map, read_image_set, read_names
from detval.io.files import Source, open_source
from detval.io.keys import Key, Keys
from detval.io.origin import Origin
from detval.io.readings import Choices, Reading
from detval.options import DetectionOptions, EitherSideOptions, InputOptions
from detval.runtime.declared import is_path
from detval.runtime.interface import advice, option_name, spelled
from detval.runtime.output import guarded, note_inputs

_NEED_THE_SOURCE = ("ground_truth_format", "split", "columns", "image_labels", "hierarchy")
_ALWAYS_APPLY = ("threads", "images", "drop_unknown_classes")
_OF_DETECTIONS = DetectionOptions.__annotations__.keys() - EitherSideOptions.__annotations__.keys() - set(_ALWAYS_APPLY)
_INSTEAD = {
    "box_format": "to read the detections otherwise than their format says, use {detection_box_format}",
    "names": "to rename classes that the detections name themselves, use {detection_names}",
}


def load_truth(source: object, options: ReadingOptions) -> GroundTruth:
    """Ground truth from any source. It never depends on the detections."""
    if options.get("image_set") is not None and not is_path(options["image_set"]):
        options = {**options, "image_set": read_image_set(options["image_set"])}  # An iterator runs only once.
    with guarded() as run:
        if isinstance(source, GroundTruth):
            _refuse_rereading(_NEED_THE_SOURCE, options, "the ground truth is", "load_ground_truth")
            note_inputs(source.choices.files)
            if all(options.get(name) is None for name in ("image_set", "images", "image_sizes", "class_map")):
                return source
            truth = replace(source, choices=source.choices.copy(**options))
        else:
            request = _request(source, options, None)
            truth = assemble_ground_truth(_read_truth(request))
            truth.choices.reread = _to_reread(request.source) if truth.choices.others or truth.other_splits else None
        truth = _with_class_map(_with_image_set(in_pixels(_with_sizes(truth))))
    truth.choices.files = frozenset(run.inputs)
    return truth


def load_detections(source: object, truth: GroundTruth, options: ReadingOptions) -> Detections:
    if not isinstance(source, Detections):
        return join(read_detections(source, truth, options), truth, options)
    _refuse_rereading(sorted(_OF_DETECTIONS), options, "the detections are", "load_detections")
    is_same = source.images is truth.images or source.images.ids == truth.images.ids
    if not is_same or source.classes.names[: len(truth.classes)] != truth.classes.names:
        raise InputError(f"{source.origin.source}: these detections were loaded against another ground truth")
    note_inputs(source.choices.files)
    return source


def read_detections(source: object, truth: GroundTruth, options: ReadingOptions) -> Records:
    """The rows as they are written. `source` may also be an opened `Source`."""
    with guarded() as run:
        request = _request(source, options, truth)
        if request.source.files:
            records = read_source(request, partial(_same_detections, truth))
        else:  # A detector that finds nothing may write no file.
            records = Records(Origin(request.source.name), Keys.of([]), Keys.of([]), choices=request.choices)
    records.choices.files, records.choices.reread = frozenset(run.inputs), _to_reread(request.source)
    return records


def read_rows(source: object, truth: GroundTruth | None, options: ReadingOptions) -> Records:
    """Of detections on `truth`, or without one of ground truth, with their angles settled but joined to nothing."""
    records = read_source(replace(_request(source, options, truth), is_batch=True), lambda first, second: False)
    _settle_angles(records)
    return records


def join(records: Records, truth: GroundTruth, options: ReadingOptions) -> Detections:
    """Validate rows and join them to the ground truth. They are left as they are, so they can be joined again."""
    choices = records.choices.copy(**options)
    records = replace(records, choices=choices)
    if named := choices.option("detection_box_format"):
        layout, is_normalised = split_box_format(named)
        records.box_format = layout + "n" * (is_normalised or split_box_format(records.box_format)[1])
        choices.state("box_format", records.box_format)
    _settle_angles(records)
    with guarded() as run:
        given = "detection_names" if options.get("detection_names") is not None else "names"
        try:
            detections = join_detections(records, truth, read_names(options.get(given)), given)
        except InputError:
            _refuse_other_split(records, truth)
            raise
    choices.files |= run.inputs
    if not len(records):  # No option can be at odds with nothing.
        choices.applied.update(DetectionOptions.__annotations__)
    if not (choices.others or truth.choices.others):
        choices.reread = None
    return detections


def _refuse_other_split(records: Records, truth: GroundTruth) -> None:
    """If the detections' images are all in another split of the ground truth, say so. Training's is the largest."""
    if not truth.other_splits or _has_images(records, truth):
        return
    for split in sorted(truth.other_splits, key=lambda name: name.lower().startswith("train")):
        try:
            other = load_truth(truth.choices.reread, {**truth.choices.options, "split": split})
        except InputError:
            continue
        if _has_images(records, other):
            raise InputError(
                f"{records.origin.source}: its images are all in the split {quote(split)} of {truth.choices.source}, "
                f"and the split {quote(truth.choices.taken['split'])} was read. Choose with {spelled({'split': split})}"
            ) from None


def _has_images(records: Records, truth: GroundTruth) -> bool:
    try:
        join_images(replace(records, choices=records.choices.copy()), truth)
    except InputError:
        return False
    return True


def require_applied(options: ReadingOptions, sources: Iterable[Choices]) -> None:
    """Refuse an option that had no say in how any of these sources was read."""
    sources = list(sources)
    applied = set(_ALWAYS_APPLY).union(*(own.applied for own in sources))
    for name in InputOptions.__annotations__:
        if options.get(name) is not None and name not in applied:
            read = " and ".join(map(str, sources[:2]))
            instead = advice(_INSTEAD[name]) if name in _INSTEAD else ""
            raise InputError(
                f"{option_name(name)}: found {quote(options[name])}, which cannot apply to {read}{instead}"
            )


def _request(source: object, options: ReadingOptions, truth: GroundTruth | None) -> Request:
    if isinstance(source, str | os.PathLike):
        source = open_source(source)
    elif not isinstance(source, Source):
        name = "ground truth" if truth is None else "detections"
        from detval.io.memory import in_memory

        source = Source(name, [in_memory(source, name)], is_folder=False)
    return Request(source, Choices(source.name, options), truth)


def _to_reread(source: Source) -> object:
    """A path where there is one, for that can be pickled and holds no memory."""
    is_held = not source.is_folder and not source.files[0].is_on_disk and not os.path.isfile(source.name)
    return source if is_held else os.path.abspath(source.name)


def _refuse_rereading(names: Iterable[str], options: ReadingOptions, subject: str, loader: str) -> None:
    for name in names:
        if options.get(name) is not None:
            raise InputError(f"{name}: {subject} loaded already; give this to {loader}")


def _read_truth(request: Request) -> Records:
    records, choices = read_source(request, _same_truth), request.choices
    _settle_angles(records)
    if records.class_naming != "index" and (names := read_names(choices.options.get("names"))):
        listed = records.classes.names if records.classes else list(map(str, records.label.values))
        choices.applied.update(["names"] if set(listed) <= set(names.names) else [])  # It says the same.
    if choices.options.get("image_set") is not None and not records.has_all_images:
        records.images = _with_listed_images(records, read_image_set(choices.option("image_set")))
    labels, hierarchy = choices.option("image_labels"), choices.option("hierarchy")
    if labels or hierarchy:
        from detval.data.image_labels import with_image_labels
        from detval.formats.shared.openimages import read_hierarchy, read_image_labels

        stated = read_image_labels(labels, records) if labels else []
        records = with_image_labels(records, stated, read_hierarchy(hierarchy) if hierarchy else {})
    return records


def _settle_angles(records: Records) -> None:
    """Where no format fixes the unit and direction of angles, the convention is clockwise radians."""
    if records.oriented is None or not (records.oriented.lengths == 5).any():
        return
    choices = records.choices
    if stated := choices.option("angle_format") or records.angle_format:
        choices.state("angle_format", stated)
    else:  # Degrees are not tried: they would set every box upright, which may match better by chance.
        readings = [Reading(name, name, {"angle_format": name}) for name in ("radians-cw", "radians-ccw")]
        stated = choices.prefer("angle_format", readings[0], readings[1:])
    records.angle_format = stated


def _with_listed_images(records: Records, image_set: Sequence[Key]) -> Images:
    """Many formats leave out the images without objects."""
    images = records.images or Images.of(list(dict.fromkeys(valid_keys(records.image, records.origin, "image"))))
    found = look_up_images(image_set, images, "image_set")
    if len(images) and set(found) == {MISSING}:
        expected = f"images such as {listing(images.ids, 3)}"
        raise InputError(f"{option_name('image_set')}: found {listing(image_set, 3)}, expected {expected}")
    added = [key for key, position in zip(image_set, found, strict=True) if position == MISSING]
    names = [key if isinstance(key, str) and records.image_naming == "id" else None for key in added]
    return replace(images.extended(added), file_names=[*images.file_names, *names])


def _with_sizes(truth: GroundTruth) -> GroundTruth:
    """Sizes that the user gives win. Pictures are measured only for sizes that are still missing."""
    stated, folder = truth.choices.option("image_sizes"), truth.choices.option("images")
    if stated is None and folder is None:
        return truth
    from detval.formats.shared import sizes

    images = truth.images
    if stated is not None:
        images = sizes.with_stated_sizes(images, sizes.read_image_sizes(stated))
    if folder is not None:
        pictures = sizes.pictures_in(open_source(folder).files)
        if np.isnan(images.sizes).any():
            images = sizes.with_sizes(images, sizes.measure_pictures(pictures))
            truth = replace(truth, has_measured_sizes=True)
    return replace(truth, images=images)


def _with_image_set(truth: GroundTruth) -> GroundTruth:
    if (image_set := truth.choices.option("image_set")) is None:
        return truth
    listed = np.array(find_images(read_image_set(image_set), truth.images, "image_set"), np.int32)
    selected = np.bincount(listed, minlength=len(truth.images)) > 0
    return replace(truth, listed=listed, selected=None if selected.all() else selected)


def _with_class_map(truth: GroundTruth) -> GroundTruth:
    """The ground truth keeps the map, for its detections' names go through it too."""
    if (given := truth.choices.options.get("class_map")) is None:
        return truth
    from detval.data.class_map import with_class_map

    renames = read_class_map(given)
    if truth.class_map is not None:
        if truth.class_map.renames != renames:
            raise InputError(f"{option_name('class_map')}: the ground truth was loaded with another one")
        return truth
    mapped = with_class_map(truth, renames)
    truth.choices.state("class_map", f"from {given}" if is_path(given) else "as given")
    if mapped.classes.names != truth.classes.names:
        truth.choices.option("class_map")
    return mapped


def _same_truth(first: Records, second: Records) -> bool:
    truths = [in_pixels(assemble_ground_truth(records)) for records in (first, second)]
    return truths[0].protocol == truths[1].protocol and have_same_rows(*truths)


def _same_detections(truth: GroundTruth, first: Records, second: Records) -> bool:
    return have_same_rows(*(join(records, truth, {}) for records in (first, second)))
