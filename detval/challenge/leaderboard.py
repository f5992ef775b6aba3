"""A ranking of submissions, as tables, JSON and a static page."""

import html
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from detval.analysis.standings import Standing, Standings
from detval.challenge.folder import split_name
from detval.challenge.judging import Judge, Outcomes
from detval.challenge.teams import Team
from detval.challenge.templating import filled
from detval.display.result_tables import describe
from detval.display.table import ShownAsTables, Table, printable, shown
from detval.io.documents import plain
from detval.stored.result import require_comparable
from detval.stored.versions import versions


class Leaderboard(ShownAsTables):
    """`ranking` lists the submissions, or the `teams`, from the best down, and `results` holds each row's numbers.

    `refused` has the problems of the submissions that could not be scored, and `entry_warnings` the warnings of the
    others. `warnings` are about the board itself. It keeps nothing of the annotations, and no score of the other split.
    """

    def __init__(
        self, judge: Judge, outcomes: Outcomes, warnings: Iterable[str], teams: Mapping[str, Team] | None = None
    ) -> None:
        challenge, criterion = judge.challenge, judge.criterion
        self.name, self.protocol = challenge.kit.name, challenge.kit.protocol
        self.split, self.fingerprint = split_name(judge.private), challenge.split_fingerprint(judge.private)
        self.metric, self.higher_is_better, self.bootstrap = criterion.metric, criterion.sign > 0, judge.settings
        self.refused, self.warnings = outcomes.refused, [*warnings, *criterion.warnings]
        self.entry_warnings = {
            name: own.stored.warnings for name, own in outcomes.scored.items() if own.stored.warnings
        }
        self.teams, entries = None, outcomes.scored
        if teams is not None:
            self.teams = {name: team for name, team in teams.items() if team.submission in entries}
            entries = {name: entries[team.submission] for name, team in self.teams.items()}
        self.results = {name: entry.stored for name, entry in entries.items()}
        if entries:
            require_comparable(self.results)
        self.ranking: list[Standing] = Standings({name: own.estimate for name, own in entries.items()}, criterion).rows
        self._note = criterion.note("submission" if teams is None else "team")
        self._shows_moves = teams is not None and judge.private

    def _of_team(self, row: Standing) -> dict[str, Any]:
        """What a manifest adds to a row. A move is the number of places gained."""
        if self.teams is None:
            return {}
        team = self.teams[row.name]
        fields = {"team": row.name, "submission": team.submission, "time": team.time and team.time.isoformat()}
        moves = {"public_rank": team.public_rank, "move": team.public_rank - row.rank}
        return fields | moves if self._shows_moves else fields

    def table(self) -> dict[str, list[Any]]:
        """As columns, with the refused submissions last."""
        rows: list[dict[str, Any]] = [
            {"rank": row.rank, "name": row.name, self.metric: row.value, "group": row.group, "status": "scored"}
            | {"low": row.interval[0], "high": row.interval[1], "warnings": " ".join(self.results[row.name].warnings)}
            | self._of_team(row)
            for row in self.ranking
        ]
        rows += [
            {"name": name, "status": "refused", "problems": "; ".join(problem.heading for problem in problems)}
            for name, problems in self.refused.items()
        ]
        headings = ["rank", "name", self.metric, "low", "high", "group", "status", "problems", "warnings"]
        headings += self._of_team(self.ranking[0]) if self.ranking else ()
        return {heading: [_printable(row.get(heading)) for row in rows] for heading in headings}

    def tables(self) -> list[Table]:
        refusals = [
            [name, problem.heading, problem.examples[0]] for name, own in self.refused.items() for problem in own
        ]
        warnings = [[name, text] for name, own in self.entry_warnings.items() for text in own]
        others = [
            Table("Refused", ["submission", "problems", "example"], refusals),
            Table("Warnings", ["submission", "warning"], warnings),
        ]
        return [self._ranking_table(), *(table for table in others if table.rows)]

    def _ranking_table(self) -> Table:
        interval = f"{self.bootstrap['confidence']:.0%} interval"
        headings = ["rank", "submission" if self.teams is None else "team", self.metric, interval, "group"]
        rows: list[list[Any]] = [[row.rank, row.name, row.value, row.interval, row.group] for row in self.ranking]
        if self.teams is not None:
            headings += ["submission", *(["public rank", "move"] if self._shows_moves else [])]
            for cells, own in zip(rows, map(self._of_team, self.ranking), strict=True):
                cells.append(own["submission"])
                if self._shows_moves:
                    cells += [own["public_rank"], f"{own['move']:+}" if own["move"] else "0"]
        title = f"{self.name}, {self.split} ranking: {describe(self.protocol)}"
        return Table(title, headings, rows, self._note if rows else "No submission has been scored.")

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
            "higher_is_better": self.higher_is_better,
            "bootstrap": self.bootstrap,
            "ranking": [asdict(row) | self._of_team(row) for row in self.ranking],
            "refused": [{"name": name, "problems": list(map(asdict, own))} for name, own in self.refused.items()],
            "results": {name: stored.to_dict() for name, stored in self.results.items()},
            "entry_warnings": self.entry_warnings,
            "warnings": self.warnings,
        }
        return plain(versions() | document)

    def html(self) -> str:
        """One page, with no script and nothing to fetch."""
        ranking, *others = self.tables()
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
            refused="".join(table.html() for table in others),
            version=versions()["detval_version"],
            fingerprint=self.fingerprint[:16],
        )


def _printable(cell: Any) -> Any:
    return printable(cell) if isinstance(cell, str) else cell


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
