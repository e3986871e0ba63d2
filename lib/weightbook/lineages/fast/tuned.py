"""Fast forms of the model's kernels, and the precision of each device."""

import importlib
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from weightbook.common import devices
from weightbook.lineages import model
from weightbook.lineages.books import DIMENSIONS


def _backend(x: Tensor) -> ModuleType:
    return importlib.import_module(f"weightbook.lineages.read_{'gpu' if x.is_cuda else 'cpu'}")


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Tensor) -> Tensor:
        m, total = rows.new_empty(x.shape), rows.new_empty(len(x))
        _backend(x).forward(x, rows, m, total)
        ctx.save_for_backward(x, rows, m, total)
        return m

    @staticmethod
    def backward(ctx: Any, dm: Tensor) -> tuple[Tensor, Tensor]:
        dx = torch.empty_like(ctx.saved_tensors[0])
        return dx, _backend(dm).backward(*ctx.saved_tensors, dm.contiguous(), dx)


def read(x: Tensor, book: Tensor) -> Tensor:
    """`model.read` at τ = 0.1, in one pass over the slots."""
    flat = x.reshape(-1, DIMENSIONS).contiguous()
    return _Read.apply(flat, F.normalize(book, dim=-1)).view(x.shape)


FUSED = model.Kernels(read=read)


@cache
def compiled() -> model.Kernels:
    """For long training on a GPU. Compiled a block at a time, so that all depths and heads share the work."""
    torch._dynamo.config.recompile_limit = 64  # a form for each bed, with and without gradients
    fixed: Any = torch.compile(dynamic=False)
    return model.Kernels(read, fixed(model.embed), fixed(model.block), fixed(model.losses))


@cache
def has_bfloat16(device: str) -> bool:
    """Whether the processor multiplies bfloat16 natively, which a T4 and most older CPUs do not."""
    if device == "cpu":
        return torch.cpu._is_avx512_bf16_supported()
    return torch.cuda.is_bf16_supported(including_emulation=False)


def precision(device: str) -> torch.autocast:
    """Half-precision matrix products on a GPU, and float32 on a CPU."""
    if device == "cpu":
        return torch.autocast("cpu", enabled=False)
    half = torch.bfloat16 if has_bfloat16(device) else torch.float16
    return torch.autocast("cuda", half, cache_enabled=False)  # a cached cast would outlive its graph


def scaler(device: str) -> torch.amp.GradScaler:
    """Keeps float16 gradients from vanishing, and does nothing in any other precision."""
    return torch.amp.GradScaler(device, 2.0**10, enabled=device == "cuda" and not has_bfloat16(device))


class Replay:
    """Calls `step` on a CUDA stream of its own: directly at first, then by replaying a recording of it."""

    def __init__(self, step: Callable[[], None]) -> None:
        self.step, self.calls = step, 0
        self.stream = torch.cuda.Stream()
        self.stream.wait_stream(torch.cuda.current_stream())

    def __call__(self) -> None:
        self.calls += 1
        with torch.cuda.stream(self.stream):
            if self.calls == 2:  # the first compiled kernels and made Adam's state, as a recording cannot
                self.step = devices.record(self.step)
            self.step()
