"""What Ultralytics' data.yaml says: where each split's images are, and which keypoints the labels hold."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from detval.data.catalog import PoseFormat
from detval.errors import InputError, quote
from detval.io.documents import expecting, load_yaml
from detval.io.files import File

SPLIT_NAME = re.compile(r"(train|trainval|val|valid|validation|minival|test)[\d_-]*", re.IGNORECASE)
_NULLS = ("", "~", "null", "Null", "NULL", "None")


@dataclass(frozen=True, eq=False)
class DataYaml:
    """Aliases let a short file hold a huge tree, so no value is walked or printed deeper than it should be."""

    file: File
    settings: Mapping[str, Any]

    @staticmethod
    def read(file: File) -> "DataYaml":
        document = load_yaml(file)
        settings = document if isinstance(document, Mapping) else {}
        return DataYaml(file, {key: value for key, value in settings.items() if value and value not in _NULLS})

    @property
    def root(self) -> str:
        """The folder in which its relative paths start, as written."""
        if not isinstance(root := self.settings.get("path", ""), str) or "\0" in root:
            raise InputError(f"{self.file.name}: path: found {quote(root)}, expected the data set's folder")
        return root

    @property
    def splits(self) -> list[str]:
        """CVAT adds a key for each subset, whatever it is called, with a list of images."""
        return [
            key
            for key, value in self.settings.items()
            if SPLIT_NAME.fullmatch(key) or (key != "names" and isinstance(value, str) and value.endswith(".txt"))
            if not (key == "validation" and "val" in self.settings)
        ]

    @property
    def has_lists(self) -> bool:
        usual = filter(SPLIT_NAME.fullmatch, self.splits)
        return any(path.endswith(".txt") for split in usual for path in self.paths(split))

    def paths(self, split: str) -> list[str]:
        """A split's folders and lists of images, as written."""
        value = self.settings[split]
        paths = value if isinstance(value, list) else [value]
        if not all(path and isinstance(path, str) and "\0" not in path for path in paths):
            raise InputError(f"{self.file.name}: {split}: found {quote(value)}, expected folders or lists of images")
        return list(dict.fromkeys(paths))

    @property
    def pose_format(self) -> PoseFormat | None:
        return pose_format_of(self.settings, self.file.name)


def pose_format_of(settings: Mapping[str, Any], source: str) -> PoseFormat | None:
    """From `kpt_shape` and `kpt_oks_sigmas`. None if these settings describe no poses."""
    if not (shape := settings.get("kpt_shape")):
        return None
    with expecting(f"{source}: kpt_shape", "the number of keypoints, and then 2 or 3"):
        count, dimensions = map(int, shape)
        if count < 1 or dimensions not in (2, 3) or isinstance(shape, str):
            raise ValueError(f"found {quote(shape)}")
    given = settings.get("kpt_oks_sigmas") or []
    with expecting(f"{source}: kpt_oks_sigmas", f"{count:,} positive numbers, one for each keypoint"):
        sigmas = tuple(float(own[0] if isinstance(own, list) and len(own) == 1 else own) for own in given)
        if given and (len(sigmas) != count or not all(0 < sigma < float("inf") for sigma in sigmas)):
            raise ValueError(f"found {quote(given)}")
    return PoseFormat(count, has_visibility=dimensions == 3, sigmas=sigmas)
