"""The tables that show a comparison of checkpoints."""

from collections.abc import Sequence

from detval.analysis.changes import Change
from detval.analysis.standings import Criterion, Difference, Standing
from detval.display.result_tables import describe
from detval.display.table import Table
from detval.engine.protocol import Protocol


def ranking_table(
    ranking: Sequence[Standing],
    differences: Sequence[Difference | None],
    criterion: Criterion,
    baseline: str,
    protocol: Protocol,
) -> Table:
    interval = f"{criterion.resampling.confidence:.0%} interval"
    rows = [
        [
            row.rank,
            row.name,
            row.value,
            row.interval,
            row.group,
            *((d.value, d.interval, d.p_value) if d else [None] * 3),
        ]
        for row, d in zip(ranking, differences, strict=True)
    ]
    note = f"Differences are from {baseline}. {criterion.note('checkpoint')}"
    headings = ["rank", "checkpoint", criterion.metric, interval, "group", "difference", f"its {interval}", "p"]
    return Table(f"Ranking: {describe(protocol)}", headings, rows, note)


def change_tables(baseline: str, candidate: str, classes: Sequence[Change], images: Sequence[Change]) -> list[Table]:
    mistakes = "Mistakes are false positives and missed objects, at each checkpoint's own best F1."
    tables = [
        Table("The classes that gained and lost most AP", ["class", baseline, candidate, "gain"], classes),
        Table("The images whose mistakes changed most", ["image", baseline, candidate, "fewer"], images, mistakes),
    ]
    return [table for table in tables if table.rows]
