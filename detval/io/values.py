"""Columns of values that were written as numbers or as text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from detval.errors import quote
from detval.io.origin import Origin
from detval.runtime.arrays import Floats

LARGEST_FRACTION = 1.5  # Normalised coordinates may lie a little outside the image.

_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0, **dict.fromkeys(("", "na", "n/a", "none", "null"), np.nan)}
_MAYBE_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")


def as_float(value: Any) -> float:
    """A number, or its text with a decimal point or comma. Nothing is NaN. Raises ValueError otherwise."""
    if isinstance(value, str):
        if value.isdecimal():
            return float(value)
        text = value.strip().lower()
        return _WORDS[text] if text in _WORDS else float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    try:
        return np.nan if value is None else float(value)
    except (TypeError, OverflowError) as error:
        raise ValueError(value) from error


def as_floats(values: Sequence[Any], origin: Origin, field: str, per_row: int = 1) -> Floats:
    """`as_float` for a column, which holds `per_row` values for each row of `origin`."""
    try:
        return np.fromiter(map(float, values), np.float64, len(values))
    except (TypeError, ValueError, OverflowError):
        numbers = np.empty(len(values))
    for position, value in enumerate(values):
        try:
            numbers[position] = as_float(value)
        except ValueError:
            raise origin.fault(position // per_row, field, quote(value), "a number") from None
    # 1,234 among whole numbers or decimal points may be a thousand and more. Among other decimal commas it is not.
    with_comma = [position for position, value in enumerate(values) if isinstance(value, str) and "," in value]
    may_be_thousands = with_comma and all(_MAYBE_THOUSANDS.fullmatch(values[position]) for position in with_comma)
    if may_be_thousands and (np.abs(np.delete(numbers, with_comma)) > 0).any():
        found = f"{quote(values[with_comma[0]])}, whose comma may mark decimals or thousands"
        raise origin.fault(with_comma[0] // per_row, field, found, "a number without a thousands separator")
    return numbers


def are_fractions(coordinates: Floats) -> bool:
    """Whether coordinates are normalised, but for a few."""
    sample = coordinates[:: len(coordinates) // 4096 + 1]
    if np.isnan(sample).any():  # Rows without a box say nothing, and may be nearly all.
        sample = coordinates[~np.isnan(coordinates)]
    return sample.size > 0 and bool((np.abs(sample) > LARGEST_FRACTION).mean() < 0.02)
