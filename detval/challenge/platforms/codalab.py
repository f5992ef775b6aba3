"""CodaLab Competitions: the parts of a competition."""

from detval.challenge.platforms.competition import DIGITS, Competition, Files, Upload, yaml_text


def upload(competition: Competition) -> Upload:
    board = {"label": "Results", "rank": 1}
    columns = {
        column.key: {
            "leaderboard": board,
            "label": column.title,
            "rank": rank,
            "sort": "desc" if column.higher_is_better else "asc",
            "numeric_format": DIGITS,
        }
        for rank, column in enumerate(competition.columns, 1)
    }
    files: Files = {
        "scoring_program.zip": competition.scoring_program("metadata", "python3 $program/scoring.py $input $output"),
        "leaderboard.yaml": yaml_text({"leaderboard": {"leaderboards": {"Results": board}, "columns": columns}}),
    }
    return Upload(files, competition.references(waits_for_end=True))
