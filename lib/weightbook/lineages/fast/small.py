"""A small model's whole step on a CPU, without torch, whose overheads exceed the arithmetic."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weightbook.common import devices
from weightbook.lineages import model
from weightbook.lineages.books import DIMENSIONS
from weightbook.lineages.fast import layers, loops
from weightbook.lineages.fast.layers import Layer
from weightbook.lineages.model import Head, Weights

MAX_WIDTH, MAX_CONTEXT = 128, 64  # beyond these, torch's blocked products and attention catch up


def suits(head: Head, context: int, width: int) -> bool:
    return (
        head in ("aleph", "mlp", "unit", *model.ROOTS)
        and context <= MAX_CONTEXT
        and width <= MAX_WIDTH
        and loops.can_read(DIMENSIONS, model.TAU)
        and not devices.plain()
    )


def _tree(w: Weights, head: Head, x: np.ndarray, stream: np.ndarray) -> Layer:
    root_slots, back_slots = layers.linear(stream, w["gate"])
    gate, back_gate = layers.gate(root_slots, w["root"], model.ROOTS[head][1])
    reads, backs = zip(*(layers.read(x, w[name]) for name in model.BRANCHES), strict=True)

    def back(dm: np.ndarray) -> tuple[Any, ...]:
        dx, d_books = zip(
            *(b(dm * share[:, None]) for b, share in zip(backs, gate, strict=True)), strict=True
        )
        d_slots, d_root = back_gate(np.stack([np.einsum("nf,nf->n", dm, m) for m in reads]))
        d_stream, d_gate = back_slots(d_slots)
        found = dict(zip(model.BRANCHES, d_books, strict=True)) | {"root": d_root, "gate": d_gate}
        return sum(dx), d_stream, found

    return sum(share[:, None] * m for share, m in zip(gate, reads, strict=True)), back


def _features(w: Weights, head: Head, x: np.ndarray, stream: np.ndarray) -> Layer:
    """What a head makes of its slots. Its gradients are for the slots, the stream and its own weights."""
    if head in model.ROOTS:
        return _tree(w, head, x, stream)
    if head == "mlp":
        m, back = layers.gelu(x + w["hidden bias"])
        return m, lambda dm: (dx := back(dm), 0, {"hidden bias": dx.sum(0)})
    if head == "unit":
        m, back = layers.unit(x.reshape(-1, DIMENSIONS).T)
        return m.T.reshape(x.shape), lambda dm: (back(dm.reshape(-1, DIMENSIONS).T).T.reshape(x.shape), 0, {})
    m, back = layers.read(x, w["book"])
    return m, lambda dm: ((both := back(dm))[0], 0, {"book": both[1]})


def logits(w: Weights, tokens: np.ndarray, head: Head) -> Layer:
    """`model.logits` less the output's bias, with a row a token. Its gradients are the weights', by name."""
    h, back_embed = layers.embed(tokens, w["bytes"], w["position"])
    blocks = []
    for weights in model.block_weights(w):
        h, back_block = layers.block(tokens.shape[1], h, *weights)
        blocks.append(back_block)
    stream, back_norm = layers.norm(h)
    x, back_slots = layers.linear(stream, w["slots"])
    m, back_features = _features(w, head, x, stream)
    out, back_out = layers.linear(m, w["out"])

    def back(d_out: np.ndarray) -> Weights:
        dm, d_weights = back_out(d_out)
        dx, d_stream, found = back_features(dm)
        found["out"] = d_weights
        dh, found["slots"] = back_slots(dx)
        dh = back_norm(dh + d_stream)
        for layer, back_block in reversed(list(enumerate(blocks))):
            dh, *each = back_block(dh)
            found |= {f"{name}.{layer}": array for name, array in zip(model.BLOCK, each, strict=True)}
        found["bytes"], found["position"] = back_embed(dh)
        return found

    return out, back


def _predict(w: Weights, windows: np.ndarray, head: Head) -> tuple[Any, ...]:
    """The probabilities of the next bytes in windows (N, T + 1), their mean cross-entropy, and `back`."""
    out, back = logits(w, windows[:, :-1], head)
    targets = windows[:, 1:].ravel()
    right = out[np.arange(len(out)), targets] + w["out bias"][targets]
    return out, float((loops.softmax(out, w["out bias"][None]) - right).mean()), back


def cross_entropy(w: Weights, windows: np.ndarray, head: Head) -> float:
    """The mean over windows (N, T + 1) in nats a byte, taken a few at a time so that they stay in cache."""
    chunks = np.array_split(windows, min(len(windows), 1 + windows.size // 1024))
    return sum(_predict(w, chunk, head)[1] * len(chunk) for chunk in chunks) / len(windows)


def gradients(
    w: Weights, windows: np.ndarray, head: Head, teachers: Sequence[Weights], labels: float, alpha: float
) -> tuple[float, Weights]:
    """Cross-entropy, and the gradient of labels × cross-entropy + alpha × KL(teachers ‖ student)."""
    count = windows[:, 1:].size
    d_out, loss, back = _predict(w, windows, head)
    d_out *= (labels + (alpha if teachers else 0)) / count
    d_out[np.arange(count), windows[:, 1:].ravel()] -= labels / count
    for teacher in teachers:
        out = logits(teacher, windows[:, :-1], head)[0]
        loops.softmax(out, teacher["out bias"][None])
        loops.add_scaled(d_out.ravel(), np.float32(-alpha / len(teachers) / count), out.ravel())
    return loss, back(d_out) | {"out bias": d_out.sum(0)}
