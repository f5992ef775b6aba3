"""Settles which of a record's fields has a role, in formats where several could have it."""

from collections.abc import Callable, Mapping, Sequence
from operator import eq

from detval.formats.base import Request
from detval.io.readings import Basis, Reading


def settle_field(
    request: Request,
    role: str,
    names: Sequence[str],
    default: str | None = None,
    same: Callable[[str, str], bool] = eq,
) -> str:
    """The user chooses as for a table's columns, with `role=name`."""
    option = request.own("columns")
    given = request.choices.options.get(option)
    readings = []
    for name in names:
        spelled = f"{role}={name}"
        is_meant = given == [spelled] or (isinstance(given, Mapping) and dict(given) == {role: name})
        basis = Basis.DEFAULT if name == default else Basis.FITS
        readings.append(Reading(spelled, name, {option: given if is_meant else spelled}, basis))
    return request.choices.settle("columns", readings, same)
