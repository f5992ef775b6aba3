"""`rank`: scores a folder of submissions, and sets them in order."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from detval.analysis.bootstrap import Resampling
from detval.analysis.standings import Criterion
from detval.challenge.entries import Listing, entries_in, read_manifest
from detval.challenge.folder import Challenge
from detval.challenge.judging import Judge, Outcomes
from detval.challenge.leaderboard import Leaderboard
from detval.challenge.scoring import match_nothing
from detval.challenge.teams import choose_entries
from detval.errors import listing
from detval.options import RankOptions, Unpack
from detval.runtime.declared import takes
from detval.runtime.output import PathLike


@takes(RankOptions)
def rank(challenge: PathLike | Challenge, submissions: PathLike, **options: Unpack[RankOptions]) -> Leaderboard:
    """Rank each file or folder in `submissions` on the public images, or on the private ones.

    With a `manifest`, each team has one row. A submission whose content was scored before is not scored again.
    """
    challenge = Challenge.open(challenge)
    challenge = replace(challenge, kit=challenge.kit.with_threads(options.get("threads")))
    private, manifest = bool(options.get("private")), options.get("manifest")
    metric = options.get("metric") or challenge.kit.metric
    resampling = Resampling.of({**options, "groups": challenge.groups})
    store = Path(options.get("store") or challenge.path / "scores")

    def judge(side: bool) -> Judge:
        return Judge(challenge, side, Criterion(match_nothing(challenge, side), metric, resampling), store)

    own_judge = judge(private)
    paths, notes = entries_in(submissions, manifest, store)
    warnings = [f"Not ranked, for they are notes: {listing(notes, len(notes))}."] if notes else []
    if metric != challenge.kit.metric:
        warnings.append(
            f"This ranking is by {metric}, but the kit tells participants that {challenge.kit.metric} ranks."
        )
    if manifest is None:
        return Leaderboard(own_judge, own_judge.outcomes(paths), warnings)

    listings, of_manifest = read_manifest(manifest, paths)
    return _rank_teams(judge(False) if private else own_judge, own_judge, paths, listings, warnings + of_manifest)


def _rank_teams(
    public_judge: Judge, judge: Judge, paths: Mapping[str, Path], listings: Mapping[str, Listing], warnings: list[str]
) -> Leaderboard:
    """Only the entries that are chosen ever meet the private images."""
    outcomes = public_judge.outcomes({name: paths[name] for name in listings})
    public_ranks = public_judge.criterion.ranks({name: own.estimate.value for name, own in outcomes.scored.items()})
    teams, of_choice = choose_entries(listings, public_ranks, final=judge.private)
    if judge.private:
        final = judge.outcomes({team.submission: paths[team.submission] for team in teams.values()})
        outcomes = Outcomes(final.scored, outcomes.refused | final.refused)
    return Leaderboard(judge, outcomes, warnings + of_choice, teams)
