"""What `importlib.metadata` learns of a package that a facade stands for."""

from importlib.metadata import Distribution
from os import PathLike
from pathlib import Path


class StatedDistribution(Distribution):
    """A name and a version, with no files."""

    def __init__(self, name: str, version: str) -> None:
        self._metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"

    def read_text(self, filename: str) -> str | None:
        return self._metadata if filename == "METADATA" else None

    def locate_file(self, path: str | PathLike[str]) -> Path:
        return Path(path)
