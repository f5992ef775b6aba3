"""Finds the images and labels of a data.yaml's split, also where its paths are those of another machine."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from detval.data.join.lookup import IMAGE_SUFFIXES, composed, without_suffix
from detval.errors import InputError, quote
from detval.formats.shared.layout import box_files
from detval.formats.shared.names import image_set_in
from detval.formats.yolo.data_yaml import SPLIT_NAME, DataYaml
from detval.formats.yolo.tree import Tree
from detval.io.files import File, Source
from detval.runtime.interface import advice

_MOST_PARTS = 32  # Of a path's end. No data set lies deeper.


class Example(NamedTuple):
    """One image of a split. Without a label file it has no objects."""

    path: str  # Of the image, or of its label file if the data set came without images.
    picture: File | None
    label: File | None


class Split(NamedTuple):
    examples: list[Example]
    without_image: list[str]  # Label files and listed images that are left out, because the images define the split.
    moved: list[str]  # Where folders and lists were found, if that is not where they are said to be.


class Locator:
    def __init__(self, description: DataYaml, source: Source, labels_define: bool = False) -> None:
        """`labels_define`: the images are elsewhere, so those that lie here say nothing."""
        self._description, self._labels_define = description, labels_define
        self._tree = Tree(description.file, source)
        self._here = os.path.normpath(description.file.folder or ".")
        self._labels: dict[str, dict[str, File]] = {}

    def split(self, name: str) -> Split:
        whole = Split([], [], [])
        for path in self._description.paths(name):
            if (part := self._find(path)) is None:
                remedy = advice("name another split with {split}", "give the labels' folder as the ground truth")
                file = self._description.file
                raise InputError(f"{file.name}: {name}: found {quote(path)}, but no labels for it{remedy}")
            whole.examples.extend(part.examples)
            whole.without_image.extend(part.without_image)
            whole.moved.extend(part.moved)
        return whole

    def finds_any(self) -> bool:
        """Whether some split has labels. That of training is the largest, so it is tried last."""
        names = sorted(self._description.splits, key=lambda name: name.lower().startswith("train"))
        return any(self._find(path) for name in names for path in self._description.paths(name))

    def _find(self, path: str) -> Split | None:
        written = self._as_written(path)
        for place in dict.fromkeys([*written, *self._elsewhere(path)]):
            listed = self._tree.file(place)
            found = self._of_list(listed) if listed else self._of_folder(place)
            if any(example.label for example in found.examples):
                return found if place in written else found._replace(moved=[place])
        return None

    def _as_written(self, path: str) -> list[str]:
        """Roboflow writes ../valid/images for valid/images, which Ultralytics allows for."""
        root, path = _with_slashes(self._description.root), _with_slashes(path)
        return [os.path.normpath(os.path.join(self._here, root, own)) for own in (path, path.removeprefix("../"))]

    def _elsewhere(self, path: str) -> Iterator[str]:
        """The longest end of the whole path that lies beside the file, and then near it."""
        root, kept = _parts(self._description.root), self._telling_parts(path)
        parts = _parts(path) if _is_absolute(path) else [*root, *_parts(path)]
        for end in _ends(parts, kept):
            yield os.path.normpath(os.path.join(self._here, *end))
        yield os.path.normpath(os.path.join(self._here, _with_slashes(path)))
        # Farther away lie other data sets, so there the end must hold one more folder.
        for near in ("..", "../..", "datasets", "../datasets"):
            for end in _ends(parts, kept + 1):
                yield os.path.normpath(os.path.join(self._here, near, *end))
        if root and not _is_absolute(path):  # Ultralytics starts a relative root in the working directory.
            yield os.path.normpath(os.path.join(*map(_with_slashes, (self._description.root, path))))

    def _telling_parts(self, path: str) -> int:
        """How many of a path's last parts must stay, so that it cannot become another split's."""
        last_first = _parts(path)[::-1]
        counts = [1, last_first.index("images") + 1 if "images" in last_first else 0]
        counts += [i + 1 for i, part in enumerate(last_first[:2]) if SPLIT_NAME.fullmatch(part)]
        for name in self._description.splits:
            for other in self._description.paths(name)[:_MOST_PARTS]:
                pairs = enumerate(zip(last_first, _parts(other)[::-1], strict=False))
                counts.append(next((i + 1 for i, (own, theirs) in pairs if own != theirs), 0))
        return max(counts)

    def _of_folder(self, folder: str) -> Split:
        inside = self._tree.below(folder)
        pictures = [] if self._labels_define else inside.having(*IMAGE_SUFFIXES)
        places = (inside if own == folder else self._tree.below(own) for own in _label_folders(folder))
        labels = next(filter(None, (box_files(place, place.having(".txt")) for place in places)), [])
        if not pictures:
            return Split([Example(label.name, None, label) for label in labels], [], [])
        examples = [Example(file.name, file, self._label_of(file.folder, file.base_name)) for file in pictures]
        used = {os.path.normpath(example.label.name) for example in examples if example.label}
        return Split(examples, [label.name for label in labels if os.path.normpath(label.name) not in used], [])

    def _of_list(self, listed: File) -> Split:
        names_in: dict[str, list[str]] = {}
        for line in image_set_in(listed):
            if "\0" in str(line):
                raise InputError(f"{listed.name}: found {quote(line)}, expected the path of an image")
            folder, _, name = _with_slashes(str(line)).rpartition("/")
            names_in.setdefault(folder, []).append(name)
        examples = [own for folder, names in names_in.items() for own in self._listed_in(folder, names, listed)]
        if self._labels_define or not any(example.picture for example in examples):
            return Split([example._replace(picture=None) for example in examples], [], [])
        return Split([own for own in examples if own.picture], [own.path for own in examples if not own.picture], [])

    def _listed_in(self, folder: str, names: list[str], listed: File) -> list[Example]:
        """As many of a listed folder's first parts are cut off as it takes to find its files."""
        starts = dict.fromkeys([listed.folder or ".", *self._as_written("."), self._here])
        ends = (os.path.join(start, *end) for end in _ends(_parts(folder), 0) for start in starts)
        places = list(dict.fromkeys(map(os.path.normpath, [os.path.join(listed.folder or ".", folder), *ends])))
        holding = (own for own in places if any(n in self._tree.listing(own) or self._label_of(own, n) for n in names))
        pictures = self._tree.listing(place := next(holding, places[0]))
        return [Example(os.path.join(place, name), pictures.get(name), self._label_of(place, name)) for name in names]

    def _label_of(self, folder: str, image: str) -> File | None:
        if folder not in self._labels:
            listings = (self._tree.listing(os.path.normpath(own)).values() for own in _label_folders(folder))
            texts = next(filter(None, ([file for file in own if file.suffix == ".txt"] for own in listings)), [])
            self._labels[folder] = {_loosely(file.stem): file for file in texts} | {file.stem: file for file in texts}
        labels = self._labels[folder]
        return labels.get(without_suffix(image)) or labels.get(_loosely(image))


def _loosely(name: str) -> str:
    """Windows and macOS open a file under other spellings, and some tools call a label a.jpg.txt.

    No file's name starts with a slash, so these keys cannot be taken for exact ones.
    """
    return "/" + composed(without_suffix(name)).casefold()


def _label_folders(images: str) -> Iterator[str]:
    """The same path with its last `images` as `labels`, or else the folder itself. Ultralytics follows links first."""
    for path in (images, os.path.abspath(images), os.path.realpath(images)):
        parts = path.split(os.sep)
        for position in [i for i, part in enumerate(parts) if part.lower() == "images"][-1:]:
            for name in ("labels", "Labels"):
                yield os.sep.join([*parts[:position], name, *parts[position + 1 :]])
    yield images


def _with_slashes(path: str) -> str:
    return os.path.expanduser(path.strip()).replace("\\", "/")


def _is_absolute(path: str) -> bool:
    """On any system."""
    return re.match(r"/|[A-Za-z]:/", _with_slashes(path)) is not None


def _parts(path: str) -> list[str]:
    """Without a drive, and without the steps that name no folder."""
    parts = re.sub(r"^[A-Za-z]:", "", _with_slashes(path)).split("/")
    return [part for part in parts if part not in ("", ".", "..")][-_MOST_PARTS:]


def _ends(parts: Sequence[str], shortest: int) -> list[Sequence[str]]:
    """The longest first."""
    return [parts[cut:] for cut in range(len(parts) - shortest + 1)]
