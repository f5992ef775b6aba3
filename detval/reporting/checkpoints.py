"""The section on several checkpoints: their ranking, and the best against each of the others."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from detval.analysis.changes import Change
from detval.analysis.standings import Difference
from detval.charts.chart import range_of
from detval.charts.scores import by_epoch
from detval.display.table import Table, printable, shown
from detval.errors import plural
from detval.reporting.album import Album, Card
from detval.reporting.blocks import Link, TableBlock, Widget, address, script_rows
from detval.reporting.figures import Figure
from detval.reporting.marks import Artist, Drawing
from detval.reporting.page import Section
from detval.reporting.pictures import image_name
from detval.reporting.sections import what_was_read
from detval.result import Result
from detval.workflows.compare import Comparison

_MOST_PICTURED = 12  # Each is scored once more.
_IMAGES_EACH_WAY = 2
_MOST_NAMED = 3


def comparison_section(comparison: Comparison, epochs: Mapping[str, tuple[str, float]]) -> Section:
    ranking, interval = comparison.tables()[0], f"{comparison.resampling.confidence:.0%} interval"
    ranking = ranking.starting_with(["checkpoint", comparison.metric, interval])
    scale = range_of(np.array([row.interval for row in comparison.ranking]), margin=0.01)
    caption = "The bands are intervals. They may overlap where a gap is real, since all share the same images."
    sources = Table("What was read", ["source"], [[line] for line in what_was_read(comparison.sources)])
    has_epochs = len(epochs) > 1
    blocks = [
        TableBlock(replace(ranking, title="Ranking"), bars=interval, scale=scale),
        Figure(by_epoch(comparison.ranking, comparison.metric, epochs), caption, is_half=False) if has_epochs else None,
        _gaps(comparison, interval),
        Widget("rival_view", {"best": printable(comparison.ranking[0].name)}),
        TableBlock(sources, is_folded=True),
    ]
    return Section("Checkpoints", "Checkpoints", _verdict(comparison), blocks)


def _verdict(comparison: Comparison) -> str:
    best, *others = (row.name for row in comparison.ranking)
    if not comparison.criterion.can_test:
        return f"{best} ranks first, but there is too little data to say whether that is more than chance."
    level = [name for name in others if not comparison.difference(best, name).significant]
    if not level:
        return f"{best} is ahead of every other checkpoint by more than chance would explain."
    more = f" and {len(level) - _MOST_NAMED:,} more" if len(level) > _MOST_NAMED else ""
    return f"{best} ranks first, but cannot be told from {', '.join(level[:_MOST_NAMED])}{more}."


def _lead_over(name: str, comparison: Comparison) -> Difference:
    """The best checkpoint's, which is positive even where a lower metric is better."""
    best = comparison.ranking[0].name
    return comparison.difference(best, name) if comparison.criterion.sign > 0 else comparison.difference(name, best)


def _gaps(comparison: Comparison, interval: str) -> TableBlock:
    best, *others = (row.name for row in comparison.ranking)
    gaps = {name: _lead_over(name, comparison) for name in others}
    can_test = comparison.criterion.can_test
    rows = [
        [
            Link.to(name, address("rival", name=name)),
            gap.value,
            gap.significant if can_test else None,
            gap.interval,
            gap.p_value,
        ]
        for name, gap in gaps.items()
    ]
    note = "A gap is real if its interval leaves out 0. The intervals are paired, and corrected for all pairs."
    table = Table(f"The lead of {best} in {comparison.metric}", ["over", "gap", "real", interval, "p"], rows, note)
    ends = np.array([0.0, *(end for gap in gaps.values() for end in gap.interval)])
    return TableBlock(table, bars=interval, scale=range_of(ends, margin=0.01))


def rival_views(
    comparison: Comparison, best: Result, score: Callable[[str], Result], album: Album
) -> list[dict[str, object]]:
    """For the script. `score` gives a checkpoint's result again, since a comparison keeps no matches."""
    leader, *others = (row.name for row in comparison.ranking)
    pictured = {comparison.baseline, *others[:_MOST_PICTURED]} if best.has_inputs else set()
    position = {str(key): image for image, key in enumerate(best.scope.images.ids)}
    views: list[dict[str, object]] = []
    draw_best = _drawer(best)
    for name in others:
        changes = comparison.image_changes(leader, _IMAGES_EACH_WAY, name)
        files = [image_name(best.scope.images, position[change.name]) for change in changes]
        cards = []
        if name in pictured and changes:
            draw_rival = _drawer(score(name))
            for change, file in zip(changes, files, strict=True):
                image = position[change.name]
                cards.append(Card(file, leader, f"{plural(int(change.after), 'mistake')}.", draw_best(image)))
                cards.append(Card(file, name, f"{plural(int(change.before), 'mistake')}.", draw_rival(image)))
        views.append(
            {
                "name": printable(name),
                "verdict": printable(_gap_text(name, comparison)),
                "classes": script_rows([_row(own.name, own) for own in comparison.class_changes(leader, 5, name)]),
                "images": script_rows(list(map(_row, files, changes))),
                "cards": album.add(cards),
            }
        )
    return views


def _drawer(result: Result) -> Callable[[int], Drawing]:
    """At the IoU and the score at which a comparison counts an image's mistakes."""
    return Artist(result, None, result.operating_point().threshold).whole


def _row(name: str, change: Change) -> list[object]:
    return [name, change.gain, change.after, change.before]


def _gap_text(name: str, comparison: Comparison) -> str:
    gap = _lead_over(name, comparison)
    text = f"{comparison.ranking[0].name} leads {name} by {shown(gap.value)} in {comparison.metric}"
    if not comparison.criterion.can_test:
        return f"{text}."
    verdict = "more than chance would explain" if gap.significant else "which chance could explain"
    return f"{text} ({comparison.resampling.confidence:.0%} interval {shown(gap.interval)}), {verdict}."
