"""The names under which entries are shown and written."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from detval.prediction.sources import MODEL_SUFFIX, Kind, Source
from detval.workflows.compare import name_checkpoints

_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^\.')  # In the name of a file, on any system.


def short_names(sources: Iterable[Source]) -> dict[Source, str]:
    """The part in which each path differs from those of its like, so that adding a baseline renames no checkpoint."""
    groups: dict[tuple[Kind, bool], dict[str, Source]] = defaultdict(dict)
    for source in sources:
        groups[source.kind, source.is_named][source.path] = source
    return {
        group[path]: MODEL_SUFFIX.sub("", name)
        for group in groups.values()
        for name, path in name_checkpoints(group).items()
    }


def possible_names(source: Source, short: str, part: str) -> Iterator[str]:
    """From the shortest, for where another entry has that: with its suffix, with its folders, and numbered."""
    path = Path(source.identity)
    stems = [short]
    if source.kind is not Kind.CHECKPOINT and os.path.isfile(path):
        stems.append(f"{short}_{path.suffix.lstrip('.')}")
    longer = short
    for folder in path.parents[:2]:
        if folder.name not in short.split("/"):
            stems.append(longer := f"{folder.name}/{longer}")
    for stem in itertools.chain(stems, (f"{short}_{number}" for number in itertools.count(2))):
        yield _UNSAFE.sub("_", f"{stem}_{part}" if part else stem)
