"""A ranking of submissions, as tables, JSON and a static page."""

import html
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from detval.analysis.standings import Criterion, Estimate, Standing, Standings
from detval.challenge.folder import Challenge, split_name
from detval.challenge.problems import Problem
from detval.challenge.templating import filled
from detval.display.result_tables import describe
from detval.display.table import ShownAsTables, Table, printable, shown
from detval.io.documents import plain
from detval.stored.result import StoredResult, require_comparable
from detval.stored.versions import versions


class Entry(NamedTuple):
    stored: StoredResult
    estimate: Estimate


class Leaderboard(ShownAsTables):
    """`ranking` lists the scored submissions from the best down, `results` holds their numbers, and `refused`
    the problems of the others. It keeps nothing of the annotations, and no score of the other split."""

    def __init__(
        self,
        challenge: Challenge,
        private: bool,
        criterion: Criterion,
        entries: Mapping[str, Entry],
        refused: Mapping[str, list[Problem]],
    ) -> None:
        self.name, self.protocol = challenge.kit.name, challenge.kit.protocol
        self.split, self.fingerprint = split_name(private), challenge.split_fingerprint(private)
        self.metric, self.bootstrap, self.refused = criterion.metric, criterion.resampling.to_dict(), dict(refused)
        self.note = criterion.note("submission")
        self.results = {name: entry.stored for name, entry in entries.items()}
        self.ranking: list[Standing] = []
        if entries:
            require_comparable(self.results)
            self.ranking = Standings({name: entry.estimate for name, entry in entries.items()}, criterion).rows

    def table(self) -> dict[str, list[Any]]:
        """As columns, with the refused submissions last."""
        headings = ("rank", "name", self.metric, "low", "high", "group", "status", "problems")
        rows: list[tuple[Any, ...]] = [
            (row.rank, printable(row.name), row.value, *row.interval, row.group, "scored", "") for row in self.ranking
        ]
        rows += [
            (None, printable(name), *[None] * 4, "refused", "; ".join(problem.heading for problem in problems))
            for name, problems in self.refused.items()
        ]
        return {heading: [row[column] for row in rows] for column, heading in enumerate(headings)}

    def tables(self) -> list[Table]:
        headings = ["rank", "submission", self.metric, f"{self.bootstrap['confidence']:.0%} interval", "group"]
        rows = [[row.rank, row.name, row.value, row.interval, row.group] for row in self.ranking]
        title = f"{self.name}, {self.split} ranking: {describe(self.protocol)}"
        refusals = [
            [name, problem.heading, problem.examples[0]] for name, own in self.refused.items() for problem in own
        ]
        refused = [Table("Refused", ["submission", "problems", "example"], refusals)] if refusals else []
        return [Table(title, headings, rows, self.note if rows else "No submission has been scored."), *refused]

    def to_dict(self) -> dict[str, Any]:
        """What `detval challenge rank --json` writes. Each entry of "results" is a stored result."""
        document = {
            "name": self.name,
            "split": self.split,
            "protocol": self.protocol.name,
            "iou_type": self.protocol.iou_type,
            "settings": self.protocol.to_dict(),
            "fingerprint": self.fingerprint,
            "metric": self.metric,
            "bootstrap": self.bootstrap,
            "ranking": list(map(asdict, self.ranking)),
            "refused": [{"name": name, "problems": list(map(asdict, own))} for name, own in self.refused.items()],
            "results": {name: stored.to_dict() for name, stored in self.results.items()},
        }
        return plain(versions() | document)

    def html(self) -> str:
        """One page, with no script and nothing to fetch."""
        ranking, *refused = self.tables()
        ends = [end for row in self.ranking for end in (row.value, *row.interval) if math.isfinite(end)]
        low, high = min(ends, default=0.0), max(ends, default=1.0)
        rows = (
            f'<tr class="{"odd" if row.group % 2 else "even"}">'
            + "".join(f"<td>{_text(cell)}</td>" for cell in cells)
            + f"<td>{_bar(row, low, high)}</td></tr>"
            for row, cells in zip(self.ranking, ranking.rows, strict=True)
        )
        return filled(
            "leaderboard.html",
            name=_text(self.name),
            split=self.split,
            protocol=_text(describe(self.protocol)),
            headings="".join(f"<th>{_text(heading)}</th>" for heading in ranking.headings),
            rows="\n".join(rows),
            note=_text(ranking.note),
            refused="".join(table.html() for table in refused),
            version=versions()["detval_version"],
            fingerprint=self.fingerprint[:16],
        )


def _text(cell: Any) -> str:
    return html.escape(shown(cell))


def _bar(row: Standing, low: float, high: float) -> str:
    """The interval and the score, on a scale that all rows share."""
    start, middle, end = (100 * (x - low) / (high - low or 1) for x in (row.interval[0], row.value, row.interval[1]))
    if not math.isfinite(start + middle + end):
        return ""
    return (
        f'<svg aria-hidden="true"><line x1="{start:.1f}%" x2="{end:.1f}%" y1="8" y2="8"/>'
        f'<circle cx="{middle:.1f}%" cy="8" r="4"/></svg>'
    )
