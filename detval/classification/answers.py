"""The many ways to write the two classes of a yes-or-no task."""

from collections.abc import Collection, Iterable

from detval.io.keys import Key, as_number

# The second of each pair is the positive class.
YES_AND_NO = ((0, 1), (-1, 1), ("false", "true"), ("no", "yes"), ("n", "y"), ("negative", "positive"), ("neg", "pos"))
_IS_YES = {word: bool(side) for pair in YES_AND_NO for side, word in enumerate(pair)}


def plain(key: Key) -> Key:
    """The number that a class spells, or else its name in lower case."""
    if isinstance(key, int):
        return key
    number = as_number(key)
    return key.lower() if number is None else number


def is_yes(key: Key) -> bool | None:
    """None for a class that is neither yes nor no."""
    return _IS_YES.get(plain(key))


def respellings(labels: Collection[Key], others: Iterable[Key]) -> dict[Key, Key]:
    """Where a yes-or-no task is written in several ways, such as True and 1: each value as the `labels` spell it."""
    if not labels or any(is_yes(label) is None for label in labels):
        return {}
    values = dict.fromkeys([*labels, *others])
    numbers = {own for value in values if isinstance(own := plain(value), int)}
    answers = [value for value in values if is_yes(value) is not None]
    if not _pairs_with(numbers) or _pairs_with(set(map(plain, answers))):
        return {}
    first = plain(answers[0])
    pair = _pairs_with(numbers if isinstance(first, int) else {first})[0]
    written = {plain(value): value for value in reversed(answers)}
    no, yes = (written.get(word, word) for word in pair)
    return {value: yes if is_yes(value) else no for value in answers}


def _pairs_with(words: Collection[Key]) -> list[tuple[Key, Key]]:
    return [pair for pair in YES_AND_NO if set(words) <= set(pair)]
