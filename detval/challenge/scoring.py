"""`score`: the one place where a submission meets the annotations. Only metrics come out of it."""

from dataclasses import dataclass, replace

from detval.challenge.folder import Challenge, split_name
from detval.challenge.intake import take_in
from detval.challenge.validation import accept
from detval.data.dataset import Detections
from detval.display.result_tables import describe
from detval.display.table import ShownAsTables, Table
from detval.engine.scorecard import Scorecard
from detval.engine.scoring import match_inputs
from detval.errors import InputError
from detval.formats.loading import load_detections
from detval.options import ScoreOptions, Unpack
from detval.runtime.declared import takes
from detval.runtime.output import PathLike
from detval.runtime.progress import hidden
from detval.runtime.threads import thread_count
from detval.stored.result import StoredResult


@dataclass(frozen=True)
class Score(StoredResult, ShownAsTables):
    """A stored result on one split. It has no counts: those of objects tell of the annotations, and those of
    detections would let a submission that is built for it read out which images are public."""

    def tables(self) -> list[Table]:
        note = f"Scored on the {self.extras['split']} images."
        tables = [Table(f"Protocol: {describe(self.protocol)}", ["metric", "value"], list(self.metrics.items()), note)]
        rows = [(name, row["AP"]) for name, row in self.per_class.items()]
        return [Table("Classes", ["class", "AP"], rows), *tables] if rows else tables


@takes(ScoreOptions)
def score(challenge: PathLike | Challenge, submission: PathLike, **options: Unpack[ScoreOptions]) -> Score:
    """Score a submission on the public images, or on the private ones. Raises RefusedError if it is not valid."""
    challenge, private, threads = Challenge.open(challenge), bool(options.get("private")), options.get("threads")
    challenge.image_ids(private)  # A missing split is refused before the submission is read.
    kit = challenge.kit.with_threads(threads)
    card = match_split(challenge, accept(take_in(submission, kit), kit), private, threads)
    return published(challenge, card, private, bool(options.get("per_class")))


def match_split(challenge: Challenge, detections: Detections, private: bool, threads: int | None) -> Scorecard:
    """Not a `Result`, whose warnings quote the ground truth and depend on what the detections match."""
    image_ids, workers = challenge.image_ids(private), thread_count(threads)
    # The kit's images and classes lack what is secret. Sizes that a submission states could clip the objects.
    detections = replace(detections, images=challenge.truth.images, classes=challenge.truth.classes, image_sizes=None)
    try:
        with hidden():  # The number of steps follows the number of objects.
            return Scorecard(*match_inputs(challenge.truth, detections, challenge.kit.protocol, workers, image_ids))
    except Exception as error:
        failure = type(error).__name__
    # Raised out here, it carries no trace of the error, whose message may hold an object's coordinates.
    raise InputError(
        f"scoring failed with {failure}. The details are withheld, since they may tell of the annotations; "
        "the organiser can see them with `detval eval`"
    )


def match_nothing(challenge: Challenge, private: bool) -> Scorecard:
    """All that follows from a split's objects alone."""
    return match_split(challenge, load_detections([], challenge.kit.blank, challenge.kit.reading), private, 1)


def published(challenge: Challenge, card: Scorecard, private: bool, per_class: bool = False) -> Score:
    metrics = card.metrics | {challenge.kit.metric: card.value(challenge.kit.metric)}
    classes = {name: {"AP": row["AP"]} for name, row in card.per_class.items()} if per_class else {}
    warnings = list(card.inputs.detections.warnings)
    sources = {"ground_truth": {"path": "the challenge"}, "detections": card.inputs.detections.choices.to_dict()}
    extras = {"split": split_name(private), "sources": sources}
    return Score(challenge.kit.protocol, challenge.split_fingerprint(private), metrics, classes, warnings, extras)
