"""Files that name class numbers, and files that list images."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from detval.data.catalog import Classes
from detval.errors import InputError, quote
from detval.formats.base import Request
from detval.formats.shared.layout import folders_above, is_names_file
from detval.io.documents import expecting, load_json, load_yaml
from detval.io.files import File, Source, open_file
from detval.io.keys import Key, as_key, as_number
from detval.io.readings import Reading
from detval.runtime.declared import is_path
from detval.runtime.interface import option_name

_COLUMNS = (("id", "index", "classid", "categoryid", "labelid"), ("name", "classname", "label", "class", "category"))
_MAP_COLUMNS = (("from", "old", "source"), ("to", "new", "target"))
_PLACEHOLDERS = ("N/A", "n/a", "NA", "None", "none", "-", "unused")
_NUMBERED = re.compile(r"(\d{1,18})(?:\s*[:,;\t]\s*|\s+)(\S.*)")
_MAP_FIELD = re.compile(r"""\b(id|name|display_name)\s*:\s*(?:(\d+)|(["'])(.*?)\3)""")


def read_names(names: Any) -> Classes | None:
    """From a names file, a list of names, or a mapping between numbers and names."""
    if names is None:
        return None
    return _from_file(open_file(names)) if is_path(names) else _from_value(names, "names")


def _from_file(file: File) -> Classes:
    if file.suffix in (".yaml", ".yml", ".json"):
        document = load_json(file) if file.suffix == ".json" else load_yaml(file)
        if isinstance(document, Mapping):
            document = next((document[key] for key in ("names", "categories", "id2label") if key in document), document)
        return _from_value(document, file.name)
    if file.suffix == ".pbtxt":
        return _from_value(_label_map(file), file.name)
    if file.suffix in (".csv", ".tsv") and not _NUMBERED.match(file.text()):
        return _from_value(_in_columns(file), file.name)
    lines = [line for line in map(str.strip, file.text().splitlines()) if line and not line.startswith("# ")]
    numbered = _numbered(lines) or (len(lines) > 2 and _numbered(lines[1:]))  # The first may be a header.
    return _from_value(numbered or lines, file.name)


def _label_map(file: File) -> list[dict[str, str]]:
    """TensorFlow's items. Where one has a display_name, its name is a code such as /m/01g317."""
    items = []
    for item in re.split(r"\bitem\s*:?\s*\{", re.sub(r"(?m)^\s*#.*", "", file.text()))[1:]:
        pairs = _MAP_FIELD.findall(re.sub(r"\bkeypoints\s*:?\s*\{[^{}]*\}", "", item))
        fields = {key: number or text for key, number, _, text in pairs}
        items.append(fields | {"name": fields["display_name"]} if "display_name" in fields else fields)
    return items


def _in_columns(file: File) -> dict[Any, str]:
    from detval.io.tables import read_table

    table = read_table(
        file, lambda names: all(set(names) & set(known) for known in _COLUMNS), "the columns id and name"
    )
    numbers, names = (
        table.texts(table.require(role, known)) for role, known in zip(("ids", "names"), _COLUMNS, strict=True)
    )
    return dict(zip(map(as_number, numbers), names, strict=True))


def _numbered(lines: list[str]) -> dict[int, str] | None:
    """Lines such as '0 person' or '1,cat'. Names such as '1 euro' and '2 euro' repeat what follows the number."""
    names = {int(match[1]): match[2].strip('"') for line in lines if (match := _NUMBERED.fullmatch(line))}
    has_numbers = len(names) == len(lines) > 0 and min(names) in (0, 1)
    return names if has_numbers and 2 * len(set(names.values())) > len(names) else None


def _from_value(value: Any, source: str) -> Classes:
    """Entries that only hold a place are no classes: blanks, a background, and 'N/A' where it is repeated."""
    with expecting(source, "a list of class names, or a mapping between numbers and names"):
        if isinstance(value, str | bytes | Set):
            raise ValueError(f"found {quote(value)}")
        pairs = [(own["id"], own["name"]) if isinstance(own, Mapping) else (key, own) for key, own in _pairs_of(value)]
        names = {int(key): _as_name(name) for key, name in pairs}
        if len(names) < len(pairs):
            raise ValueError("found one number for two names")
        unused = {"", "__background__", *(own for own in _PLACEHOLDERS if list(names.values()).count(own) > 1)}
        if not (ids := sorted(key for key, name in names.items() if name not in unused)):
            raise ValueError(f"found {quote(value)}")
    return Classes(list(ids), [names[key] for key in ids])


def _pairs_of(value: Any) -> list[tuple[Any, Any]]:
    """Numbers with their names. A mapping or a pandas Series may go either way."""
    if not hasattr(value, "items"):
        return list(enumerate(value))
    pairs = list(value.items())

    def are_numbers(values: Iterable[Any]) -> bool:
        return all((key := as_key(own)) is not None and as_number(key) is not None for own in values)

    keys, values = [key for key, _ in pairs], [own for _, own in pairs]
    is_typed_so = all(isinstance(key, str) for key in keys) and not any(isinstance(own, str) for own in values)
    return (
        list(zip(values, keys, strict=True))
        if are_numbers(values) and (is_typed_so or not are_numbers(keys))
        else pairs
    )


def _as_name(name: Any) -> str:
    if name is None or name != name:
        return ""
    if (key := as_key(name)) is None:
        raise ValueError(f"found the name {quote(name)}")
    return str(key).strip()


def read_class_map(given: Any) -> dict[str, str]:
    """From a mapping of old names to new ones, the same as JSON or YAML, or a table of from and to."""
    source = option_name("class_map")
    if is_path(given):
        source = (file := open_file(given)).name
        if file.suffix in (".json", ".yaml", ".yml"):
            given = load_json(file) if file.suffix == ".json" else load_yaml(file)
    with expecting(source, "old names, each with its new one"):
        pairs = _rows_of_map(file) if is_path(given) else list(given.items())
        renames: dict[str, str] = {}
        for old, new in ((_as_name(old), _as_name(new)) for old, new in pairs):
            if not old or not new or renames.setdefault(old, new) != new:
                raise ValueError(f"found {quote(old)} with {'several' if old and new else quote(new)}")
        if not renames:
            raise ValueError("found none")
    return renames


def _rows_of_map(file: File) -> list[tuple[str, str]]:
    from detval.io.tables import read_table

    table = read_table(
        file, lambda names: all(set(names) & set(own) for own in _MAP_COLUMNS), "the columns from and to"
    )
    old, new = (table.texts(table.require(own[0], own)) for own in _MAP_COLUMNS)
    return list(zip(old, new, strict=True))


def name_numbers(request: Request, looks_beside: bool = True) -> Classes | None:
    """The names of a source's class numbers: the user's, or else those of a list in or just above its folder.

    For detections, the user's are left to the join. A data.yaml that is the source names its classes itself.
    """
    choices, source = request.choices, request.source
    if not source.is_folder and _is_data_yaml(source.files[0]):
        own = _from_file(source.files[0])
        choices.applied.update(["names"] if _are_same(own, read_names(choices.options.get("names"))) else [])
        return own
    beside = _lists_beside(source, looks_above=not request.is_detections) if looks_beside else []
    if (option := request.either("names")) is None:
        lists = [Reading(f"from {file.name}", _from_file(file)) for file in beside]
        remedy = f"give the right one with {{{request.own('names')}}}"
        return choices.settle("names", lists, _are_same, remedy) if lists else None
    given = choices.option(option)
    names = read_names(given)
    for_both = {"names": given, "detection_names": given} if is_path(given) else {"detection_names": None}
    readings: list[Reading[Any]] = [Reading(f"from {given}" if is_path(given) else "as given", names, for_both)]
    if beside and choices.options.get("detection_names") is None:  # They may be meant for the other side alone.
        path = beside[0].name
        meant = {"detection_names": path} if request.is_detections else {"names": path, "detection_names": given}
        with contextlib.suppress(InputError):
            readings.append(Reading(f"from {path}", _from_file(beside[0]), meant))
    choices.prefer("names", readings[0], readings[1:], _are_same)
    return None if request.is_detections else names


def _are_same(first: Classes | None, second: Classes | None) -> bool:
    return first is not None and second is not None and (first.ids, first.names) == (second.ids, second.names)


def _lists_beside(source: Source, looks_above: bool) -> list[File]:
    """In the source's folder, or else in the nearest above that has any."""
    levels = (
        [file for file in files if is_names_file(file) or _is_data_yaml(file)] for files in _levels(source, looks_above)
    )
    return next(filter(None, levels), [])


def description_of(source: Source) -> File | None:
    """The data.yaml in or above a folder of labels."""
    return next((file for files in _levels(source, True) for file in files if _is_data_yaml(file)), None)


def _levels(source: Source, looks_above: bool) -> Iterator[list[File]]:
    yield source.files
    if looks_above and os.path.isdir(source.name):
        yield from ([File(entry.path) for entry in _entries(folder)] for folder in folders_above(source))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    if not os.access(folder, os.R_OK):
        return []
    return [entry for entry in os.scandir(folder) if entry.is_file() and not entry.name.startswith(".")]


def _is_data_yaml(file: File) -> bool:
    return (
        file.suffix in (".yaml", ".yml")
        and re.search(rb"^\W{0,3}names\s*:", file.head(1 << 20), re.MULTILINE) is not None
    )


def read_image_set(image_set: Any) -> list[Key]:
    """From a list, or a file with an image on each line. The devkit's per-class files add a flag, which is ignored."""
    if is_path(image_set):
        return image_set_in(open_file(image_set))
    with expecting(option_name("image_set"), "a file, or a list of image names or ids"):
        keys = [as_key(os.fspath(value) if is_path(value) else value) for value in image_set]
        if not keys or None in keys:
            raise ValueError(f"found {quote(image_set)}")
    return [key for key in dict.fromkeys(keys) if key is not None]


def image_set_in(file: File) -> list[Key]:
    lines = [line for line in (line.strip(' \t",;') for line in file.text().splitlines()) if line]
    lines = [line for line in lines if line != "#" and not line.startswith("# ")]
    if all(len(line.split()) > 1 and as_number(line.split()[-1]) in (-1, 0, 1) for line in lines):
        lines = [line.rsplit(maxsplit=1)[0] for line in lines]
    if not lines:
        raise InputError(f"{file.name}: found no image, expected one name or id on each line")
    return list(dict.fromkeys(lines))
