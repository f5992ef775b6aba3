"""`compare`: any number of checkpoints, ranked with paired uncertainty."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from detval.analysis.bootstrap import Resampling
from detval.analysis.changes import Change, Profile, class_changes, image_changes
from detval.analysis.image_groups import ImageGroups
from detval.analysis.standings import Difference, Standing, Standings
from detval.api import Task, require_sources
from detval.display import comparison_tables
from detval.display.table import ShownAsTables, Table
from detval.engine.protocol import Protocol
from detval.errors import InputError, listing, quote
from detval.io.documents import plain
from detval.io.readings import Choices
from detval.options import Annotations, EvaluationOptions, Unpack
from detval.result import Result
from detval.runtime.declared import is_path, takes
from detval.runtime.output import PathLike
from detval.runtime.progress import track
from detval.stored.result import StoredResult, require_comparable
from detval.stored.versions import versions


@dataclass(frozen=True, eq=False)
class Entry:
    """What a comparison keeps of one checkpoint."""

    metric: str
    stored: StoredResult
    profile: Profile
    choices: dict[str, Choices]

    @staticmethod
    def of(result: Result, resampling: Resampling, metric: str | None = None) -> "Entry":
        profile = Profile.of(result, metric or result.headline, resampling)
        choices = {side: replace(own, reread=None) for side, own in result.choices.items()}
        return Entry(metric or result.headline, result.stored(profile.intervals), profile, choices)


class Comparison(ShownAsTables):
    """`ranking` lists the checkpoints from the best down, and `results` holds each one's numbers."""

    def __init__(self, entries: Mapping[str, Entry], baseline: str | None = None) -> None:
        self.results = {name: entry.stored for name, entry in entries.items()}
        require_comparable(self.results)
        self.baseline = next(iter(entries)) if baseline is None else _known(baseline, entries)
        first = entries[self.baseline]
        self.metric = first.metric
        self.protocol = first.stored.protocol
        self.resampling = first.profile.intervals.resampling
        self._profiles = {name: entry.profile for name, entry in entries.items()}
        self._standings = Standings(
            {name: profile.value for name, profile in self._profiles.items()},
            {name: profile.intervals.samples[self.metric] for name, profile in self._profiles.items()},
            self.resampling.confidence,
            first.profile.intervals.units,
        )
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
        count = self.ranking[-1].group
        return [[row.name for row in self.ranking if row.group == group] for group in range(1, count + 1)]

    @property
    def warnings(self) -> list[str]:
        """Those that all checkpoints share stand once."""
        lists = [stored.warnings for stored in self.results.values()]
        shared = [text for text in lists[0] if all(text in own for own in lists)]
        own = [
            f"{name}: {text}" for name, stored in self.results.items() for text in stored.warnings if text not in shared
        ]
        return shared + own

    def difference(self, name: str, other: str | None = None) -> Difference:
        """One checkpoint's metric minus another's, by default the baseline's, corrected for all pairs."""
        return self._standings.difference(str(name), self.baseline if other is None else str(other))

    def class_changes(self, name: str | None = None, limit: int = 5) -> list[Change]:
        """The classes whose AP gained and lost most from the baseline to a checkpoint, by default `candidate`."""
        return class_changes(*self._pair(name), limit)

    def image_changes(self, name: str | None = None, limit: int = 5) -> list[Change]:
        """Likewise the images, by their false positives and missed objects at each checkpoint's best F1."""
        return image_changes(*self._pair(name), limit)

    def _pair(self, name: str | None) -> tuple[Profile, Profile]:
        return self._profiles[self.baseline], self._profiles[
            _known(self.candidate if name is None else str(name), self._profiles)
        ]

    def regressions(self, margin: float = 0.0, significant: bool = False) -> list[str]:
        """The checkpoints below the baseline by more than `margin`; if `significant`, with their whole interval."""
        if not 0 <= margin <= 1:
            raise InputError(f"margin: found {quote(margin)}, expected a share from 0 to 1, such as 0.005")
        if len(self.ranking) < 2:
            raise InputError(f"margin: found only the baseline {quote(self.baseline)}, expected a checkpoint to test")
        if self._profiles[self.baseline].value != self._profiles[self.baseline].value:
            raise InputError(f"{self.metric} is undefined on this ground truth, so it cannot be a gate")
        differences = {row.name: self.difference(row.name) for row in self.ranking}
        return [name for name, d in differences.items() if (d.interval[1] if significant else d.value) < -margin]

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
            comparison_tables.ranking_table(
                self.ranking, differences, self.metric, self.baseline, self.protocol, self.resampling
            )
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
        pairs = [(name, other) for position, name in enumerate(names) for other in names[position + 1 :]]
        document = {
            "protocol": self.protocol.name,
            "iou_type": self.protocol.iou_type,
            "settings": self.protocol.to_dict(),
            "fingerprint": self.results[self.baseline].fingerprint,
            "metric": self.metric,
            "baseline": self.baseline,
            "bootstrap": self.resampling.to_dict(),
            "ranking": [asdict(row) | {"difference": asdict(self.difference(row.name))} for row in self.ranking],
            "groups": self.groups,
            "pairs": [{"names": pair, **asdict(self.difference(*pair))} for pair in pairs],
            "changes": changes,
            "results": {name: stored.to_dict() for name, stored in self.results.items()},
            "sources": self.sources,
            "warnings": self.warnings,
        }
        return plain(versions() | document)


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


@takes(EvaluationOptions)
def compare(
    ground_truth: Annotations,
    checkpoints: Mapping[str, Annotations] | Iterable[PathLike] | PathLike,
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    *,
    metric: str | None = None,
    baseline: PathLike | None = None,
    bootstrap: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    groups: ImageGroups | None = None,
    **options: Unpack[EvaluationOptions],
) -> Comparison:
    """Rank checkpoints by one metric, by default the headline AP, on shared resamples of the images.

    `checkpoints` maps names to detections in any form that `evaluate` takes, or lists paths, which are put in
    natural order. `baseline` is a name or a path, by default the first. The ground truth is loaded once, and one
    checkpoint is held in memory at a time. The other arguments are those of `evaluate` and `Result.bootstrap`.

    >>> runs = {epoch: f"datasets/sample/coco/{epoch}.json" for epoch in ("epoch_2", "epoch_12")}
    >>> compare("datasets/sample/coco/instances.json", runs).groups
    [['epoch_12'], ['epoch_2']]
    """
    if isinstance(checkpoints, Mapping):
        sources = {str(name): source for name, source in checkpoints.items()}
    else:
        paths = [checkpoints] if isinstance(checkpoints, str | os.PathLike) else list(checkpoints)
        is_file = baseline is not None and os.path.exists(baseline)
        sources = dict(name_checkpoints([*paths, baseline] if is_file else paths))
    if not sources:
        raise InputError("checkpoints: found none, expected one or more")
    if baseline is not None:
        named = (
            name
            for name, path in sources.items()
            if is_path(path) and os.path.abspath(path) == os.path.abspath(str(baseline))
        )
        baseline = _known(str(baseline) if str(baseline) in sources else next(named, str(baseline)), sources)
    resampling = Resampling(bootstrap, seed, confidence, groups)
    require_sources(sources.values())
    task = Task.prepare(ground_truth, protocol, iou_type, options)
    named_sources = track(sources.items(), "Checkpoints", len(sources))
    entries = {name: Entry.of(task.score(source), resampling, metric) for name, source in named_sources}
    task.require_applied(entry.choices["detections"] for entry in entries.values() if "detections" in entry.choices)
    return Comparison(entries, None if baseline is None else str(baseline))
