"""EvalAI: a challenge for remote evaluation, and the worker that the organiser runs.

Its hosted workers have too old a Python. So the annotations are never uploaded: they stay beside the worker.
"""

from typing import Any

from detval.challenge.platforms.competition import (
    DIGITS,
    SUBMISSIONS_IN_ALL,
    SUBMISSIONS_PER_DAY,
    Competition,
    Files,
    Upload,
    yaml_text,
)
from detval.challenge.templating import template
from detval.challenge.wheel import zipped

_LONGEST_TITLE = 100
_HOSTS_ONLY, _EVERYONE = 1, 3  # Who sees a leaderboard.
_ANNOTATIONS = "annotations/none.txt"
_PAGES = {
    "description": "overview",
    "evaluation_details": "evaluation",
    "submission_guidelines": "submissions",
    "terms_and_conditions": "terms",
}


def upload(competition: Competition) -> Upload:
    from markdown_it import MarkdownIt

    renderer = MarkdownIt("commonmark", {"html": False}).enable("table")
    pages = {f"templates/{name}.html": renderer.render(text) for name, text in competition.pages._asdict().items()}
    # EvalAI asks for a script even where it runs none. This one serves an EvalAI of one's own with a newer Python.
    script = zipped(competition.with_detval({"__init__.py": template("evalai.py.txt")}))
    config: Files = {
        "challenge_config.yaml": yaml_text(_settings(competition)),
        "logo.png": competition.logo,
        "evaluation_script.zip": script,
        # Its upload form asks for this too.
        _ANNOTATIONS: "The annotations stay with the organiser's worker.\n",
        "templates/phase.html": "<p>The leaderboard shows scores on the public images.</p>\n",
    }
    files: Files = {
        "challenge_config.zip": zipped(config | pages),
        **competition.with_detval({"worker.py": template("evalai_worker.py.txt")}),
        "evaluation_script.zip": script,
        "leaderboard.yaml": yaml_text(_leaderboard(competition)),
    }
    return Upload(files, competition.references())


def _settings(competition: Competition) -> dict[str, Any]:
    dates = {
        "start_date": f"{competition.start:%Y-%m-%d %H:%M:%S}",
        "end_date": f"{competition.end:%Y-%m-%d %H:%M:%S}",
    }
    phase = {
        "id": 1,
        "name": "Test",
        "codename": "test",
        "description": "templates/phase.html",
        "test_annotation_file": _ANNOTATIONS,
        **dates,
        "is_public": True,
        "leaderboard_public": True,
        "is_submission_public": True,
        "max_submissions_per_day": SUBMISSIONS_PER_DAY,
        "max_submissions_per_month": SUBMISSIONS_IN_ALL,
        "max_submissions": SUBMISSIONS_IN_ALL,
        "allowed_submission_file_types": ".json, .jsonl, .csv, .tsv, .txt, .zip, .gz",
    }
    phase_splits = [
        {
            "challenge_phase_id": 1,
            "leaderboard_id": 1,
            "dataset_split_id": number,
            "visibility": _EVERYONE if split == "public" else _HOSTS_ONLY,
            "leaderboard_decimal_precision": DIGITS,
            "is_leaderboard_order_descending": competition.columns[0].higher_is_better,
        }
        for number, split in enumerate(competition.splits, 1)
    ]
    return {
        "title": competition.title[:_LONGEST_TITLE],
        "short_description": f"Object detection, ranked by {competition.columns[0].title}.",
        **{key: f"templates/{page}.html" for key, page in _PAGES.items()},
        "image": "logo.png",
        "evaluation_script": "evaluation_script.zip",
        "remote_evaluation": True,
        "is_docker_based": False,
        "published": True,
        **dates,
        "challenge_phases": [phase],
        **_leaderboard(competition),
        "challenge_phase_splits": phase_splits,
    }


def _leaderboard(competition: Competition) -> dict[str, Any]:
    columns = competition.columns
    schema = {
        "labels": [column.key for column in columns],
        "default_order_by": columns[0].key,
        "metadata": {
            own.key: {"sort_ascending": not own.higher_is_better, "description": own.title} for own in columns
        },
    }
    splits = [{"id": i, "name": name.title(), "codename": name} for i, name in enumerate(competition.splits, 1)]
    return {"leaderboard": [{"id": 1, "schema": schema}], "dataset_splits": splits}
