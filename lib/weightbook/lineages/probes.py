"""What can be asked of a model's weights: its score, its book's vitals, its text and its sign codes."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import entr
from torch import Tensor

from weightbook.lineages import books, model
from weightbook.lineages.fast import small, tuned
from weightbook.lineages.model import Head, Tensors, Weights


@torch.no_grad()
def bits(
    predict: Callable[[Tensor], Tensor], windows: np.ndarray, device: str = "cpu", limit: int = 0
) -> float:
    """Mean cross-entropy in bits a token over windows (N, T + 1), at most about `limit` tokens at a time."""
    at_once = max(1, (limit or (2**11 if device == "cpu" else 2**15)) // (windows.shape[1] - 1))
    with tuned.precision(device):
        parts = [
            model.losses(predict(chunk[:, :-1]), chunk[:, 1:], [])[0].double() * len(chunk)
            for chunk in torch.as_tensor(windows, device=device).split(at_once)
        ]
    return float(torch.stack(parts).sum()) / len(windows) / math.log(2)


def score(w: Tensors, head: Head, windows: np.ndarray) -> float:
    """A model's bits per byte."""
    device = w["out"].device.type
    if device == "cpu" and small.suits(head, *w["position"].shape):
        return small.cross_entropy(
            {name: t.numpy(force=True) for name, t in w.items()}, windows, head
        ) / math.log(2)
    return bits(lambda tokens: model.logits(w, tokens, head, tuned.kernels(device)), windows, device)


def book_names(head: Head) -> list[str]:
    """The books that a head's slots read, which leaves out a tree's root."""
    return [name for name in model.BOOKS[head] if name != "root"]


def book_drift(weights: Weights, start: Weights, head: Head) -> float:
    """Drift in radians, averaged over a head's books; NaN for a head that has none."""
    each = [books.drift(weights[name], start[name]) for name in book_names(head)]
    return float(np.mean(each)) if each else math.nan


def perplexity(shares: np.ndarray) -> float:
    return float(np.exp(entr(shares).sum()))


@torch.no_grad()
def vitals(w: Tensors, head: Head, windows: np.ndarray) -> dict[str, float]:
    """Usage perplexity over the 128 signed rows, spread, and for a tree the share of each branch."""
    if not (names := book_names(head)):
        return {}
    h = model.trunk(w, torch.as_tensor(windows[:, :-1], device=w["out"].device)).flatten(0, 1)
    x = model.slots(h, w["slots"])
    usage = [
        torch.cat([side.mean((0, 1)) for side in model.shares(x, w[name], model.TAU)]).cpu() for name in names
    ]
    shares = model.gate(w, h, head).mean(0).tolist() if head in model.ROOTS else []
    return {
        "usage": float(np.mean([perplexity(each.numpy()) for each in usage])),
        "spread": float(np.mean([books.spread(w[name].cpu()) for name in names])),
    } | {f"branch_{number}": share for number, share in enumerate(shares)}


@torch.no_grad()
def sample(weights: Weights, head: Head, prompt: str = "The ", length: int = 160, seed: int = 0) -> str:
    """`prompt` and the bytes that the model draws after it, at temperature 0.8."""
    w, rng = model.tensors(weights), torch.Generator().manual_seed(seed)
    text = list(prompt.encode() or b" ")
    for _ in range(length):
        h = model.trunk(w, torch.tensor([text[-len(w["position"]) :]]))[0, -1]
        text.append(int(torch.multinomial((model.predict(w, h, head) / 0.8).softmax(-1), 1, generator=rng)))
    return bytes(text).decode(errors="replace")


@torch.no_grad()
def archive_bits(writer: Weights, readers: list[ArrayLike], windows: np.ndarray) -> list[float]:
    """Bits per byte when `writer` stores its slots as sign codes, and they are looked up in other books.

    The writer's own output layer decodes the rows, so only the content of the reader's book can matter.
    """
    w = model.tensors(writer)
    tokens = torch.as_tensor(windows)
    codes = model.sign_codes(model.slots(model.trunk(w, tokens[:, :-1]), w["slots"]), w["book"])

    def decode(book: ArrayLike) -> float:
        rows = model.signed_rows(torch.tensor(books.unit_rows(book), dtype=torch.float32))
        logits = rows[codes].flatten(-2) @ w["out"].T + w["out bias"]
        return float(model.losses(logits, tokens[:, 1:], [])[0]) / math.log(2)

    return [decode(book) for book in readers]
