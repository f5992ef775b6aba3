"""Kaggle: the solution, a sample submission and the metric.

Kaggle calls the metric with the solution's rows of one split. Each row holds its image and that image's objects, so
the metric's notebook, which participants may be shown, needs nothing but the rules.
"""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from detval.challenge.columns import by_image, from_columns, joined, to_columns
from detval.challenge.folder import Challenge, split_name
from detval.challenge.handout import class_spellings, direction_of, is_accepted, sample_side
from detval.challenge.intake import as_upload
from detval.challenge.kit import Kit, kit_document, public_images
from detval.challenge.platforms.competition import Competition, Files, Upload
from detval.challenge.problems import RefusedError
from detval.challenge.scoring import match_split, published
from detval.challenge.templating import filled
from detval.challenge.validation import accept
from detval.challenge.wheel import WHEEL_NAME
from detval.errors import InputError
from detval.io.documents import plain
from detval.io.files import File, Source
from detval.io.keys import key_order

_ID, _STRING, _NOTHING = "image_id", "PredictionString", "no_box"
_SUBMISSION = "submission.csv"


class SubmissionError(InputError):
    """Its message may be shown to the participant."""


def upload(competition: Competition) -> Upload:
    challenge, kit = competition.challenge, competition.challenge.kit
    if not kit.protocol.needs.is_box:
        raise InputError(f"Kaggle's {_STRING} holds boxes, and this challenge scores {kit.protocol.iou_type}")
    shared, own = by_image(to_columns(challenge.truth, kit.protocol), len(kit.blank.images))
    scored = np.flatnonzero(~kit.is_withdrawn).tolist()
    rows = [
        (image["id"], json.dumps(plain({"image": image, **own[row]})), split_name(challenge.is_private[row]).title())
        for row, image in zip(scored, public_images(kit.images), strict=True)
    ]
    rules = {"kit": kit_document(kit) | {"images": [], "withdrawn_images": []}, "columns": plain(shared)}
    metric = filled(
        "kaggle_metric.py.txt",
        rules=ascii(json.dumps(rules)),
        setup=competition.setup_code().partition('"""\n\n')[2],
        direction=direction_of(kit).title(),
    )
    files: Files = {"metric.py": metric, "sample_submission.csv": _sample(kit), WHEEL_NAME: competition.wheel}
    return Upload(files, {"solution.csv": _csv([(_ID, _STRING, "Usage"), *rows])})


def score_tables(
    rules: Mapping[str, Any],
    solution: Mapping[str, Sequence[Any]],
    submission: Mapping[str, Sequence[Any]],
    row_id: str,
) -> float:
    """The ranking metric on the solution's images. The tables are given as columns."""
    if missing := [name for name in (row_id, _STRING) if name not in submission]:
        raise SubmissionError(f"The submission has no column {missing[0]}.")
    cells = list(map(json.loads, solution[_STRING]))
    challenge = _challenge_of(rules, [cells[row] for row in key_order([cell["image"]["id"] for cell in cells])])
    # pandas may have read an id such as 007 as a number, but it has done so in both tables.
    image_ids = {str(key): cell["image"]["id"] for key, cell in zip(solution[row_id], cells, strict=True)}
    rows = [
        (image_ids[str(key)], _NOTHING if string is None or string != string else string)
        for key, string in zip(submission[row_id], submission[_STRING], strict=True)
        if str(key) in image_ids
    ]
    if len(rows) != len(dict(rows)) or len(rows) != len(image_ids):
        raise SubmissionError("The submission must have one row for each image.")
    source = Source(_SUBMISSION, [File(_SUBMISSION, partial(str.encode, _csv([(_ID, _STRING), *rows])))], False)
    try:
        detections = accept(as_upload(source, challenge.kit), challenge.kit)
    except RefusedError as error:
        # An example or a count would tell which images are in this split.
        kinds = ", ".join(problem.kind for problem in error.problems)
        raise SubmissionError(
            f"The submission has problems of these kinds: {kinds}. Each {_STRING} must be {_NOTHING}, or have class, "
            "score, xmin, ymin, xmax and ymax for each detection. `detval challenge validate` lists the problems."
        ) from None
    return published(challenge, match_split(challenge, detections, False, None), False).metrics[challenge.kit.metric]


def _challenge_of(rules: Mapping[str, Any], cells: list[dict[str, Any]]) -> Challenge:
    """One whose public split is these images."""
    kit = Kit.from_dict(rules["kit"] | {"images": [cell["image"] for cell in cells]}, "the rules").with_threads(None)
    # The rows are named by the kit's own ids, whatever the organiser has said of other submissions.
    kit = replace(kit, reading={**kit.reading, "join_images": "id"})
    truth = from_columns(joined(rules["columns"], cells), kit.blank, kit.protocol)
    return Challenge(Path("solution"), kit, truth, np.zeros(len(cells), np.bool_), None, "", 0.0)


def _sample(kit: Kit) -> str:
    """Kaggle wants a row for each image, and no empty cell."""
    side, (first, *others) = sample_side(kit), kit.images.ids
    for label in class_spellings(kit):
        text = _csv(
            [(_ID, _STRING), (first, f"{label} 0.5 0 0 {side:g} {side:g}"), *((key, _NOTHING) for key in others)]
        )
        if is_accepted(_SUBMISSION, text, kit):
            return text
    raise InputError(f"found no {_STRING} that this challenge's options and limits accept")


def _csv(rows: Iterable[Sequence[object]]) -> str:
    """For a program to read, so every id stays as it is."""
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(rows)
    return stream.getvalue()
