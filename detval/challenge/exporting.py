"""`export`: scoring programs, reference data and leaderboard settings for Codabench, CodaLab and EvalAI."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detval.challenge.folder import FILES, Challenge, read_member, split_name
from detval.challenge.hosting import PHASE_FILE, columns_of
from detval.challenge.scoring import match_split
from detval.challenge.templating import filled, template
from detval.challenge.wheel import WHEEL_NAME, build_wheel, zipped
from detval.engine.summary import headline_of
from detval.errors import require_choice
from detval.formats.loading import load_detections
from detval.runtime.output import PathLike, plan_output, replacing

PLATFORMS = ("codabench", "codalab", "evalai")
_COMMANDS = {
    "codabench": ("metadata.yaml", "python3 /app/program/scoring.py /app/input/ /app/output/"),
    "codalab": ("metadata", "python3 $program/scoring.py $input $output"),
}
_DIGITS = 4  # The platforms show 2 by default, too few for AP from 0 to 1.


def export(
    challenge: PathLike | Challenge, destination: PathLike, *, platform: str | None = None, private: bool = False
) -> list[Path]:
    """Write what to upload to one platform, by default to each, into a new or empty folder. Returns the files.

    `private` adds reference data for a final phase, which reports the private split's scores.
    """
    import yaml

    challenge = Challenge.open(challenge)
    if platform is not None:
        require_choice("platform", platform, PLATFORMS)
    plan_output(destination, "new folder")
    splits = (False, True) if private else (False,)
    columns, wheel = _columns(challenge, splits), build_wheel()
    stored = {name: read_member(challenge.path, name).read() for name in FILES}
    references = {
        "reference_data_private.zip" if is_private else "reference_data.zip": zipped(
            {**stored, PHASE_FILE: json.dumps({"split": split_name(is_private)})}
        )
        for is_private in splits
    }
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    files: dict[str, bytes] = {
        "README.md": template("export.md").encode(),
        # In a folder of its own, so that no annotations are in the build's context.
        "docker/Dockerfile": filled("Dockerfile", python=python, wheel=WHEEL_NAME).encode(),
        f"docker/{WHEEL_NAME}": wheel,
    }
    for name in PLATFORMS if platform is None else (platform,):
        program = "evaluation_script.zip" if name == "evalai" else "scoring_program.zip"
        settings = yaml.safe_dump(_leaderboard(name, columns, splits), sort_keys=False).encode()
        own = {program: _program(name, wheel), **references, "leaderboard.yaml": settings}
        files |= {f"{name}/{file}": content for file, content in own.items()}
    with replacing(destination, "new folder") as draft:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
    return [Path(destination, name) for name in files]


def _columns(challenge: Challenge, splits: Sequence[bool]) -> list[str]:
    """The metrics that every phase reports. Which are undefined depends on the objects alone."""
    nothing = load_detections([], challenge.kit.blank, challenge.kit.reading)
    reported = [columns_of(match_split(challenge, nothing, private, 1).metrics) for private in splits]
    (headline,) = columns_of({headline_of(challenge.kit.protocol): 0})
    return sorted((key for key in reported[0] if key in reported[-1]), key=lambda key: key != headline)


def _program(platform: str, wheel: bytes) -> bytes:
    files: dict[str, bytes | str] = {WHEEL_NAME: wheel, "detval_setup.py": template("detval_setup.py.txt")}
    if platform == "evalai":
        return zipped(files | {"__init__.py": template("evalai.py.txt")})
    name, command = _COMMANDS[platform]
    metadata = f"command: {command}\ndescription: Scores detections with detval\n"
    return zipped(files | {"scoring.py": template("scoring.py.txt"), name: metadata})


def _leaderboard(platform: str, columns: Sequence[str], splits: Sequence[bool]) -> dict[str, Any]:
    """The part of the platform's competition file that has to agree with the program. The first column ranks."""
    if platform == "codabench":
        listed = [
            {"title": key, "key": key, "index": index, "sorting": "desc", "precision": _DIGITS}
            for index, key in enumerate(columns)
        ]
        return {"leaderboards": [{"title": "Results", "key": "main", "columns": listed}]}
    if platform == "codalab":
        board = {"label": "Results", "rank": 1}
        keyed = {
            key: {"leaderboard": board, "label": key, "rank": rank, "numeric_format": _DIGITS}
            for rank, key in enumerate(columns, 1)
        }
        return {"leaderboard": {"leaderboards": {"Results": board}, "columns": keyed}}
    names = list(map(split_name, splits))
    return {
        "leaderboard": [{"id": 1, "schema": {"labels": list(columns), "default_order_by": columns[0]}}],
        "dataset_splits": [{"id": i, "name": name.title(), "codename": name} for i, name in enumerate(names, 1)],
    }
