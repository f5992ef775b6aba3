"""torch's device and threads."""

import contextlib
from collections.abc import Iterator, Mapping

import torch

from detval.errors import InputError, quote
from detval.runtime.arrays import Array
from detval.runtime.interface import option_name


def usable_device(name: object) -> str:
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # Each backend has its own way to say that it is absent.
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{option_name('device')}: found {quote(name)}, expected one that torch can use here: {reason}"
        ) from error
    return str(device)


@contextlib.contextmanager
def limited_threads(threads: int | None) -> Iterator[None]:
    """torch's count is global, so the caller's is put back."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def as_arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, Array]:
    """Copying them back also waits for the device."""
    arrays = {}
    for name, tensor in tensors.items():
        on_cpu = tensor.cpu()  # NumPy has no bfloat16, and some devices have no float64.
        arrays[name] = (on_cpu.double() if on_cpu.is_floating_point() else on_cpu).numpy()
    return arrays
