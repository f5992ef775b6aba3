"""Codabench: one bundle, in version 2 of its format."""

from datetime import datetime, timedelta
from typing import Any

from detval.challenge.platforms.competition import (
    DIGITS,
    SUBMISSIONS_IN_ALL,
    SUBMISSIONS_PER_DAY,
    Competition,
    Files,
    Upload,
    reference_name,
    yaml_text,
)
from detval.challenge.wheel import zipped

_COMMAND = "python3 /app/program/scoring.py /app/input/ /app/output/"
_LONGEST_TITLE, _LONGEST_COLUMN = 256, 36
_SECONDS_TO_SCORE = 600
_MOMENT = timedelta(minutes=1)


def upload(competition: Competition) -> Upload:
    """Beside the bundle lie the parts that an organiser replaces in a running competition."""
    program: Files = {"scoring_program.zip": competition.scoring_program("metadata.yaml", _COMMAND)}
    references = competition.references(waits_for_end=True)
    pages = {f"pages/{name}.md": text for name, text in competition.pages._asdict().items()}
    bundle: Files = {
        "competition.yaml": yaml_text(_settings(competition)),
        "logo.png": competition.logo,
        "starting_kit.zip": zipped(competition.handout),
    }
    return Upload(
        program | {"leaderboard.yaml": yaml_text(_leaderboards(competition))},
        {"bundle.zip": zipped(bundle | pages | program | references), **references},
    )


def _settings(competition: Competition) -> dict[str, Any]:
    tasks = [
        {
            "index": index,
            "name": f"{split.title()} images",
            "description": f"Scores the detections on the {split} images.",
            "scoring_program": "scoring_program.zip",
            "reference_data": reference_name(split),
        }
        for index, split in enumerate(competition.splits)
    ]
    return {
        "version": 2,
        "title": competition.title[:_LONGEST_TITLE],
        "description": f"Object detection, ranked by {competition.columns[0].title}.",
        "image": "logo.png",
        "terms": "pages/terms.md",
        "docker_image": competition.docker_image,
        "registration_auto_approve": False,
        "enable_detailed_results": False,  # No setting of a phase hides them.
        "make_programs_available": False,
        "make_input_data_available": False,
        "can_participants_make_submissions_public": False,
        "pages": [
            {"title": name.title(), "file": f"pages/{name}.md"} for name in competition.pages._fields if name != "terms"
        ],
        "tasks": tasks,
        "phases": [_public_phase(competition), *([_final_phase(competition)] if len(tasks) > 1 else [])],
        **_leaderboards(competition),
    }


def _public_phase(competition: Competition) -> dict[str, Any]:
    return {
        "index": 0,
        "name": "Public",
        "description": "Submissions are scored on the public images.",
        "start": _time(competition.start),
        "end": _time(competition.end),
        "max_submissions_per_day": SUBMISSIONS_PER_DAY,
        "max_submissions": SUBMISSIONS_IN_ALL,
        "execution_time_limit": _SECONDS_TO_SCORE,
        "starting_kit": "starting_kit.zip",
        "tasks": [0],
    }


def _final_phase(competition: Competition) -> dict[str, Any]:
    """Nobody is meant to submit to it. It opens for a moment, at which Codabench copies the leaderboard's entries."""
    return {
        "index": 1,
        "name": "Final",
        "description": "When the public phase ends, the entries on its leaderboard are scored on the private images.",
        "start": _time(competition.end + _MOMENT),
        "end": _time(competition.end + 2 * _MOMENT),
        "auto_migrate_to_this_phase": True,
        "max_submissions_per_day": 1,  # 0 would lift the limit.
        "max_submissions": 1,
        "execution_time_limit": _SECONDS_TO_SCORE,
        "hide_output": True,
        "hide_prediction_output": True,
        "hide_score_output": True,
        "tasks": [1],
    }


def _leaderboards(competition: Competition) -> dict[str, Any]:
    columns = [
        {
            "title": column.title[:_LONGEST_COLUMN],
            "key": column.key,
            "index": index,
            "sorting": "desc" if column.higher_is_better else "asc",
            "precision": DIGITS,
        }
        for index, column in enumerate(competition.columns)
    ]
    # Under this rule each participant chooses one entry, and no private score goes on the board by itself.
    board = {"title": "Results", "key": "main", "submission_rule": "Add_And_Delete", "columns": columns}
    return {"leaderboards": [board]}


def _time(moment: datetime) -> str:
    """As text: Codabench cuts a YAML timestamp to its day."""
    return f"{moment:%Y-%m-%d %H:%M:%S}"
