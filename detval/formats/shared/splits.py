"""Settles which split of a data set is the ground truth."""

from detval.formats.base import Request
from detval.formats.shared.layout import same_split
from detval.io.readings import Basis, Reading


def settle_split(request: Request, splits: list[str], stated: str | None = None, noun: str = "") -> str:
    """`stated` is the one that the source means for validation, and `noun` the source's own word for a split."""
    given = request.choices.options.get("split")
    readings = []
    for split in splits:
        is_meant = given is not None and given not in splits and same_split(split, given)
        basis = Basis.STATED if stated and same_split(split, stated) else Basis.FITS
        readings.append(Reading(split, split, {"split": given if is_meant else split}, basis, noun))
    return request.choices.settle("split", readings)
