"""Why a submission is refused."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from detval.display.table import printable
from detval.errors import InputError

EXAMPLES = 3
_LONGEST_EXAMPLE = 500  # Names of files are the participant's, and may be of any length.


@dataclass(frozen=True)
class Problem:
    """All the faults of one kind."""

    kind: str  # limit, file, format, record, image, class, score, bbox, segmentation, keypoints or obb
    count: int
    examples: tuple[str, ...]
    is_complete: bool = True  # False: the search stopped, so there may be more.

    @staticmethod
    def of(kind: str, messages: Sequence[str], count: int | None = None, is_complete: bool = True) -> "Problem":
        examples = (
            text if len(text) <= _LONGEST_EXAMPLE else f"{text[:150]}...{text[-300:]}" for text in messages[:EXAMPLES]
        )
        return Problem(kind, count or len(messages), tuple(map(printable, examples)), is_complete)

    @property
    def heading(self) -> str:
        return f"{self.kind}: {'' if self.is_complete else 'at least '}{self.count:,}"


def merged(problems: Iterable[Problem]) -> list[Problem]:
    """One for each kind, in order of first appearance."""
    by_kind: dict[str, Problem] = {}
    for new in problems:
        old = by_kind.get(new.kind, Problem(new.kind, 0, ()))
        examples = (*old.examples, *new.examples)[:EXAMPLES]
        by_kind[new.kind] = Problem(new.kind, old.count + new.count, examples, old.is_complete and new.is_complete)
    return list(by_kind.values())


class RefusedError(InputError):
    """A submission that cannot be scored. Its `problems` tell nothing that the kit and the submission do not."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = merged(problems)
        super().__init__(self.problems)

    @property
    def lines(self) -> list[str]:
        lines = ["The submission is refused. Its problems, by kind:"]
        for problem in self.problems:
            lines += [f"  {problem.heading}", *(f"    {example}" for example in problem.examples)]
        return lines

    def __str__(self) -> str:
        return "\n".join(self.lines)


def refusal(kind: str, message: str) -> RefusedError:
    return RefusedError([Problem.of(kind, [message])])


def require_within(name: str, found: int, limit: int, noun: str) -> None:
    if found > limit:
        raise refusal("limit", f"{name}: found {found:,} {noun}, the limit is {limit:,}")


def too_many(name: str, limit: int, noun: str) -> RefusedError:
    """For what was not counted to its end."""
    return refusal("limit", f"{name}: found more than the limit of {limit:,} {noun}")
