"""Random JSON text of COCO records, spelled in every valid way, and damage to it."""

import json
import math
import struct
from decimal import Decimal, localcontext

STRINGS = (
    *("", "a", "image 7", "größe", "猫", "🐈", "\x7f", "a\\", 'say "hi"', "tab\tline\n", "\u2028", "\U0010ffff"),
    *('}, {"image_id": 1, "category_id": 2}', "}, {", "},{},{", "}]", '"annotations": [{', "x" * 300),
)
OTHER_NAMES = ("note", "image", "image_ids", "bbo", "bbox2", "scores", "größe", "", "size", "counts", "segmentations")
_INSERTS = (
    *(bytes([byte]) for byte in b'{}[],:"\\ \t\n0159-+.eEtfnu/\x00\x0b\x0c\x1f\x7f\x80\xbf\xc2\xe0\xf4\xff'),
    *(b"\xc0\xaf", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf0\x8f\xbf\xbf", b"\xf4\x90\x80\x80", b"\xef\xbb\xbf"),
    *(b"\\u00", b"\\ud800", b"NaN", b"null", b"true", b"1e999", b"[]", b"{}", b"00", b'"id":1,', b"9" * 40),
)


def digits(rng, count):
    return str(rng.randrange(10 ** (count - 1), 10**count))


def any_float(rng):
    """From the whole range of normal floats."""
    return struct.unpack("<d", struct.pack("<Q", rng.randrange(8 << 52, 2040 << 52)))[0]


def half_way(rng):
    """A number of at most 19 digits that lies exactly between two floats, or one last digit beside it."""
    middle = Decimal(2 * rng.randrange(2**52, 2**53) + 1) * Decimal(2) ** rng.randrange(-3, 9)
    return str(middle + rng.choice([-1, 0, 0, 1]) * Decimal(10) ** middle.as_tuple().exponent)


def near_half_way(rng):
    """The middle between two floats, cut to 17 to 30 digits."""
    low = rng.choice([rng.random(), rng.uniform(0, 2000), any_float(rng)])
    with localcontext() as context:
        context.prec = rng.randrange(17, 31)
        return str((Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2)


_NUMBERS = (
    lambda rng: str(rng.randrange(2000)),
    lambda rng: f"{rng.uniform(0, 2000):.{rng.randrange(1, 16)}f}",
    lambda rng: repr(rng.random()),
    lambda rng: repr(struct.unpack("f", struct.pack("f", rng.uniform(0, 700)))[0]),
    lambda rng: repr(any_float(rng)),
    lambda rng: digits(rng, rng.randrange(1, 20)),
    lambda rng: f"{digits(rng, rng.randrange(1, 11))}.{digits(rng, 10)[rng.randrange(1, 10) :]}",
    lambda rng: f"0.{'0' * rng.randrange(40)}{digits(rng, rng.randrange(1, 20))}",
    lambda rng: f"{digits(rng, 3)}{rng.choice('eE')}{rng.choice(['', '+', '-', '-00'])}{rng.randrange(290)}",
    lambda rng: rng.choice(["0", "0.0", "0e0", "0.000E-5", "0e999", "1e22", "1e23", "1." + "0" * 50]),
    half_way,
)


def number(rng):
    """One that 19 digits settle, so the scanner must read it."""
    return rng.choice(["", "", "-"]) + rng.choice(_NUMBERS)(rng)


class Writer:
    def __init__(self, rng):
        self.rng = rng
        self.spaces = rng.choice([[""], [" "], ["", " ", "\n    ", "\t", "\r\n"]])

    def padded(self, text):
        return self.rng.choice(self.spaces) + text + self.rng.choice(self.spaces)

    def list(self, members):
        return f"[{','.join(map(self.padded, members)) or self.padded('')}]"

    def object(self, members):
        pairs = [self.padded(self.string(name)) + ":" + self.padded(value) for name, value in members.items()]
        self.rng.shuffle(pairs)
        return f"{{{','.join(pairs) or self.padded('')}}}"

    def string(self, text=None):
        return json.dumps(self.rng.choice(STRINGS) if text is None else text, ensure_ascii=self.rng.random() < 0.5)

    def numbers(self, count):
        return self.list([number(self.rng) for _ in range(count)])

    def anything(self, depth=3):
        rng = self.rng
        kind = rng.randrange(5 if depth else 3)
        if kind == 3:
            return self.list([self.anything(depth - 1) for _ in range(rng.randrange(4))])
        if kind == 4:
            return self.object({name: self.anything(depth - 1) for name in rng.sample(("id", "bbox", "a"), k=depth)})
        return [self.string(), number(rng), rng.choice(["true", "false", "null", "1e999", '"\\/\\ud800"'])][kind]

    def key(self):
        rng = self.rng
        huge = rng.choice([10**18 - 1, 2**62, 2**63 - 1, 2**64 + 1, 10**40, -1, -7])
        return rng.choice([str(rng.randrange(5)), str(rng.randrange(10**6)), str(huge), self.string(), "7.0", "1e2"])

    def mask(self):
        rng = self.rng
        packed = self.string("".join(chr(rng.randrange(48, 112)) for _ in range(rng.randrange(60))))
        encoded = {"size": self.numbers(2), "counts": rng.choice([packed, self.numbers(rng.randrange(9))])}
        if rng.random() < 0.5:
            return self.object(encoded | self.others(("note", "id")))
        return self.list([self.numbers(rng.choice([0, 6, 8, 30])) for _ in range(rng.randrange(3))])

    def others(self, names=OTHER_NAMES):
        return {name: self.anything() for name in self.rng.sample(names, k=self.rng.choice([0, 0, 1, 2]))}

    def record(self):
        rng = self.rng
        optional = {
            "id": self.key,
            "file_name": self.string,
            "score": lambda: number(rng),
            "area": lambda: number(rng),
            "iscrowd": lambda: rng.choice(["0", "1", "true", "false"]),
            "bbox": lambda: self.numbers(rng.choice([4, 4, 4, 0])),
            "keypoints": lambda: self.numbers(3 * rng.randrange(3)),
            "obb": lambda: self.numbers(rng.choice([5, 8])),
            "segmentation": self.mask,
        }
        fields = {name: "null" if rng.random() < 0.1 else optional[name]() for name in optional if rng.random() < 0.4}
        return self.object({"image_id": self.key(), "category_id": self.key()} | fields | self.others())

    def document(self, most_records):
        text = self.list([self.record() for _ in range(self.rng.randint(1, most_records))])
        if self.rng.random() < 0.5:
            decoy = self.object({"annotations": self.list([self.record()])})
            text = self.object({"annotations": text, "info": self.rng.choice([decoy, "{}"])} | self.others())
        return (self.rng.choice(["", "", "", "\ufeff"]) + self.padded(text)).encode()


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 1, 2])):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        insert = rng.choice([b"", rng.choice(_INSERTS), rng.choice(_INSERTS), content[other : other + 9]])
        content[at : at + rng.choice([0, 0, 1, 1, 1, 2, 7, 10**6])] = insert
    return bytes(content)
