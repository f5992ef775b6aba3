"""torch.distributed, where the program uses it. detval never imports it."""

import sys
from typing import Any

from detval.errors import InputError, listing

Ranks = frozenset[int]


def _running() -> Any:
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def other_ranks() -> Ranks | None:
    """None unless this process is one of several ranks."""
    if (distributed := _running()) is None or distributed.get_world_size() == 1:
        return None
    return frozenset(range(distributed.get_world_size())) - {distributed.get_rank()}


def lacked_by_both(first: Ranks | None, second: Ranks | None) -> Ranks | None:
    """Batches from outside a distributed run, which are None, make up for no rank's."""
    if first is None or second is None:
        return second if first is None else first
    return first & second


def gather(own: bytes, group: Any) -> list[bytes]:
    """From each rank of the group, in order."""
    distributed = _running()
    gathered = [b""] * distributed.get_world_size(group)
    distributed.all_gather_object(gathered, own, group=group)
    return gathered


def share_error(lacking: Ranks) -> InputError:
    """`compute` does not gather by itself: a call on one rank alone would hang, or pair with another exchange."""
    ranks = "rank" if len(lacking) == 1 else "ranks"
    return InputError(
        f"this evaluator lacks the batches of {ranks} {listing(sorted(lacking))}, so it would score only a share. "
        "For the whole, call all_gather() on every rank, and compute() on what it returns. "
        "To score only what is here, call compute(own_share=True)."
    )
