"""The options that functions, commands and stored challenges share. Each is declared here, once.

A command spells an option with dashes. This module imports no NumPy, so that `detval --help` is quick.
"""

import sys
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from datetime import date
from typing import Annotated, Any, TypedDict

from detval.formats.registry import formats_of
from detval.geometry.iou_types import IOU_TYPES
from detval.runtime.declared import Option
from detval.runtime.output import PathLike

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

PROTOCOLS = (
    "coco", "voc07", "voc12", "lvis", "lvis-fixed", "openimages", "dota", "ultralytics", "crowdhuman", "crowdpose",
)  # fmt: skip
INTERPOLATIONS = ("none", "all-point", "11-point", "101-point", "trapezoid", "raw-trapezoid")
BOX_LAYOUTS = ("xyxy", "xywh", "cxcywh", "yxyx", "yxhw")
BOX_FORMATS = (*BOX_LAYOUTS, *(f"{layout}n" for layout in BOX_LAYOUTS))
ANGLE_FORMATS = ("radians-cw", "radians-ccw", "degrees-cw", "degrees-ccw")
PLATFORMS = ("codabench", "codalab", "evalai", "kaggle")
# The most that a submission to a challenge may hold, unless its organiser says otherwise.
LIMITS = {"bytes": 500_000_000, "unpacked_bytes": 1_000_000_000, "files": 5_000, "detections": 10_000_000}
DOCKER_IMAGE = "codalab/codalab-legacy:py312"

PROTOCOL = Option("The rules to score by.", "those of the ground truth's format", choices=PROTOCOLS)
_DETECTION_COLUMNS = Option("The columns of a table of detections.", metavar="LIST")
IOU_TYPE = Option("The shapes to compare.", "the protocol's", choices=tuple(IOU_TYPES))


class _HasDataset(typing.Protocol):
    """Such as pycocotools' COCO."""

    dataset: Any


class _HasItems(typing.Protocol):
    """Such as a pandas Series."""

    def items(self) -> Iterable[tuple[Any, Any]]: ...


# A path, or ground truth or detections in memory: loaded, or as a dict, a list, a table or an array.
Annotations = PathLike | Sized | Iterable[Any] | _HasDataset
Key = int | str
Numbers = float | str | Iterable[float]
Names = PathLike | Sequence[str | None] | Mapping[int, str] | Mapping[str, int] | _HasItems
# A field of the ground truth's images, a table of images and groups, a mapping of each image to its group, or a
# mapping of each group to its images.
ImageGroups = PathLike | Mapping[Any, Any]
Keywords = Mapping[str, object] | str | Sequence[str]  # Or as a command has them, each as KEY=VALUE.
Columns = str | Sequence[str] | Mapping[str, str]


class ThreadOptions(TypedDict, total=False):
    threads: Annotated[int | None, Option("Threads to use. Results do not depend on it.", "one for each core, up to 8")]


class EitherSideOptions(ThreadOptions, total=False):
    """For whichever side leaves them open."""

    names: Annotated[Names | None, Option("Names for class numbers: one on each line, or a data.yaml.", metavar="FILE")]
    class_map: Annotated[
        PathLike | Mapping[Any, str] | None,
        Option("Renames and merges classes on both sides: a table of from,to.", metavar="FILE"),
    ]
    box_format: Annotated[
        str | None, Option("For files whose format fixes none. A final n: normalised.", choices=BOX_FORMATS)
    ]
    angle_format: Annotated[
        str | None, Option("For oriented boxes with an angle.", "radians-cw", choices=ANGLE_FORMATS)
    ]


class GroundTruthOptions(EitherSideOptions, total=False):
    ground_truth_format: Annotated[
        str | None,
        Option("The ground truth's format.", "recognised from its content", choices=tuple(formats_of("ground truth"))),
    ]
    split: Annotated[str | None, Option("The split of a data.yaml, a devkit tree or an export.", metavar="NAME")]
    columns: Annotated[
        Columns | None,
        Option("A table's fields in order, such as image,-,class, or by heading, such as class=kind.", metavar="LIST"),
    ]
    image_set: Annotated[
        PathLike | Iterable[Key | PathLike] | None,
        Option("The images of the data set, one on each line.", metavar="FILE"),
    ]
    images: Annotated[PathLike | None, Option("The image files.", metavar="FOLDER")]
    image_sizes: Annotated[
        PathLike | Mapping[Any, Sequence[float]] | None,
        Option("A table or JSON with each image's width and height.", metavar="FILE"),
    ]
    image_labels: Annotated[PathLike | None, Option("Open Images' image-level labels.", metavar="FILE")]
    hierarchy: Annotated[
        PathLike | None, Option("Open Images' class hierarchy, by which to expand the labels.", metavar="FILE")
    ]


class UnknownClassOptions(TypedDict, total=False):
    drop_unknown_classes: Annotated[bool | None, Option("Drop detections of classes that the ground truth lacks.")]


class BatchOptions(UnknownClassOptions, total=False):
    """How detections meet the ground truth once their images are known."""

    detection_box_format: Annotated[
        str | None, Option("Read the detections' boxes so, whatever their format says.", choices=BOX_FORMATS)
    ]
    join_classes: Annotated[
        str | None,
        Option(
            "Class numbers are ids, indexes from 0, names, COCO's 80 indexes or COCO's 91 ids.",
            choices=("id", "index", "name", "coco80", "coco91"),
        ),
    ]
    class_offset: Annotated[int | None, Option("Add this to the detections' class numbers.")]


class JoinOptions(BatchOptions, total=False):
    """They hold no path, so a challenge stores them."""

    join_images: Annotated[
        str | None, Option("What the detections' images are given by, where that is open.", choices=("id", "name"))
    ]


class DetectionOptions(EitherSideOptions, JoinOptions, total=False):
    detection_format: Annotated[
        str | None,
        Option("The detections' format.", "recognised from their content", choices=tuple(formats_of("detections"))),
    ]
    detection_columns: Annotated[Columns | None, _DETECTION_COLUMNS]
    detection_names: Annotated[Names | None, Option("Names for the detections' class numbers alone.", metavar="FILE")]


class InputOptions(GroundTruthOptions, DetectionOptions, total=False):
    """All that says how sources are read."""


class ProtocolOptions(TypedDict, total=False):
    """Changes to a protocol's rules."""

    iou: Annotated[
        Numbers | None, Option("Thresholds, such as 0.5, or 0.5,0.75, or 0.5:0.95:0.05.", metavar="THRESHOLDS")
    ]
    interpolation: Annotated[str | None, Option("How a precision-recall curve becomes AP.", choices=INTERPOLATIONS)]
    max_detections: Annotated[
        Numbers | None, Option("Caps on one image's detections, such as 1,10,300, or none.", metavar="CAPS")
    ]
    area_ranges: Annotated[
        Mapping[str, Sequence[float]] | str | None,
        Option("In square pixels, such as tiny=0:256,rest=256:inf.", metavar="RANGES"),
    ]
    class_agnostic: Annotated[bool | None, Option("Pool all classes into one.")]
    input_size: Annotated[
        int | None, Option("For masks under the ultralytics protocol: the run's imgsz.", "640", metavar="PIXELS")
    ]
    sigmas: Annotated[Numbers | None, Option("For keypoints: each point's sigma.", metavar="LIST|FILE")]
    dilation_ratio: Annotated[
        float | None, Option("For boundary IoU: the boundary's width, as a share of the image's diagonal.", "0.02")
    ]
    extra_metrics: Annotated[
        str | Iterable[str] | None,
        Option("Add to the summary: oLRP, MR, FROC, or FROC@2 for 2 false positives per image.", metavar="LIST"),
    ]


class SubsetOptions(TypedDict, total=False):
    classes: Annotated[
        Key | Iterable[Key] | None,
        Option("Score only these classes, and drop detections of unknown ones.", metavar="LIST|FILE"),
    ]
    image_ids: Annotated[
        Key | Iterable[Key] | None, Option("Score only these images, by id or file name.", metavar="LIST|FILE")
    ]


class EvaluationOptions(ProtocolOptions, SubsetOptions, InputOptions, total=False):
    """All that `detval.evaluate` takes."""


class EvaluatorOptions(ProtocolOptions, SubsetOptions, GroundTruthOptions, BatchOptions, total=False):
    """All that `detval.Evaluator` takes."""

    detection_columns: Annotated[Columns | None, _DETECTION_COLUMNS]


class DrawOptions(TypedDict, total=False):
    seed: Annotated[int | None, Option("Of the resampling.", "0")]
    confidence: Annotated[float | None, Option("Of the intervals.", "0.95")]


class ResamplingOptions(DrawOptions, total=False):
    groups: Annotated[
        ImageGroups | None, Option("Resample whole groups of images, such as videos.", metavar="FIELD|FILE")
    ]


class RankingOptions(TypedDict, total=False):
    metric: Annotated[str | None, Option("The metric to rank by, such as AP50.", "the headline AP")]
    bootstrap: Annotated[int | None, Option("Resamples of the images.", "1000", metavar="N")]


class ComparisonOptions(RankingOptions, ResamplingOptions, total=False):
    baseline: Annotated[
        PathLike | None, Option("The checkpoint that the others are set against.", "the first", metavar="DT")
    ]


class CompareOptions(EvaluationOptions, ComparisonOptions, total=False):
    """All that `detval.compare` takes."""


class PageOptions(TypedDict, total=False):
    title: Annotated[str | None, Option("The page's heading.", "the name of what was scored")]
    at_iou: Annotated[float | None, Option("The IoU of the curves, errors and pictures.", "0.5")]
    score_threshold: Annotated[float | None, Option("Of the confusion matrix and the pictures.", "the best F1's")]
    exif: Annotated[
        str | None, Option("Whether shapes lie on photos as EXIF turns them.", "apply", choices=("apply", "ignore"))
    ]
    slices: Annotated[
        ImageGroups | None,
        Option("Also score subsets of the images, named by a field or a table.", metavar="FIELD|FILE"),
    ]


class ChallengeOptions(TypedDict, total=False):
    name: Annotated[str | None, Option("The title of the kit and the leaderboard.", "Challenge")]
    metric: Annotated[str | None, Option("The metric that ranks the entries, such as AP50.", "the headline AP")]
    private: Annotated[float | None, Option("The share of images that are private.", "0.5")]
    seed: Annotated[int | None, Option("Of the split, which it gives away.", "random and secret")]
    groups: Annotated[
        ImageGroups | None, Option("Keep groups of images together, such as videos.", metavar="FIELD|FILE")
    ]
    split_from: Annotated[
        PathLike | None, Option("An earlier challenge, whose split, ids and settings to keep.", metavar="FOLDER")
    ]
    limit_bytes: Annotated[int | None, Option("The largest submission.", f"{LIMITS['bytes']:,}", "N")]
    limit_unpacked_bytes: Annotated[
        int | None, Option("The largest submission when unpacked.", f"{LIMITS['unpacked_bytes']:,}", "N")
    ]
    limit_files: Annotated[
        int | None,
        Option("The most files in a submission. The default grows with the images.", f"{LIMITS['files']:,}", "N"),
    ]
    limit_detections: Annotated[
        int | None, Option("The most detections in a submission.", f"{LIMITS['detections']:,}", "N")
    ]


class CreateOptions(ChallengeOptions, EvaluationOptions, total=False):
    """All that `detval.challenge.create` takes."""


class SideOptions(ThreadOptions, total=False):
    private: Annotated[bool | None, Option("Use the private images instead of the public ones.")]


class ScoreOptions(SideOptions, total=False):
    """All that `detval.challenge.score` takes."""

    per_class: Annotated[bool | None, Option("Add each class's AP, which shows the classes that the split lacks.")]


class RankOptions(SideOptions, RankingOptions, DrawOptions, total=False):
    """All that `detval.challenge.rank` takes."""

    manifest: Annotated[
        PathLike | None, Option("A table of each submission's team, time and whether it is final.", metavar="FILE")
    ]
    store: Annotated[PathLike | None, Option("Where finished scores are kept.", "the challenge's scores", "PATH")]


class ExportOptions(TypedDict, total=False):
    """All that `detval.challenge.export` takes."""

    platform: Annotated[str | None, Option("The one to write for.", "all", choices=PLATFORMS)]
    private: Annotated[bool | None, Option("Add the private split, for the final ranking. Kaggle always has it.")]
    start: Annotated[str | date | None, Option("When submissions open, such as 2030-05-01, in UTC.", "today", "TIME")]
    end: Annotated[str | date | None, Option("When they close.", "90 days after the start", "TIME")]
    terms: Annotated[PathLike | None, Option("The terms, as Markdown.", "a short standard text", "FILE")]
    logo: Annotated[PathLike | None, Option("A picture.", "a plain one", "FILE")]
    docker_image: Annotated[str | None, Option("The image in which Codabench scores.", DOCKER_IMAGE, "NAME")]


class CheckpointOptions(TypedDict, total=False):
    """For torchvision's checkpoints, where they do not tell."""

    architecture: Annotated[
        str | Callable[..., object] | None,
        Option(
            "One of torchvision's, such as fasterrcnn_resnet50_fpn, or a factory: module:function or file.py:function.",
            "the one that fits the tensors",
            "NAME",
        ),
    ]
    model_options: Annotated[
        Keywords | None, Option("Keywords of the architecture, such as min_size=600.", "those stored", "KEY=VALUE")
    ]
    norm_eps: Annotated[float | None, Option("The epsilon of frozen batch normalisation, which weights do not store.")]


class ModelOptions(CheckpointOptions, total=False):
    """For any model that is run."""

    labels: Annotated[
        Names | None,
        Option(
            "A model's labels are the data set's class ids, count its classes in order, are those of torchvision's "
            "COCO weights, or have the names in this file.",
            "those stored, or all that fits the head",
            "id|from-1|from-0|coco|FILE",
        ),
    ]
    exif: Annotated[
        str | None,
        Option("Boxes are on pictures as EXIF turns them, or on their stored pixels.", choices=("apply", "ignore")),
    ]
    device: Annotated[str | None, Option("Such as cpu, cuda:1 or mps.", "cuda if there is one, or else cpu", "DEVICE")]


class PredictionOptions(ModelOptions, UnknownClassOptions, GroundTruthOptions, total=False):
    """All that `detval.predict` takes."""


class BenchmarkOptions(PredictionOptions, EvaluationOptions, RankingOptions, ResamplingOptions, total=False):
    """All that `detval.benchmark` takes."""


def only(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of one group."""
    return {name: value for name, value in options.items() if name in group.__annotations__}


def without(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in group.__annotations__}
