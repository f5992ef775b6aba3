"""`export`: a challenge as Codabench, CodaLab, EvalAI and Kaggle take it."""

import io
import sys
from collections.abc import Mapping
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from detval.challenge.entries import as_time
from detval.challenge.folder import Challenge, read_member, write_files
from detval.challenge.handout import evaluation_page, facts_of, handout, submissions_page
from detval.challenge.hosting import column_key, columns_of
from detval.challenge.kit import KIT_FILE
from detval.challenge.platforms import codabench, codalab, evalai, kaggle
from detval.challenge.platforms.competition import (
    SUBMISSIONS_IN_ALL,
    SUBMISSIONS_PER_DAY,
    Column,
    Competition,
    Files,
    Pages,
    plain_logo,
)
from detval.challenge.scoring import match_nothing, published
from detval.challenge.templating import filled, template
from detval.challenge.wheel import KERNELS_FIT_HOSTS, WHEEL_NAME, build_wheel
from detval.engine.summary import metric_named, metrics_of
from detval.errors import InputError, quote
from detval.io.files import open_file
from detval.options import DOCKER_IMAGE, ExportOptions, Unpack
from detval.runtime.declared import takes
from detval.runtime.interface import advice, option_name
from detval.runtime.output import PathLike, plan_output, replacing

_PLATFORMS = {"codabench": codabench, "codalab": codalab, "evalai": evalai, "kaggle": kaggle}
_DURATION = timedelta(days=90)
_LARGEST_LOGO = (512, 512)


class Exported(list[Path]):
    """The files that were written, and `warnings` about them."""

    warnings: list[str]


@takes(ExportOptions)
def export(challenge: PathLike | Challenge, destination: PathLike, **options: Unpack[ExportOptions]) -> Exported:
    """Write what to upload to one platform, by default to each, into a new or empty folder."""
    challenge = Challenge.open(challenge)
    plan_output(destination, "new folder")
    competition = _competition(challenge, options)
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    # In a folder of its own, so that no annotations are in the build's context.
    files: Files = {"docker/Dockerfile": filled("Dockerfile", python=python, wheel=WHEEL_NAME)}
    files[f"docker/{WHEEL_NAME}"] = competition.wheel
    secret: Files = {}
    steps, warnings = [], _warnings(competition, options)
    for name in [platform] if (platform := options.get("platform")) else _PLATFORMS:
        try:
            upload = _PLATFORMS[name].upload(competition)
        except InputError as error:
            if platform:
                raise
            warnings.append(f"Nothing was written for {name}: {error}")
            continue
        files |= {f"{name}/{file}": content for file, content in upload.plain.items()}
        secret |= {f"{name}/{file}": content for file, content in upload.secret.items()}
        steps.append(filled(f"{name}.md", **facts_of(challenge.kit), docker_image=competition.docker_image))
    files["README.md"] = filled("export.md", **_dates(competition.start, competition.end), platforms="\n".join(steps))
    with replacing(destination, "new folder") as draft:
        write_files(draft, files)
        write_files(draft, secret, are_secret=True)
    exported = Exported(Path(destination, name) for name in sorted(files | secret))
    exported.warnings = warnings
    return exported


def _competition(challenge: Challenge, options: Mapping[str, Any]) -> Competition:
    kit, sides = challenge.kit, [False, True] if options.get("private") else [False]
    today = datetime.now(timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)
    start = _time("start", options["start"]) if "start" in options else today
    end = _time("end", options["end"]) if "end" in options else start + _DURATION
    if end <= start:
        raise InputError(
            f"{option_name('end')}: found {end:%Y-%m-%d %H:%M}, expected a time after {start:%Y-%m-%d %H:%M}"
        )
    terms = open_file(options["terms"]).text() if "terms" in options else template("terms.md")
    if not terms.strip():
        raise InputError(f"{options['terms']}: found an empty file, expected the terms")
    counts = {"per_day": SUBMISSIONS_PER_DAY, "in_all": SUBMISSIONS_IN_ALL}
    overview = filled("overview.md", **facts_of(kit), **_dates(start, end), **counts)
    return Competition(
        challenge,
        sides,
        _columns(challenge, sides),
        handout(kit, read_member(challenge.path, KIT_FILE).read()),
        Pages(overview, evaluation_page(kit), submissions_page(kit), terms),
        _logo(options["logo"]) if "logo" in options else plain_logo(),
        start,
        end,
        "end" in options,
        options.get("docker_image", DOCKER_IMAGE),
        build_wheel(),
    )


def _columns(challenge: Challenge, sides: list[bool]) -> list[Column]:
    """The metrics that every phase reports. Which are undefined depends on the objects alone."""
    reported = [published(challenge, match_nothing(challenge, private), private).metrics for private in sides]
    defined = set.intersection(*(set(columns_of(metrics)) for metrics in reported))
    kit = challenge.kit
    metrics = {own.name: own for own in (metric_named(kit.protocol, kit.metric), *metrics_of(kit.protocol))}
    return [
        Column(column_key(name), name, name not in metrics or metrics[name].higher_is_better)
        for name in dict.fromkeys([kit.metric, *reported[0]])
        if column_key(name) in defined
    ]


def _warnings(competition: Competition, options: Mapping[str, Any]) -> list[str]:
    if options.get("platform") not in (None, "codabench", "codalab"):
        return []
    warnings, own_image = [], advice("Build the Dockerfile, and export with {docker_image}.", lead=" ")
    if "docker_image" not in options and (libraries := competition.challenge.kit.protocol.needs.libraries):
        warnings.append(f"Scoring needs {', '.join(libraries)}, which {DOCKER_IMAGE} lacks.{own_image}")
    elif "docker_image" not in options and not KERNELS_FIT_HOSTS:
        warnings.append(f"This machine is no x86-64 Linux, so each submission would compile the kernels.{own_image}")
    if options.get("private") and not competition.is_end_fixed:
        warnings.append(
            "Codabench's API takes a submission to the final phase at any time, and tells its sender the score."
            + advice("With {end}, the scoring program refuses it until the challenge is over.", lead=" ")
        )
    return warnings


def _time(option: str, value: str | date) -> datetime:
    if (time := as_time(value.isoformat() if isinstance(value, date) else str(value))) is None:
        raise InputError(f"{option_name(option)}: found {quote(value)}, expected a time such as 2030-05-01 12:00")
    return time


def _dates(start: datetime, end: datetime) -> dict[str, str]:
    return {"start": f"{start:%Y-%m-%d %H:%M}", "end": f"{end:%Y-%m-%d %H:%M}"}


def _logo(path: PathLike) -> bytes:
    from PIL import Image

    content = io.BytesIO()
    try:
        with Image.open(io.BytesIO(open_file(path).read())) as picture:
            picture.thumbnail(_LARGEST_LOGO)
            picture.convert("RGBA").save(content, "PNG")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a readable picture") from error
    return content.getvalue()
