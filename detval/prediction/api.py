"""`predict`: runs torchvision detection checkpoints over a data set's images. torch is imported only then."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from detval.api import load_ground_truth
from detval.display.table import ShownAsTables, Table, csv_text
from detval.errors import InputError, import_extra, listing, plural, quote
from detval.formats.export.writing import json_list
from detval.options import Annotations, GroundTruthOptions, Unpack
from detval.prediction.labels import Labels
from detval.prediction.pictures import Picture, find_pictures
from detval.prediction.records import result_records
from detval.runtime.arrays import Floats
from detval.runtime.declared import is_path, takes
from detval.runtime.output import PathLike, note_inputs, plan_output, replacing, write_text
from detval.runtime.progress import track
from detval.workflows.compare import name_checkpoints

if TYPE_CHECKING:
    from detval.prediction.running import Detector


@dataclass(frozen=True, eq=False)
class Run:
    """One checkpoint's pass over the images."""

    results: Path
    detections: int
    seconds: Floats  # For each image: the model, and the transfers to and from its device.


@dataclass(frozen=True)
class Predictions(ShownAsTables):
    runs: dict[str, Run]
    device: str
    warnings: list[str]

    @property
    def results(self) -> dict[str, Path]:
        """Each checkpoint's results file, as `compare` takes them."""
        return {name: run.results for name, run in self.runs.items()}

    def tables(self) -> list[Table]:
        rows = [
            (name, len(run.seconds), run.detections, np.median(run.seconds), run.seconds.sum(), str(run.results))
            for name, run in self.runs.items()
        ]
        headings = ("checkpoint", "images", "detections", "seconds per image", "seconds", "results")
        note = "Seconds per image is the median, without reading or writing files."
        return [Table(f"Predictions on {self.device}", headings, rows, note)]


@takes(GroundTruthOptions)
def predict(
    ground_truth: Annotations,
    checkpoints: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    architecture: str | Callable[..., Any],
    labels: Any,
    model_options: Mapping[str, Any] | None = None,
    norm_eps: float | None = None,
    device: Any = None,
    drop_unknown_classes: bool = False,
    **options: Unpack[GroundTruthOptions],
) -> Predictions:
    """Run each checkpoint on each image, and write NAME.json and NAME.timing.csv in the folder `output`.

    Args:
        architecture: The name of one of torchvision's detection models, or a factory: a callable, "module:function"
            or "file.py:function". A factory that takes `num_classes` is given that of the weights.
        labels: What the model's labels are: "id" (the data set's class ids), "from-1" or "from-0" (its classes in
            order), "coco" (those of torchvision's COCO weights), or their names as a file, list or mapping.
        model_options: Keyword arguments of the architecture, such as `min_size`.
        norm_eps: The epsilon of frozen batch normalisation, which weights do not store.
        device: By default "cuda" if there is one, and otherwise "cpu".
        drop_unknown_classes: Drop the detections of labels that are no class of the data set, rather than refuse.

    `images` is the folder of images, and `threads` also limits torch.
    Nothing is downloaded. Each results file is written whole or not at all. See docs/checkpoints.md.
    """
    for module in ("torch", "torchvision"):
        import_extra(module, "torch")
    from detval.prediction import models, running

    named = _named(checkpoints)
    folder, chosen = Path(output), running.usable_device(device)
    note_inputs(named.values())
    for file in (f"{name}{suffix}" for name in named for suffix in (".json", ".timing.csv")):
        plan_output(folder / file)
    factory = models.find_factory(architecture, model_options or {})
    truth = load_ground_truth(ground_truth, iou_type="bbox", **options)
    pictures = find_pictures(truth, ground_truth, options.get("images"))
    is_coco = isinstance(labels, str) and labels == "coco"
    mapping = Labels.of(models.coco_names() if is_coco else labels, truth, drop_unknown_classes)

    runs, warnings = {}, [*truth.warnings, *mapping.warnings]
    with running.limited_threads(options.get("threads")):
        for name, path in named.items():
            model, class_count = models.load_model(path, factory, norm_eps)
            mapping.require_fit(path, class_count, models.reserves_background(model))
            runs[name], dropped = _run(name, running.Detector(model, chosen), pictures, mapping, folder)
            if dropped:
                count = plural(dropped.total(), "detection")
                warnings.append(f"{name}: dropped {count} whose labels are no class: {listing(sorted(dropped))}.")
    return Predictions(runs, str(chosen), warnings)


def _named(checkpoints: Any) -> dict[str, str]:
    """Each checkpoint under the name of its results: the part in which its path differs from the others'."""
    paths = name_checkpoints([checkpoints] if is_path(checkpoints) else checkpoints)
    if not paths:
        raise InputError("checkpoints: found none, expected one or more")
    named: dict[str, str] = {}
    for name, path in paths.items():
        if not os.path.isfile(path):
            raise InputError(f"{path}: found no file, expected a checkpoint")
        short = re.sub(r"(?i)(?<=.)\.(pth?|ckpt|bin)(\.tar)?$", "", name).replace("/", "_")
        if other := next((own for key, own in named.items() if key.casefold() == short.casefold()), None):
            raise InputError(f"{other} and {path} would both write {quote(f'{short}.json')}; rename one")
        named[short] = path
    return named


def _run(
    name: str, detector: "Detector", pictures: list[Picture], labels: Labels, folder: Path
) -> tuple[Run, Counter[int]]:
    """Also returns how many detections of each label were dropped."""
    seconds, counts, dropped = [], [], Counter[int]()

    def batches() -> Iterator[list[dict[str, Any]]]:
        for picture in track(pictures, name, len(pictures)):
            where = f"{name} on {picture.file.name}"
            outputs, taken = detector.detect(picture.pixels(), where)
            records = result_records(outputs, picture.key, labels, dropped, where)
            seconds.append(taken)
            counts.append(len(records))
            yield records

    results = folder / f"{name}.json"
    with replacing(results) as draft, draft.open("w", encoding="ascii") as stream:
        stream.writelines(json_list(batches()))
    timing = {"image_id": [picture.key for picture in pictures], "seconds": seconds, "detections": counts}
    write_text(folder / f"{name}.timing.csv", csv_text(timing))
    return Run(results, sum(counts), np.array(seconds)), dropped
