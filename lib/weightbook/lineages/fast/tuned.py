"""Fast forms of the model's kernels, and the precision of each device."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from weightbook.common import devices
from weightbook.lineages import model
from weightbook.lineages.books import DIMENSIONS
from weightbook.lineages.fast import loops, read_cpu


@cache
def has_triton() -> bool:
    """Whether Triton can run our read on this GPU. It is absent on Windows, and refuses older cards."""
    try:
        x = torch.ones(2, DIMENSIONS, device="cuda", requires_grad=True)
        with torch.enable_grad():
            _Read.apply(x, x).sum().backward()
    except Exception:  # an import, the compiler and the driver each have errors of their own
        return False
    return True


def _run(direction: str, *tensors: Tensor) -> Any:
    """The read's `forward` or `backward` kernel, for the device that holds these tensors."""
    if tensors[0].is_cuda:
        from weightbook.lineages.fast import read_gpu

        return getattr(read_gpu, direction)(1 / model.TAU, *tensors)
    return getattr(read_cpu, direction)(np.float32(1 / model.TAU), *(t.numpy(force=True) for t in tensors))


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Tensor) -> Tensor:
        m, total = rows.new_empty(x.shape), rows.new_empty(len(x))
        _run("forward", x, rows, m, total)
        ctx.save_for_backward(x, rows, m, total)
        return m

    @staticmethod
    def backward(ctx: Any, dm: Tensor) -> tuple[Tensor, Tensor]:
        dx = torch.empty_like(ctx.saved_tensors[0])
        return dx, torch.as_tensor(_run("backward", *ctx.saved_tensors, dm.contiguous(), dx))


def read(x: Tensor, book: Tensor) -> Tensor:
    """`model.read`, in one pass over the slots."""
    if not loops.can_read(book.shape[1], model.TAU):
        return model.read(x, book)
    return _Read.apply(x.reshape(-1, DIMENSIONS).contiguous(), F.normalize(book, dim=-1)).view(x.shape)


FUSED = model.Kernels(read=read)


@cache
def compiled() -> model.Kernels:
    """For long training on a GPU. Compiled a block at a time, so that all depths and heads share the work."""
    # A form for each bed, with and without gradients. Since 2.7, torch calls this `recompile_limit`.
    torch._dynamo.config.cache_size_limit = 64
    fixed: Any = torch.compile(dynamic=False)
    return model.Kernels(read, fixed(model.embed), fixed(model.block), fixed(model.losses))


def kernels(device: str, long: bool = False) -> model.Kernels:
    """The fastest kernels that torch can run here. A `long` training on a GPU repays a compiler."""
    if devices.plain() or (device == "cuda" and not has_triton()):
        return model.PLAIN
    return compiled() if long and device == "cuda" else FUSED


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
