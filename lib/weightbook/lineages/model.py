"""The organism: a small causal transformer over bytes, and the heads that read a book.

A model is a dictionary of weights, so inheritance is a dictionary update. This file is the plain definition;
`fast/` holds faster forms of its `Kernels`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from weightbook.common.errors import WeightbookError, whole_number
from weightbook.lineages.books import DIMENSIONS, random_book

Weights = dict[str, np.ndarray]
Tensors = Mapping[str, Tensor]
Head = Literal["aleph", "sign", "unit", "mlp", "tree", "hard tree"]

TAU = 0.1  # the read's temperature
BYTES, LAGS = 256, 3  # a token is embedded with the bytes before it, LAGS in all
EPSILON = 1e-5  # of layer normalisation
MAX_SIZE, MAX_WINDOWS = 2**30, 2**27  # the article's largest model has 19 million, and 64,000
BRANCHES = [f"book.{branch}" for branch in range(4)]
ROOTS = {"tree": (4, 0.3), "hard tree": (1, TAU)}  # slots that read the root, and their temperature
BOOKS = {"aleph": ["book"], "sign": ["book"], "unit": [], "mlp": []}
BOOKS |= {tree: [*BRANCHES, "root"] for tree in ROOTS}
BLOCK = {"qkv": (3, 1), "mix": (1, 1), "up": (4, 1), "down": (1, 4)}  # shapes, in widths


@dataclass(frozen=True)
class Bed:
    """A model's size and its training. The defaults are the article's."""

    width: int = 192
    layers: int = 4
    context: int = 256
    batch: int = 32
    steps: int = 2000
    rate: float = 3e-4
    scored: int = 2**18  # bytes of each held-out split

    def __post_init__(self) -> None:
        limits = {
            "width": 2048,
            "layers": 48,
            "context": 4096,
            "batch": 4096,
            "steps": 10**6,
            "scored": 2**26,
        }
        for name, limit in limits.items():
            whole_number(name, getattr(self, name), 0 if name == "steps" else 1, limit)
        if self.width % 8:
            raise WeightbookError(f"width must be a multiple of 8, not {self.width}.")
        if (size := self.layers * self.width * max(self.batch * self.context, self.width)) > MAX_SIZE:
            raise WeightbookError(
                f"layers × width × max(batch × context, width) is {size:,}, and the limit is {MAX_SIZE:,}."
            )
        whole_number("steps × batch", self.steps * self.batch, 0, MAX_WINDOWS)
        if not 0 < self.rate < 1:
            raise WeightbookError(f"rate must be between 0 and 1, not {self.rate!r}.")

    @property
    def slots(self) -> int:
        return 2 * round(self.width / 6)


def read(x: Tensor, book: Tensor) -> Tensor:
    """The soft read of slots (..., D) in a book (K, D): Σ sinh(uₖ)·aₖ / Σ cosh(uₖ), uₖ = cos(x, aₖ)/τ."""
    plus, minus = shares(x, book, TAU)
    return (plus - minus) @ F.normalize(book, dim=-1)


def shares(x: Tensor, book: Tensor, tau: float) -> tuple[Tensor, Tensor]:
    """How much each slot uses each row, and each row's negative: two of (..., K), together summing to 1."""
    u = F.normalize(x.to(book.dtype), dim=-1) @ F.normalize(book, dim=-1).T / tau
    top = u.detach().abs().amax(-1, keepdim=True)
    plus, minus = (u - top).exp(), (-u - top).exp()
    total = (plus + minus).sum(-1, keepdim=True)
    return plus / total, minus / total


def signed_rows(book: Tensor) -> Tensor:
    return F.normalize(torch.cat([book, -book]), dim=-1)


def sign_codes(x: Tensor, book: Tensor) -> Tensor:
    """For each slot, the number of the nearest among `signed_rows`: seven bits for a book of 64."""
    return (x.detach() @ signed_rows(book.detach()).T).argmax(-1)


def norm(h: Tensor) -> Tensor:
    return F.layer_norm(h, h.shape[-1:], eps=EPSILON)


def embed(tokens: Tensor, table: Tensor, position: Tensor) -> Tensor:
    """Position, plus an embedding for each of the last bytes: (B, T) → (B, T, d)."""
    length = tokens.shape[1]
    padded = F.pad(tokens, (LAGS - 1, 0))
    lags = (F.embedding(padded[:, lag : lag + length] + BYTES * lag, table) for lag in range(LAGS))
    return sum(lags, position[:length])


def head_size(width: int) -> int:
    return math.gcd(width, 64)


def block(h: Tensor, qkv: Tensor, mix: Tensor, up: Tensor, down: Tensor) -> Tensor:
    """Causal attention and a feed-forward layer, each added to the stream h: (B, T, d)."""
    heads = (-1, head_size(h.shape[-1]))
    q, k, v = (part.unflatten(-1, heads).transpose(1, 2) for part in F.linear(norm(h), qkv).chunk(3, -1))
    h = h + F.linear(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2), mix)
    return h + F.linear(F.gelu(F.linear(norm(h), up)), down)


def losses(logits: Tensor, targets: Tensor, teachers: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Cross-entropy and KL(teacher ‖ student) in nats a byte. The teacher is its members' mean prediction."""
    student = logits.float().log_softmax(-1).flatten(0, -2)
    cross_entropy = F.nll_loss(student, targets.flatten())
    if not teachers:
        return cross_entropy, torch.zeros_like(cross_entropy)
    teacher = torch.stack([each.float().softmax(-1) for each in teachers]).mean(0).flatten(0, -2)
    return cross_entropy, F.kl_div(student, teacher, reduction="batchmean")


class Kernels(NamedTuple):
    """The parts of a step that have tuned forms."""

    read: Callable[..., Tensor] = read
    embed: Callable[..., Tensor] = embed
    block: Callable[..., Tensor] = block
    losses: Callable[..., tuple[Tensor, Tensor]] = losses


PLAIN = Kernels()


def block_weights(w: Mapping[str, Any]) -> list[list[Any]]:
    layers = sum(name.startswith("qkv.") for name in w)
    return [[w[f"{name}.{layer}"] for name in BLOCK] for layer in range(layers)]


def trunk(w: Tensors, tokens: Tensor, kernels: Kernels = PLAIN) -> Tensor:
    h = kernels.embed(tokens, w["bytes"], w["position"])
    for layer in block_weights(w):
        h = kernels.block(h, *layer)
    return h


def slots(h: Tensor, projection: Tensor) -> Tensor:
    """The stream, normalised and cut into slots: (..., d) → (..., P, D)."""
    return F.linear(norm(h), projection).unflatten(-1, (-1, DIMENSIONS))


def gate(w: Tensors, h: Tensor, head: Head) -> Tensor:
    """A tree's weights for its four branches: each root row's share, averaged over the root's slots."""
    x = slots(h, w["gate"]).float()
    with torch.autocast(h.device.type, enabled=False):
        plus, minus = shares(x, w["root"], ROOTS[head][1])
    return (plus + minus).mean(-2)


def predict(w: Tensors, h: Tensor, head: Head, kernels: Kernels = PLAIN) -> Tensor:
    """The head: (..., d) → 256 logits. Nothing bypasses the read, which is always in float32."""
    x = slots(h, w["slots"])
    branches = gate(w, h, head)[..., None, None].unbind(-3) if head in ROOTS else ()
    with torch.autocast(h.device.type, enabled=False):
        if head == "mlp":
            m = F.gelu(x + w["hidden bias"].view(-1, DIMENSIONS))
        elif head == "unit":
            m = F.normalize(x.float(), dim=-1)
        elif head in ROOTS:
            m = reduce(
                add, (b * kernels.read(x, w[name]) for b, name in zip(branches, BRANCHES, strict=True))
            )
        else:
            m = kernels.read(x, w["book"])
        if head == "sign":  # the nearest signed row, with the soft read's gradient
            m = m + (signed_rows(w["book"])[sign_codes(x.float(), w["book"])] - m).detach()
    return F.linear(m.flatten(-2), w["out"], w["out bias"])


def logits(w: Tensors, tokens: Tensor, head: Head, kernels: Kernels = PLAIN) -> Tensor:
    """Bytes (B, T) → logits for the byte after each (B, T, 256)."""
    return predict(w, trunk(w, tokens, kernels), head, kernels)


def orthogonal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    tall = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))[0]
    return tall if rows >= columns else tall.T


def fresh_books(head: Head, seed: int) -> Weights:
    rng = np.random.default_rng([seed, 1])
    return {
        name: random_book(rng, len(BRANCHES)) if name == "root" else random_book(rng) for name in BOOKS[head]
    }


def fresh_weights(bed: Bed, head: Head, seed: int) -> Weights:
    """Untrained weights. One seed gives every head the same trunk, projection and output layer."""
    rng, d, features = np.random.default_rng([seed, 0]), bed.width, bed.slots * DIMENSIONS

    def normal(rows: int, columns: int, scale: float = 0) -> np.ndarray:
        """By default with the variance of torch's own linear layers."""
        return (scale or (3 * columns) ** -0.5) * rng.standard_normal((rows, columns), np.float32)

    w = {"bytes": normal(LAGS * BYTES, d, 0.1), "position": normal(bed.context, d, 0.1)}
    for layer in range(bed.layers):
        w |= {f"{name}.{layer}": normal(rows * d, columns * d) for name, (rows, columns) in BLOCK.items()}
    w |= {"slots": orthogonal(rng, features, d), "out": normal(BYTES, features), "out bias": np.zeros(BYTES)}
    if head == "mlp":  # in place of the book's 256 numbers, which makes an exact match at width 192
        w["hidden bias"] = np.zeros(features)
    if head in ROOTS:
        w["gate"] = orthogonal(rng, ROOTS[head][0] * DIMENSIONS, d)
    return w | fresh_books(head, seed)


def tensors(weights: Weights, device: str = "cpu", learn: bool = False) -> dict[str, Tensor]:
    """Copies in float32, so that training never touches what it inherited."""
    return {
        name: torch.tensor(np.ascontiguousarray(array, np.float32), device=device, requires_grad=learn)
        for name, array in weights.items()
    }
