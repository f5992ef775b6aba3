"""Chooses the entry that stands for each team. It is given no private score, so none can sway the choice."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from detval.challenge.entries import Listing
from detval.errors import listing, quote


class Team(NamedTuple):
    submission: str  # The entry that stands for it.
    time: datetime | None
    public_rank: int  # Among the teams, by its best public entry.


def choose_entries(
    listings: Mapping[str, Listing], public_ranks: Mapping[str, int], final: bool
) -> tuple[dict[str, Team], list[str]]:
    """The teams in the order of their entries' times, and warnings.

    `public_ranks` has the valid entries from the best down, and among equals from the earliest. A team's entry is its
    first there. For the `final` board it is the first of those that the team has marked, if any is valid.
    """
    valid: dict[str, list[str]] = {}
    for name in public_ranks:
        valid.setdefault(listings[name].team, []).append(name)
    first_with: dict[int, int] = {}  # For an entry's rank: the rank of the teams whose best entry has it.
    teams, warnings = {}, []
    for place, (team, names) in enumerate(valid.items(), 1):
        marked = [name for name in names if final and listings[name].is_final]
        if len(marked) > 1:
            warnings.append(f"{quote(team)} marked {listing(marked)} as final. The best of them in public counts.")
        chosen = (marked or names)[0]
        teams[team] = Team(chosen, listings[chosen].time, first_with.setdefault(public_ranks[names[0]], place))
    for name, own in listings.items():
        if final and own.is_final and name not in public_ranks and own.team in teams:
            instead = quote(teams[own.team].submission)
            warnings.append(f"The final entry of {quote(own.team)}, {quote(name)}, is refused. {instead} counts.")
    if absent := [team for team in dict.fromkeys(own.team for own in listings.values()) if team not in teams]:
        warnings.append(f"Not ranked, for lack of a valid entry: {listing(absent, len(absent))}.")
    order = {name: position for position, name in enumerate(listings)}
    return dict(sorted(teams.items(), key=lambda item: order[item[1].submission])), warnings
