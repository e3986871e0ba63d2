"""Relays: small adapters, each with a book, after every block of a frozen host."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from weightbook.common.devices import one_thread
from weightbook.lineages import books, model, probes
from weightbook.lineages.fast import tuned
from weightbook.lineages.model import Bed, Tensors, Weights
from weightbook.lineages.text import Corpus, windows
from weightbook.lineages.training import batch_starts

SLOTS, HIDDEN = 16, 178
After = Sequence[Callable[[Tensor], Tensor]]  # what to do to the stream after each block
Host = Callable[[Tensor, After], Tensor]  # tokens (B, T) → logits (B, T, vocabulary)


@dataclass(frozen=True)
class Relayed:
    perplexity: float  # a token, on the test split
    drift: list[float]  # of each relay's book


def fresh_relay(rng: np.random.Generator, width: int) -> Weights:
    """The last weights are zero, so a new relay changes nothing."""
    features = SLOTS * books.DIMENSIONS
    return {
        "slots": model.orthogonal(rng, features, width),
        "book": books.random_book(rng),
        "hidden": rng.standard_normal((HIDDEN, features)) / math.sqrt(features),
        "out": np.zeros((width, HIDDEN)),
        "gamma": np.array([-3.0]),
    }


def relay(w: Tensors, h: Tensor) -> Tensor:
    """h + σ(γ)·f(reads), where f is linear, ReLU², LayerNorm, linear. All in float32."""
    read = tuned.kernels(h.device.type).read
    with torch.autocast(h.device.type, enabled=False):
        reads = read(model.slots(h.float(), w["slots"]), w["book"]).flatten(-2)
        hidden = model.norm(F.linear(reads, w["hidden"]).relu().square())
        return h + w["gamma"].sigmoid() * F.linear(hidden, w["out"])


def byte_host(weights: Weights, device: str) -> Host:
    """One of our own models, with the aleph head, frozen."""
    w = model.tensors(weights, device)

    def host(tokens: Tensor, after: After) -> Tensor:
        h = model.embed(tokens, w["bytes"], w["position"])
        for layer, then in zip(model.block_weights(w), after, strict=True):
            h = then(model.block(h, *layer))
        return model.predict(w, h, "aleph", tuned.kernels(device))

    return host


def train_relays(
    host: Callable[[str], Host],
    corpus: Corpus,
    bed: Bed,
    seed: int,
    book: np.ndarray | None,
    device: str = "cpu",
) -> Relayed:
    """Train relays in `host(device)`, whose width and layers `bed` gives. Each starts from `book`, or from a
    random book of its own; the seed alone decides everything else, so arms are paired."""
    rng, frozen = np.random.default_rng([seed, 3]), host(device)
    start = [
        fresh_relay(rng, bed.width) | ({} if book is None else {"book": book}) for _ in range(bed.layers)
    ]
    relays = [model.tensors(each, device, learn=True) for each in start]
    after = [partial(relay, w) for w in relays]
    adam = torch.optim.Adam([tensor for w in relays for tensor in w.values()], bed.rate, fused=True)
    with one_thread():
        for starts in batch_starts(bed, seed, len(corpus.train)):
            tokens = torch.as_tensor(
                corpus.train[starts[:, None] + np.arange(bed.context + 1)], device=device
            ).long()
            model.losses(frozen(tokens[:, :-1], after), tokens[:, 1:], [])[0].backward()
            adam.step()
            adam.zero_grad()
        test = windows(corpus.test, bed.context, bed.scored)
        bits = probes.bits(lambda tokens: frozen(tokens, after), test, device, bed.batch * bed.context)
    return Relayed(
        perplexity=2**bits,
        drift=[books.drift(w["book"].detach().cpu(), s["book"]) for w, s in zip(relays, start, strict=True)],
    )
