"""Which files of a folder are entries, and whose they are."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple, TypeVar

from detval.challenge.intake import is_note, is_stray
from detval.data.join.lookup import folded
from detval.errors import InputError, listing, quote
from detval.io.files import open_file
from detval.io.tables import Spreadsheet, read_table
from detval.runtime.output import PathLike
from detval.workflows.compare import natural_order

Value = TypeVar("Value")

_SUFFIXES = re.compile(r"(\.(jsonl?|csv|tsv|zip))?(\.gz)?$", re.IGNORECASE)
_HEADINGS = {
    "submission": ("submission", "entry", "file", "filename", "path", "name"),
    "team": ("team", "teamname", "participant", "user"),
    "time": ("time", "timestamp", "date", "submitted", "submittedat"),
    "final": ("final", "isfinal", "chosen", "selected"),
}
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "1", "x", "final"), True),
    **dict.fromkeys(("no", "n", "false", "0", ""), False),
}


class Entries(NamedTuple):
    paths: dict[str, Path]  # By name, in natural order.
    notes: list[str]  # The files beside them that are for people.


class Listing(NamedTuple):
    """What a manifest says of one entry."""

    team: str
    time: datetime | None
    is_final: bool


def entries_in(folder: PathLike, *organisers: PathLike | None) -> Entries:
    """All but the `organisers` files. Each is named without its suffix, unless another would then have that name."""
    try:
        names = sorted((name for name in os.listdir(folder) if not is_stray(name)), key=lambda n: (natural_order(n), n))
    except OSError as error:
        raise InputError(f"{folder}: expected a folder of submissions: {error.strerror}") from error
    own = {os.path.realpath(path) for path in organisers if path is not None}
    names = [name for name in names if os.path.join(os.path.realpath(folder), name) not in own]
    notes = dict.fromkeys(name for name in names if is_note(name) and not Path(folder, name).is_dir())
    stems = {name: _SUFFIXES.sub("", name, count=1) for name in names if name not in notes}
    uses = Counter([*stems, *(stem for name, stem in stems.items() if stem != name)])
    return Entries({stem if uses[stem] == 1 else name: Path(folder, name) for name, stem in stems.items()}, [*notes])


class Manifest(NamedTuple):
    listings: dict[str, Listing]  # By the entry's name, from the earliest on. Without times, in the order of the rows.
    warnings: list[str]


def read_manifest(path: PathLike, entries: Mapping[str, Path]) -> Manifest:
    def is_header(names: list[str]) -> bool:
        return all(set(names) & set(_HEADINGS[role]) for role in ("submission", "team"))

    table = read_table(open_file(path), is_header, "the columns submission and team, and perhaps time and final")
    known = {own.name: name for name, own in entries.items()} | {name: name for name in entries}

    def entry(text: str) -> str | None:
        return known.get(text.replace("\\", "/").rstrip("/").rpartition("/")[2])

    names = _column(table, "submission", entry, f"one of the submissions: {listing(entries)}") or []
    teams = _column(table, "team", lambda text: text or None, "a team's name") or []
    times = _column(table, "time", as_time, "a time such as 2026-05-31 17:30 or 2026-05-31T17:30:00+02:00")
    finals = _column(table, "final", lambda text: _ANSWERS.get(text.casefold()), "yes or no")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path}: found {quote(repeated[0])} in several rows, expected one row for each submission")
    spellings: dict[str, str] = {}
    for team in teams:
        if (other := spellings.setdefault(folded(team), team)) != team:
            raise InputError(
                f"{path}: found the teams {quote(other)} and {quote(team)}, expected one spelling for each"
            )

    listings = {}
    for row in sorted(range(len(table)), key=times.__getitem__) if times else range(len(table)):
        listings[names[row]] = Listing(teams[row], times[row] if times else None, bool(finals and finals[row]))
    warnings = []
    used = {name for own in _HEADINGS.values() for name in own}
    if others := [heading for heading, name in zip(table.headings, table.names, strict=True) if name not in used]:
        warnings.append(f"The manifest's columns {listing(others)} are not read. It may have {', '.join(_HEADINGS)}.")
    if unlisted := [name for name in entries if name not in listings]:
        warnings.append(f"Not ranked, for the manifest does not list them: {listing(unlisted, len(unlisted))}.")
    return Manifest(listings, warnings)


def as_time(text: str) -> datetime | None:
    """An ISO 8601 date or time, in UTC. One without a zone is taken to be in UTC."""
    try:
        time = datetime.fromisoformat(re.sub(r" ?(Z|UTC)$", "+00:00", text.replace("/", "-")))
        return time.astimezone(timezone.utc) if time.tzinfo else time.replace(tzinfo=timezone.utc)
    except (ValueError, OverflowError):
        return None


def _column(table: Spreadsheet, role: str, parse: Callable[[str], Value | None], expected: str) -> list[Value] | None:
    """None if the table has no such column. `parse` gives None for a cell that it cannot read."""
    if (column := table.find(role, _HEADINGS[role])) is None:
        return None
    values = []
    for row, text in enumerate(table.texts(column)):
        if (value := parse(text)) is None:
            raise table.origin.fault(row, table.headings[column], quote(text), expected)
        values.append(value)
    return values
