"""What every platform is told of a challenge."""

import io
import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from detval.challenge.folder import Challenge, split_name
from detval.challenge.hosting import PHASE_FILE
from detval.challenge.templating import filled, template
from detval.challenge.wheel import WHEEL_NAME, zipped

Files = dict[str, bytes | str]

DIGITS = 4  # The platforms show 2 by default, too few for AP from 0 to 1.
SUBMISSIONS_PER_DAY, SUBMISSIONS_IN_ALL = 5, 100  # Every score tells a little of the annotations.
_LOGO_SIDE = 256


class Upload(NamedTuple):
    plain: Files
    secret: Files  # These hold annotations.


class Column(NamedTuple):
    key: str
    title: str
    higher_is_better: bool


class Pages(NamedTuple):
    """As Markdown."""

    overview: str
    evaluation: str
    submissions: str
    terms: str


@dataclass(frozen=True, eq=False)
class Competition:
    challenge: Challenge
    sides: list[bool]  # The values of `private` that are exported.
    columns: list[Column]  # The first one ranks.
    handout: Files  # The participants' kit.
    pages: Pages
    logo: bytes  # PNG
    start: datetime  # UTC
    end: datetime
    is_end_fixed: bool  # Otherwise the organiser is likely to move it on the platform.
    docker_image: str
    wheel: bytes

    @property
    def title(self) -> str:
        return self.challenge.kit.name

    @cached_property
    def splits(self) -> list[str]:
        return list(map(split_name, self.sides))

    def references(self, waits_for_end: bool = False) -> Files:
        """For each split, a zip with its annotations alone. The private one may refuse to score before the end."""
        files: Files = {}
        for private, split in zip(self.sides, self.splits, strict=True):
            phase = {"split": split, "columns": [column.key for column in self.columns]}
            if private and waits_for_end and self.is_end_fixed:
                phase["not_before"] = self.end.isoformat()
            files[reference_name(split)] = zipped(self.challenge.one_side(private) | {PHASE_FILE: json.dumps(phase)})
        return files

    def setup_code(self) -> str:
        """That by which a program finds detval."""
        libraries = ["numpy", *self.challenge.kit.protocol.needs.libraries]
        return filled("detval_setup.py.txt", wheel=WHEEL_NAME, libraries=json.dumps(libraries))

    def with_detval(self, files: Files) -> Files:
        return {WHEEL_NAME: self.wheel, "detval_setup.py": self.setup_code(), **files}

    def scoring_program(self, metadata_name: str, command: str) -> bytes:
        """For Codabench and CodaLab, which differ only in how they are told the command."""
        metadata = f"command: {command}\ndescription: Scores detections with detval\n"
        return zipped(self.with_detval({"scoring.py": template("scoring.py.txt"), metadata_name: metadata}))


def reference_name(split: str) -> str:
    return "reference_data.zip" if split == "public" else f"reference_data_{split}.zip"


def yaml_text(document: object) -> str:
    """In ASCII, since the platforms open it in whatever encoding their servers have."""
    import yaml

    return yaml.safe_dump(document, sort_keys=False)


def plain_logo() -> bytes:
    """Two boxes that overlap."""
    from PIL import Image, ImageDraw

    picture, content = Image.new("RGB", (_LOGO_SIDE, _LOGO_SIDE), "white"), io.BytesIO()
    for corners, colour in (((40, 48, 176, 176), "#2f7ad1"), ((80, 80, 216, 208), "#e07b28")):
        ImageDraw.Draw(picture).rectangle(corners, outline=colour, width=12)
    picture.save(content, "PNG")
    return content.getvalue()
