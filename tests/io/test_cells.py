"""The kernels for plain text, against Python's own splitting, `csv`, `float` and ElementTree."""

import csv
import io
import random
from xml.etree import ElementTree

import numpy as np
import pytest

from detval import InputError
from detval.io import elements, lines
from detval.io.cells import split_cells
from detval.io.files import File
from detval.io.spans import Spans
from tests.builders.json_texts import number


def file_of(content, name="text"):
    return File(name, lambda: content)


def rows_of(text, separator=None):
    if (cells := split_cells([text.encode()], separator)) is None:
        return None
    texts = cells.spans.texts()
    return {
        line: texts[start:stop]
        for line, start, stop in zip(cells.lines, cells.offsets, cells.offsets[1:], strict=False)
    }


def jumble(rng, common, rare):
    return "".join(rng.choice(rare if rng.random() < 0.02 else common) for _ in range(rng.randrange(40)))


@pytest.mark.parametrize("separator", [None, ",", "\t"])
def test_cells_are_those_that_python_finds(separator):
    rng, accepted = random.Random(0), 0
    common = ["a", "é", "12.5", "longer than a word", "!#+-", " ", "\n", "\r\n", *[separator or "\t"] * 4]
    for _ in range(3000):
        text = jumble(rng, common, ['"', '""', ',"a,b",', '\t"a"\n', "\r", "\t", "\0", "\x0c", "\x7f"])
        if (rows := rows_of(text, separator)) is None:
            continue
        accepted += 1
        if separator is None:
            expected = map(str.split, text.splitlines())
        else:
            expected = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator == ",")
        assert rows == {line: [cell.strip() for cell in row] for line, row in enumerate(expected, 1) if row}, text
    assert 1500 < accepted < 2900


def test_numbers_have_the_bits_of_float():
    rng = random.Random(0)
    texts = ["-0", "-0.0", "0", "2.000000000000000000e+00", *(number(rng) for _ in range(20_000))]
    assert Spans.of(texts).plain_numbers().tobytes() == np.array(list(map(float, texts))).tobytes()
    assert np.isnan(Spans.of(["", "1a", "1 2", "1,5", ".5", "007", "-", "1e", "nan"]).plain_numbers()).all()


def test_keys_are_the_distinct_texts_in_order():
    rng = random.Random(0)
    texts = [rng.choice(["", "é", "\0", "a" * 7, "b" * 16]) + str(rng.randrange(9000))[1:] * 2 for _ in range(9000)]
    texts += map(str, range(40_000))
    keys = Spans.of(texts).keys()
    assert keys.values == list(dict.fromkeys(texts))
    assert [keys.values[code] for code in keys.codes] == texts


def test_plain_lines_are_read_as_they_are_one_by_one():
    rng, accepted = random.Random(0), 0
    heads = ["3", "cat", "#3", "é"] * 20 + ["class 3", "stop \t sign", "a 1.5", "2 b", "# a"] * 2
    heads += ["#", "a,b", "a\N{NO-BREAK SPACE}b", "\ufeff1"]
    numbers = [*["1", "0.25", "-3e2", ".5", "007", "nan"] * 50, "difficult", "1,5", "x", ""]

    def line():
        return " ".join([rng.choice(heads), *rng.choices(numbers, k=rng.choice([4] * 9 + [7]))]) + rng.choice("\n\n ")

    def content():
        return "\n".join(line() for _ in range(rng.randrange(3))).encode()

    def described(read):
        names = [read.head.values[code] for code in read.head.codes]
        places = [read.origin.at(row) for row in range(len(names))]
        return names, places, read.counts.tolist(), [array.tobytes() for array in read.numbers], read.not_read

    for _ in range(600):
        files = [file_of(content(), name) for name in "abc"]
        if (plain := lines._read_plain(files, "folder", 4)) is not None:
            accepted += 1
            assert described(plain) == described(lines._read_one_by_one(*lines.text_lines(files, "folder"), 4))
    assert 150 < accepted < 550


PLAIN_XML = b'<a verified="yes">\r\n\t<B>1 2</B><c/><d-1 />x<e><f> \xc3\xa9 </f><f></f></e>\n</a>\n'


def tree_of(content):
    """The tag, parent and text of each element, as ElementTree reads them."""
    listed = list(ElementTree.fromstring(content.lstrip()).iter())
    parents = {child: position for position, element in enumerate(listed) for child in element}
    return [(e.tag.rpartition("}")[2].lower(), parents.get(e, -1), (e.text or "").strip()) for e in listed]


def table_of(content):
    table = elements.read_elements([file_of(content)])
    tags = [table.tags.values[code] for code in table.tags.codes]
    return list(zip(tags, table.parent, map(str.strip, table.texts.texts()), strict=True))


def test_plain_xml_needs_no_library(monkeypatch):
    monkeypatch.delattr(elements, "load_xml")
    assert table_of(b"<?xml version='1.0' encoding='UTF-8'?>\n" + PLAIN_XML) == tree_of(PLAIN_XML)


@pytest.mark.parametrize(
    "content",
    [
        b"<a><!-- <b/> --><c>x &amp; &lt;y&gt; &#233;</c><d><![CDATA[<e>]]></d></a>",
        b'<v:a xmlns:v="urn:v" one="1" two=\'>\'><v:b>1</v:b ></v:a>',
        "<?xml version='1.0' encoding='latin-1'?><a>\xe9</a>".encode("latin-1"),
        "<a><b>\xe9</b></a>".encode("utf-16"),
        b"<a>" * 3000 + b"&amp;" + b"</a>" * 3000,
    ],
    ids=["escapes", "attributes", "latin-1", "utf-16", "deep"],
)
def test_other_xml_gives_the_same_table(content):
    assert table_of(content) == tree_of(content)


def test_damaged_xml_is_refused_or_read_right():
    damaged = [PLAIN_XML[:length] for length in range(len(PLAIN_XML))] + [PLAIN_XML * 2]
    for at in range(len(PLAIN_XML)):
        for new in (b"", *(bytes([byte]) for byte in b'<>/"= a1&\0\xff')):
            damaged += [PLAIN_XML[:at] + new + PLAIN_XML[at + skipped :] for skipped in (0, 1)]
    refused = 0
    for content in damaged:
        try:
            expected = tree_of(content)
        except ElementTree.ParseError:
            refused += 1
            with pytest.raises(InputError, match=r"not valid XML|expected UTF-8"):
                table_of(content)
        else:
            assert table_of(content) == expected, content
    assert len(damaged) / 2 < refused < len(damaged) - 200


def test_no_file_reaches_into_the_next():
    with pytest.raises(InputError, match="second: not valid XML"):
        elements.read_elements([file_of(b"<a/>"), file_of(b"<a><b>", "second"), file_of(b"</b></a>")])
