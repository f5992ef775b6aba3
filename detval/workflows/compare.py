"""`compare`: any number of checkpoints, ranked with paired uncertainty."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import combinations, groupby, pairwise
from typing import Any, NamedTuple

from detval.analysis.bootstrap import Resampling, chosen_metrics
from detval.analysis.changes import Change, Profile, class_changes, image_changes
from detval.analysis.standings import Criterion, Difference, Estimate, Standing, Standings
from detval.api import Task, require_sources
from detval.display import comparison_tables
from detval.display.table import ShownAsTables, Table
from detval.engine.protocol import Protocol
from detval.errors import InputError, listing, quote
from detval.io.documents import plain
from detval.io.readings import Choices
from detval.options import Annotations, CompareOptions, EvaluationOptions, Unpack, only
from detval.result import Result
from detval.runtime.declared import is_path, takes
from detval.runtime.interface import advice, option_name
from detval.runtime.output import PathLike
from detval.runtime.progress import track
from detval.stored.result import StoredResult, require_comparable
from detval.stored.runs import is_bookkeeping, saved_results
from detval.stored.versions import versions

_MOST_WITH_ALL_PAIRS = 12


@dataclass(frozen=True, eq=False)
class Entry:
    """What a comparison keeps of one checkpoint."""

    criterion: Criterion
    stored: StoredResult
    profile: Profile
    choices: dict[str, Choices]

    @staticmethod
    def of(result: Result, resampling: Resampling, metric: str | None = None) -> "Entry":
        criterion = Criterion(result, metric or result.headline, resampling)
        profile = Profile.of(result, criterion.metric, resampling)
        choices = {side: replace(own, reread=None) for side, own in result.choices.items()}
        return Entry(criterion, result.stored(profile.intervals), profile, choices)

    @property
    def estimate(self) -> Estimate:
        metric, intervals = self.criterion.metric, self.profile.intervals
        return Estimate(self.profile.value, intervals[metric], intervals.samples[metric])


class Comparison(ShownAsTables):
    """`ranking` lists the checkpoints from the best down, and `results` holds each one's numbers."""

    def __init__(self, entries: Mapping[str, Entry], baseline: str | None = None, notes: Iterable[str] = ()) -> None:
        """`notes` are warnings about the choice of the entries."""
        self.results = {name: entry.stored for name, entry in entries.items()}
        require_comparable(self.results)
        self.baseline = next(iter(entries)) if baseline is None else _known(baseline, entries)
        first = entries[self.baseline]
        self.criterion, self.protocol = first.criterion, first.stored.protocol
        self.metric, self.resampling = self.criterion.metric, self.criterion.resampling
        self._profiles = {name: entry.profile for name, entry in entries.items()}
        self._standings = Standings({name: entry.estimate for name, entry in entries.items()}, self.criterion)
        self._notes = list(notes)
        self.ranking: list[Standing] = self._standings.rows
        self.input_files = frozenset().union(
            *(own.files for entry in entries.values() for own in entry.choices.values())
        )

    @property
    def sources(self) -> dict[str, dict[str, Any]]:
        """What was read and how: the "ground_truth", and the "detections of NAME" for each checkpoint."""
        truth = {side: own for side, own in self.results[self.baseline].sources.items() if side == "ground_truth"}
        found = {name: stored.sources.get("detections") for name, stored in self.results.items()}
        return truth | {f"detections of {name}": own for name, own in found.items() if own}

    @property
    def candidate(self) -> str:
        """The best checkpoint besides the baseline, if there is one."""
        return next((row.name for row in self.ranking if row.name != self.baseline), self.baseline)

    @property
    def groups(self) -> list[list[str]]:
        """The checkpoints that cannot be told from the first of their group."""
        return [[row.name for row in rows] for _, rows in groupby(self.ranking, lambda row: row.group)]

    @property
    def warnings(self) -> list[str]:
        """Those that all checkpoints share stand once."""
        lists = [stored.warnings for stored in self.results.values()]
        shared = [text for text in lists[0] if all(text in own for own in lists)]
        own = [
            f"{name}: {text}" for name, stored in self.results.items() for text in stored.warnings if text not in shared
        ]
        return list(dict.fromkeys([*self._notes, *shared, *self.criterion.warnings, *own]))

    def difference(self, name: str, other: str | None = None) -> Difference:
        """One checkpoint's metric minus another's, by default the baseline's, corrected for all pairs."""
        return self._standings.difference(str(name), self.baseline if other is None else str(other))

    def class_changes(self, name: str | None = None, limit: int = 5, other: str | None = None) -> list[Change]:
        """The classes whose AP gained and lost most from `other`, or the baseline, to `name`, or the `candidate`."""
        return class_changes(self._profile(other, self.baseline), self._profile(name, self.candidate), limit)

    def image_changes(self, name: str | None = None, limit: int = 5, other: str | None = None) -> list[Change]:
        """Likewise the images, by their false positives and missed objects at each checkpoint's best F1."""
        return image_changes(self._profile(other, self.baseline), self._profile(name, self.candidate), limit)

    def _profile(self, name: str | None, default: str) -> Profile:
        return self._profiles[_known(default if name is None else str(name), self._profiles)]

    def regressions(self, margin: float = 0.0, significant: bool = False) -> list[str]:
        """Those worse than the baseline by more than `margin`; if `significant`, with their whole interval."""
        require_margin(margin)
        if len(self.ranking) < 2:
            found = f"only the baseline {quote(self.baseline)}"
            raise InputError(f"{option_name('margin')}: found {found}, expected a checkpoint to test")
        if math.isnan(self._profiles[self.baseline].value):
            raise InputError(f"{self.metric} is undefined on this ground truth, so it cannot be a gate")
        if significant and not self.criterion.can_test:  # Such a gate would pass anything.
            raise InputError(self.criterion.warnings[0] + advice("Leave out {significant}.", lead=" "))

        def best_case(difference: Difference) -> float:
            values = difference.interval if significant else [difference.value]
            return max(self.criterion.sign * value for value in values)

        return [row.name for row in self.ranking if best_case(self.difference(row.name)) < -margin]

    def table(self) -> dict[str, list[Any]]:
        """The ranking as columns, with each checkpoint's difference from the baseline."""
        headings = ["rank", "name", self.metric, "low", "high", "group"]
        headings += ["difference", "difference_low", "difference_high", "p_value", "significant"]
        rows = []
        for row in self.ranking:
            difference = self.difference(row.name)
            standing = (row.rank, row.name, row.value, *row.interval, row.group)
            rows.append((*standing, difference.value, *difference.interval, difference.p_value, difference.significant))
        return dict(zip(headings, map(list, zip(*rows, strict=True)), strict=True))

    def tables(self) -> list[Table]:
        differences = [None if row.name == self.baseline else self.difference(row.name) for row in self.ranking]
        tables = [
            comparison_tables.ranking_table(self.ranking, differences, self.criterion, self.baseline, self.protocol)
        ]
        if self.candidate != self.baseline:
            tables += comparison_tables.change_tables(
                self.baseline, self.candidate, self.class_changes(), self.image_changes()
            )
        return tables

    def to_dict(self) -> dict[str, Any]:
        """What `detval compare --json` writes. Each entry of "results" is a stored result."""
        names = [row.name for row in self.ranking]
        changes = {
            name: {
                "classes": [change._asdict() for change in self.class_changes(name)],
                "images": [change._asdict() for change in self.image_changes(name)],
            }
            for name in names
            if name != self.baseline
        }
        document = {
            "protocol": self.protocol.name,
            "iou_type": self.protocol.iou_type,
            "settings": self.protocol.to_dict(),
            "fingerprint": self.results[self.baseline].fingerprint,
            "metric": self.metric,
            "higher_is_better": self.criterion.sign > 0,
            "baseline": self.baseline,
            "bootstrap": self.resampling.to_dict(),
            "ranking": [asdict(row) | {"difference": asdict(self.difference(row.name))} for row in self.ranking],
            "groups": self.groups,
            "pairs": [{"names": pair, **asdict(self.difference(*pair))} for pair in self._listed_pairs()],
            "changes": changes,
            "results": {name: stored.to_dict() for name, stored in self.results.items()},
            "sources": self.sources,
            "warnings": self.warnings,
        }
        return plain(versions() | document)

    def _listed_pairs(self) -> list[tuple[str, str]]:
        """All of a few checkpoints. Of many, each with the best, the first of its group, and the one above it."""
        names = [row.name for row in self.ranking]
        if len(names) <= _MOST_WITH_ALL_PAIRS:
            return list(combinations(names, 2))
        with_best = [(names[0], name) for name in names[1:]]
        with_first = [(first, name) for first, *others in self.groups for name in others]
        between_groups = pairwise(group[0] for group in self.groups)
        return list(dict.fromkeys([*with_best, *with_first, *between_groups, *pairwise(names)]))


def require_margin(margin: float) -> None:
    if not 0 <= margin <= 1:
        raise InputError(f"{option_name('margin')}: found {quote(margin)}, expected a share from 0 to 1, such as 0.005")


def _known(name: str, checkpoints: Iterable[str]) -> str:
    if name not in checkpoints:
        raise InputError(f"found the checkpoint {quote(name)}, expected one of {listing(checkpoints)}")
    return name


def natural_order(text: str) -> list[tuple[str, float]]:
    """A sort key under which epoch 2 comes before epoch 10."""
    return [(word.casefold(), float(digits or -1)) for word, digits in re.findall(r"(\D*)(\d*)", text)]


def name_checkpoints(paths: Iterable[Any]) -> dict[str, str]:
    """Paths in natural order, each under the part in which it differs from the others."""
    given = list(paths)
    if not all(map(is_path, given)):
        raise InputError("checkpoints: expected paths, or a mapping of names to detections")
    ordered = sorted({os.path.abspath(path): os.fspath(path) for path in given}.values(), key=natural_order)
    parts = [os.path.abspath(path).split(os.sep) for path in ordered]
    for end in (0, -1):
        while parts and min(map(len, parts)) > 1 and len({own[end] for own in parts}) == 1:
            parts = [own[1:] if end == 0 else own[:-1] for own in parts]
    names = ["/".join(own) for own in parts]
    short = [re.sub(r"\.(jsonl?|csv|tsv|pkl|zip|npy)(\.gz)?$", "", name, flags=re.IGNORECASE) for name in names]
    return dict(zip(short if len(set(short)) == len(short) else names, ordered, strict=True))


class Checkpoints(NamedTuple):
    sources: dict[str, Any]  # Detections or results, by name.
    baseline: str | None  # Its name, if one was given.
    warnings: list[str]


def find_checkpoints(
    checkpoints: Mapping[str, Annotations | Result] | Iterable[PathLike] | PathLike, baseline: PathLike | None = None
) -> Checkpoints:
    """What the arguments of `compare` stand for. A baseline's file need not be among the checkpoints."""
    warnings: list[str] = []
    if isinstance(checkpoints, Mapping):
        sources = {str(name): source for name, source in checkpoints.items()}
    else:
        paths = [checkpoints] if isinstance(checkpoints, str | os.PathLike) else list(checkpoints)
        paths, warnings = _with_saved_results(paths)
        is_file = is_path(baseline) and os.path.exists(baseline)
        sources = dict(name_checkpoints([*paths, baseline] if is_file else paths))
    if not sources:
        raise InputError("checkpoints: found none, expected one or more")
    require_sources(sources.values())
    if baseline is None or str(baseline) in sources:
        return Checkpoints(sources, None if baseline is None else str(baseline), warnings)
    by_path = {os.path.abspath(path): name for name, path in sources.items() if is_path(path)}
    return Checkpoints(sources, _known(by_path.get(os.path.abspath(str(baseline)), str(baseline)), sources), warnings)


def _with_saved_results(given: Iterable[PathLike]) -> tuple[list[PathLike], list[str]]:
    """A folder that `predict` or `benchmark` wrote stands for its results, and its other files for nothing."""
    paths: list[PathLike] = []
    warnings: list[str] = []
    for path in given:
        if is_path(path) and (saved := saved_results(path)) is not None:
            paths += saved.files.values()
            warnings += saved.warnings
        elif not (is_path(path) and is_bookkeeping(path)):
            paths.append(path)
    return paths, warnings


def require_no_scoring(options: Mapping[str, object]) -> None:
    """For checkpoints that are all scored already."""
    scoring = ("protocol", "iou_type", *only(EvaluationOptions, options))
    if given := [name for name in scoring if options.get(name) is not None]:
        raise InputError(f"{option_name(given[0])}: it applies to scoring, and results are given")


def _scored(name: str, source: Annotations | Result, task: Task | None) -> Result:
    if isinstance(source, Result):
        return source
    if task is None:
        raise InputError(f"ground_truth: found none, expected it, since {quote(name)} is detections and not a result")
    return task.score(source)


@takes(CompareOptions)
def compare(
    ground_truth: Annotations | None,
    checkpoints: Mapping[str, Annotations | Result] | Iterable[PathLike] | PathLike,
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Rank checkpoints by one metric, by default the headline AP, on shared resamples of the images.

    `checkpoints` maps names to detections in any form that `evaluate` takes, or lists paths, which are put in
    natural order. `baseline` is a name or a path, by default the first. The ground truth is loaded once, and one
    checkpoint is held in memory at a time. A `Result`, such as an `Evaluator`'s, may stand for detections. If all
    are results, `ground_truth` may be None.

    >>> runs = {epoch: f"datasets/sample/coco/{epoch}.json" for epoch in ("epoch_2", "epoch_12")}
    >>> compare("datasets/sample/coco/instances.json", runs).groups
    [['epoch_12'], ['epoch_2']]
    """
    found, resampling = find_checkpoints(checkpoints, options.get("baseline")), Resampling.of(options)
    metric, task = options.get("metric"), None
    if ground_truth is None:
        require_no_scoring({"protocol": protocol, "iou_type": iou_type, **options})
    else:
        task = Task.prepare(ground_truth, protocol, iou_type, options)
        chosen_metrics(task.protocol, metric)
    sources = track(found.sources.items(), "Checkpoints", len(found.sources))
    entries = {name: Entry.of(_scored(name, source, task), resampling, metric) for name, source in sources}
    if task is not None:
        task.require_applied(own.choices["detections"] for own in entries.values() if "detections" in own.choices)
    return Comparison(entries, found.baseline, found.warnings)
