"""Which processor does the work."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from weightbook.common.errors import WeightbookError

PLAIN = "WEIGHTBOOK_PLAIN"


def plain() -> bool:
    """Whether every study is to run on its plain definition, in place of its tuned kernels."""
    return os.environ.get(PLAIN, "0") not in ("", "0")


@cache
def gpu() -> str | None:
    """The name of the CUDA device, if there is one."""
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def multiprocessors() -> int:
    """The size of the CUDA device: 132 for an H100, 40 for a T4, and 0 for none."""
    import torch

    return torch.cuda.get_device_properties().multi_processor_count if gpu() else 0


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


def record(work: Callable[[], None]) -> Callable[[], None]:
    """`work` on the current CUDA stream, as a graph to replay. Run it once before, to compile its kernels."""
    import torch

    graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
    gc.disable()  # CUDA forbids freeing an earlier graph in the middle of a recording
    graph.capture_begin()
    try:
        work()
    finally:
        graph.capture_end()
        if collecting:
            gc.enable()
    return graph.replay


def choose(device: str, gains: bool = True, cluster: str = "") -> str:
    """Resolve `auto`, `cpu` or `cuda`. `gains` says whether the work is large enough to repay a GPU."""
    if device not in ("auto", "cpu", "cuda"):
        raise WeightbookError(f"The device must be 'auto', 'cpu' or 'cuda', not {device!r}.")
    if device == "cuda" and cluster:
        raise WeightbookError("A cluster's jobs run on its CPUs. Set DEVICE to 'cuda' or CLUSTER, not both.")
    if device == "cuda" and not gpu():
        raise WeightbookError("DEVICE is 'cuda', but torch finds no GPU. Use 'auto' or 'cpu'.")
    if device == "auto":
        return "cuda" if gains and not cluster and gpu() else "cpu"
    return device
