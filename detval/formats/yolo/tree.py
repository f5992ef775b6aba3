"""The files around a data.yaml, whether it lies on disk or in an archive."""

import os
from pathlib import Path

from detval.io.files import File, Source, open_source


class Tree:
    """Paths that start in an archive never lead out of it."""

    def __init__(self, description: File, source: Source) -> None:
        self._listings: dict[str, dict[str, File]] = {}
        archive = next(filter(os.path.isfile, Path(description.name).parents), None)
        self._is_archive = archive is not None
        if archive is not None:
            for file in (source if source.name == str(archive) else open_source(archive)).files:
                self._listings.setdefault(os.path.normpath(file.folder), {})[file.base_name] = file

    def listing(self, folder: str) -> dict[str, File]:
        """The files that lie directly in a folder, by name. Empty if there is no such folder."""
        if folder not in self._listings and not self._is_archive:
            names = os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else []
            self._listings[folder] = {name: File(os.path.join(folder, name)) for name in names}
        return self._listings.get(folder, {})

    def file(self, path: str) -> File | None:
        if self._is_archive:
            return self.listing(os.path.dirname(path)).get(os.path.basename(path))
        return File(path) if os.path.isfile(path) else None

    def below(self, folder: str) -> Source:
        """The files in a folder and in all its folders."""
        if not self._is_archive:
            return open_source(folder) if os.path.isdir(folder) else Source(folder, [], True)
        inside = [files for own, files in self._listings.items() if f"{own}{os.sep}".startswith(f"{folder}{os.sep}")]
        return Source(folder, sorted((file for own in inside for file in own.values()), key=lambda f: f.name), True)
