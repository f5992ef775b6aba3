"""What participants are given: the kit, a sample submission, and the instructions."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from detval.challenge.intake import as_upload
from detval.challenge.kit import Kit
from detval.challenge.problems import RefusedError
from detval.challenge.templating import filled, template
from detval.challenge.validation import accept
from detval.data.boxes import split_box_format
from detval.display.result_tables import describe
from detval.display.table import markdown_text
from detval.engine.summary import metric_named
from detval.errors import plural
from detval.io.files import File, Source
from detval.io.keys import Key
from detval.runtime.interface import flag_of

SAMPLE_FILE = "sample_submission.json"
_MOST_SAMPLED_IMAGES = 1000
_SIDE = 10.0  # Of the sample's made-up shapes, in pixels.


def handout(kit: Kit, document: bytes | str) -> dict[str, bytes | str]:
    """The files of the kit's folder. `document` is the text of kit.json."""
    readme = filled("kit.md", **facts_of(kit), evaluation=evaluation_page(kit), submissions=submissions_page(kit))
    return {"kit.json": document, "README.md": readme.rstrip() + "\n", SAMPLE_FILE: sample_submission(kit)}


def facts_of(kit: Kit) -> dict[str, str]:
    """As Markdown, for any page."""
    return {
        "name": markdown_text(kit.name),
        "metric": markdown_text(kit.metric),
        "direction": direction_of(kit),
        "protocol": describe(replace(kit.protocol, name=markdown_text(kit.protocol.name))),
        "images": plural(len(kit.images), "image"),
        "classes": plural(len(kit.blank.classes), "class"),
    }


def direction_of(kit: Kit) -> str:
    """Which values of its metric are better."""
    return "higher" if metric_named(kit.protocol, kit.metric).higher_is_better else "lower"


def evaluation_page(kit: Kit) -> str:
    return filled("evaluation.md", **facts_of(kit))


def submissions_page(kit: Kit) -> str:
    needs = kit.protocol.needs
    options = {name: kit.reading[name] for name in ("detection_box_format", "join_classes", "class_offset")}
    rules = " ".join(f"{flag_of(name)}={value}" for name, value in options.items() if value)
    other_forms = template("turned_forms.md") if needs.is_turned else ""
    if needs.is_box:
        place = "a place in the `categories` of `kit.json`, counted from 0"
        number = place if kit.blank.class_naming == "name" else "an `id` in `kit.json`"
        other_forms = filled("box_forms.md", number=number, yolo_number=place if kit.leaves_numbers_open else number)
    return filled(
        "submissions.md",
        shape=needs.submitted,
        other_forms=other_forms,
        units="fractions of the image's width and height" if kit.blank.normalised else "pixels",
        rules=f" Submissions are read as `detval eval {rules}` reads them." if rules else "",
        **{name: f"{value:,}" for name, value in asdict(kit.limits).items()},
    )


def sample_submission(kit: Kit) -> str:
    """A made-up detection in each image. It goes through the very checks that a submission does."""
    images = kit.images.ids[: min(_MOST_SAMPLED_IMAGES, kit.limits.detections)]
    for chosen in (images, images[:1]):  # The limit on bytes may be low.
        for label in class_spellings(kit):
            records = ({"image_id": key, "category_id": label, **_shape(kit), "score": 0.5} for key in chosen)
            text = "[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n"
            if len(text) <= kit.limits.bytes and is_accepted(SAMPLE_FILE, text, kit):
                return text
    return "[]"


def class_spellings(kit: Kit) -> Iterator[Key]:
    """Ways to write a class, of which the organiser's options may rule out some."""
    first, offset = kit.blank.classes.ids[0], kit.reading["class_offset"] or 0
    yield from (first - offset if isinstance(first, int) else first, -offset, 1 - offset, kit.blank.classes.names[0])


def sample_side(kit: Kit) -> float:
    """A square of this side in the corner of an image is valid in every layout of boxes."""
    named = kit.reading["detection_box_format"]
    return 0.1 if kit.blank.normalised or (named and split_box_format(named)[1]) else _SIDE


def is_accepted(name: str, text: str, kit: Kit) -> bool:
    source, kit = Source(name, [File(name, partial(str.encode, text))], is_folder=False), kit.with_threads(1)
    try:
        accept(as_upload(source, kit), kit)
    except RefusedError:
        return False
    return True


def _shape(kit: Kit) -> dict[str, Any]:
    side = sample_side(kit)
    corners = [0, 0, side, 0, side, side, 0, side]
    by_form: dict[str, dict[str, Any]] = {
        "boxes": {"bbox": [0, 0, side, side]},
        "quads": {"obb": corners},
        "masks": {"segmentation": [corners]},
        "keypoints": {"keypoints": [side, side, 1] * len(kit.protocol.sigmas)},
    }
    return by_form[next(iter(kit.protocol.needs.forms), "boxes")]
