"""What Darknet's `detector test` writes: the JSON of `-out result.json`, and the text of `-ext_output`."""

import re

from detval.data.catalog import Classes
from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.base import Claim, Request, each
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.shared.collector import Collector
from detval.io.documents import expecting, load_json
from detval.io.files import File, InMemory
from detval.io.keys import Key, Keys
from detval.io.kinds import kind_of

_MOST_LOGS = 8  # More text files than this are one for each image.
_FILE_NAME = re.compile(rb'(?<="filename":")[^"\r\n]*\\[^"\r\n]*')
_ESCAPES = re.compile(rb"\\(?:[\\/]|u[0-9a-f]{4})")
_IMAGE = re.compile(r"(?:Enter Image Path: *)?(.+): Predicted in ")
_DETECTION = re.compile(r"(.+): (\d+)%\s+\(left_x: *(\S+) +top_y: *(\S+) +width: *(\S+) +height: *(\S+)\)")


def probe(request: Request) -> list[Claim]:
    documents = request.json_files(
        lambda keys: "relative_coordinates" in keys or keys == {"frame_id", "filename", "objects"}
    )
    texts = request.box_files if len(request.box_files) <= _MOST_LOGS else []
    return each([*documents, *(file for file in texts if b": Predicted in " in file.head(1 << 16))])


def read(files: list[File], request: Request) -> Records:
    return _read_json(files[0], request) if kind_of(files[0]) == "json" else _read_log(files[0], request)


def _read_json(file: File, request: Request) -> Records:
    collector, numbers = Collector(file.name), []
    names: dict[Key, str] = {}
    with expecting(file.name, "Darknet's frames, each with its objects"):
        for frame in load_json(_with_valid_paths(file)):
            key = frame.get("filename") or frame["frame_id"]
            collector.image(key, f"{file.name}: {str(key)[-80:]}")
            for found in frame["objects"]:
                box = [found["relative_coordinates"][side] for side in ("center_x", "center_y", "width", "height")]
                collector.add(found["name"], box, score=found["confidence"])
                numbers.append(int(found["class_id"]))
                names[numbers[-1]] = str(found["name"]).strip()
    records = collector.records()
    records.label, records.class_naming = Keys.of(numbers), "index"
    records.classes, records.box_format = Classes(list(names), list(names.values())), fixed_layout(request, "cxcywhn")
    return records


def _with_valid_paths(file: File) -> File:
    """Darknet does not escape the backslashes of a Windows path, so `\\t` in one is no tab."""

    def repaired(path: re.Match[bytes]) -> bytes:
        return path[0].replace(b"\\", b"/") if b"\\" in _ESCAPES.sub(b"", path[0]) else path[0]

    return file if isinstance(file, InMemory) else File(file.name, lambda: _FILE_NAME.sub(repaired, file.read()))


def _read_log(file: File, request: Request) -> Records:
    collector, has_image = Collector(file.name), False
    for number, line in enumerate(map(str.strip, file.text().splitlines()), 1):
        if image := _IMAGE.match(line):
            collector.image(image[1], f"{file.name}: {image[1][-80:]}")
            has_image = True
        elif has_image and (found := _DETECTION.fullmatch(line)):
            collector.add(found[1], found.groups()[2:], score=int(found[2]) / 100)
        elif "left_x" in line or (has_image and re.search(r": \d+%$", line)):
            expected = "an image and then detections with their boxes, as -ext_output prints them"
            raise InputError(f"{file.name}: line {number}: found {quote(line)}, expected {expected}")
    if not has_image:
        raise InputError(f"{file.name}: found no line with 'Predicted in', expected the output of Darknet")
    records = collector.records()
    records.box_format = fixed_layout(request, "xywh")
    records.warnings.append(f"{file.name}: Darknet prints whole percentages, so many scores tie. Its JSON is exact.")
    return records
