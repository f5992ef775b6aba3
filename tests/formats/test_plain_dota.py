"""The fast way to read DOTA's labels, against the one that reads a line at a time."""

import pytest

from detval.formats import dota
from detval.formats.base import Request
from detval.io.files import File, Source
from detval.io.readings import Choices

CORNERS = "1 2 30.5 2 30.5 4e1 1 40"


def agrees(*texts):
    files = [File(f"{number}.txt", text.encode) for number, text in enumerate(texts)]
    request = Request(Source("labels", files, True), Choices("labels"))

    def described(labels):
        names = [labels.names.values[code] for code in labels.names.codes]
        places = list(map(labels.origin.at, range(len(names))))
        return names, places, labels.corners.tolist(), labels.difficult.tolist()

    if (labels := dota._read_plain(files, request)) is None:
        return False
    assert described(labels) == described(dota._read_one_by_one(files, request))
    return True


def test_headers_empty_files_and_names_of_several_words():
    headed = f"imagesource:GoogleEarth\r\ngsd:0.146\r\n{CORNERS} plane 0\r\n\r\n{CORNERS} storage  tank 1"
    assert agrees(headed, "", f"{CORNERS} class 3 2\n")


@pytest.mark.parametrize("line", [f"{CORNERS} plane", f"{CORNERS} storage tank", f"# {CORNERS} a 0", "Labels", "1 2 3"])
def test_anything_else_is_declined(line):
    assert not agrees(f"{line}\n{CORNERS} plane 0\n")
