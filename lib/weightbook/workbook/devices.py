"""Which processor does the work."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from weightbook.workbook.errors import WeightbookError


@cache
def gpu() -> str | None:
    """The name of the CUDA device, if there is one."""
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch to one thread: its sums depend on the count, and small products gain nothing from more."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def choose(device: str, gains: bool = True) -> str:
    """Resolve `auto`, `cpu` or `cuda`. `gains` says whether the work is large enough to repay a GPU."""
    if device not in ("auto", "cpu", "cuda"):
        raise WeightbookError(f"The device must be 'auto', 'cpu' or 'cuda', not {device!r}.")
    if device == "cuda" and not gpu():
        raise WeightbookError("DEVICE is 'cuda', but torch finds no GPU. Use 'auto' or 'cpu'.")
    if device == "auto":
        return "cuda" if gains and gpu() else "cpu"
    return device
