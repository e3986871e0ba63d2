"""The encoders trained by gradient descent: the report's A1, and A3, which it proposes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from weightbook.common.devices import one_thread
from weightbook.memory import reader, words
from weightbook.memory.organs import (
    LATENT,
    SENSORS,
    TOKENS,
    Encoder,
    Episode,
    HashedHypernetwork,
    Organ,
    joint_status,
    outcome_code,
    tokens,
)

RANK, TARGET_TOKENS = 3, 12  # A1
CUES, CORRECTION_CUES = 600, 64  # A3: as many bytes as fit under the report's threshold


def _tensor(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


class LowRankAutoencoder(Encoder):
    """A1: a rank-3 encoder U·V with bias b, and an affine decoder D, c to 4 outcomes and 12 tokens.

    Its first weights have the standard deviation `spread`, or else 1 / sqrt(inputs).
    """

    def __init__(self, seed: int = 0, spread: float | None = None) -> None:
        super().__init__()
        normal = np.random.default_rng(seed).normal
        shapes = {"U": (SENSORS, RANK), "V": (RANK, 4 * TOKENS), "D": (4 + TARGET_TOKENS, LATENT)}
        weights = {name: normal(0, spread or shape[1] ** -0.5, shape) for name, shape in shapes.items()}
        weights |= {"b": np.zeros((SENSORS, 1)), "c": np.zeros((4 + TARGET_TOKENS, 1))}
        self.weights = {name: array.astype(np.float32) for name, array in weights.items()}


def a1_targets(episodes: Sequence[Episode]) -> np.ndarray:
    """(episodes, 16): the outcome, and which of the corpus's first 12 correction tokens each has."""
    said = [tokens(episode.correction) for episode in episodes]
    first = [*dict.fromkeys(token for own in said for token in own), *[""] * TARGET_TOKENS][:TARGET_TOKENS]
    present = [[token in own for token in first] for own in said]
    return np.hstack([[outcome_code(episode) + 0.2 for episode in episodes], present])


@one_thread()
def train_a1(
    models: Sequence[LowRankAutoencoder],
    frozen: Sequence[bool],
    episodes: Sequence[Episode],
    train: int = 8,
    epochs: int = 100,
    rate: float = 0.05,
) -> np.ndarray:
    """SGD on the first `train` episodes, all models side by side; a frozen one trains its decoder alone.

    Returns the squared errors before each epoch and at the end: (epochs + 1, models, episodes).
    """
    f = _tensor([[model.features(episode) for episode in episodes] for model in models]).mT
    f = f / (1 + f.norm(dim=1, keepdim=True))  # (models, 1024, episodes)
    outcomes = _tensor([[outcome_code(episode) for episode in episodes]] * len(models)).mT
    targets = _tensor(a1_targets(episodes)).T
    w = {name: _tensor([model.weights[name] for model in models]).requires_grad_() for name in "UVbDc"}
    rates = {name: _tensor([rate * (name in "Dc" or not still) for still in frozen]) for name in w}

    def error(at: slice) -> Tensor:
        latent = torch.cat([outcomes[..., at], torch.tanh(w["U"] @ (w["V"] @ f[..., at]) + w["b"])], dim=1)
        return (w["D"] @ latent + w["c"] - targets[:, at]).square().mean(dim=1)

    history = [error(slice(None)).detach()]
    for _ in range(epochs):
        for n in range(train):
            gradients = torch.autograd.grad(error(slice(n, n + 1)).sum(), list(w.values()))
            for name, gradient in zip(w, gradients, strict=True):
                w[name].data -= rates[name][:, None, None] * gradient
        history.append(error(slice(None)).detach())
    for n, model in enumerate(models):
        model.weights = {name: w[name][n].detach().numpy().copy() for name in w}
    return torch.stack(history).numpy()


class Step(NamedTuple):
    """What a loss term of A3 may look at, for one batch."""

    scores: Tensor  # (batch, labels) of the queries
    truth: Tensor  # (batch,) their labels
    decoded: Tensor  # (batch, 64) logits of the hashed words of the correction, from the latent
    correction: Tensor  # (batch, 64) 1 where the correction has that word
    encoder: Tensor  # (600, 32) the weights
    unrelated: Tensor  # (batch, labels) scores of word salad drawn from the queries
    replayed: Tensor  # (batch, 32) latents of queries from earlier rounds
    remembered: Tensor  # (batch, 32) and what they were when this round began


class Quantised(Organ):
    """Matrices at one byte a weight."""

    def __init__(self, *matrices: np.ndarray) -> None:
        self.steps = [float(np.abs(matrix).max()) / 127 or 1.0 for matrix in matrices]
        self.levels = [
            np.rint(m / step).astype(np.int8) for m, step in zip(matrices, self.steps, strict=True)
        ]

    def matrices(self) -> list[Tensor]:
        return [_tensor(levels) * step for levels, step in zip(self.levels, self.steps, strict=True)]


def bags(texts: Sequence[str], seed: int, size: int) -> Tensor:
    """(texts, size): 1 where a text has a word or stem with that hash."""
    cues, bounds, _ = words.cues(texts, reader.Hashing(seed, size, pairs=False))
    bag = np.zeros((len(texts), size), np.float32)
    bag[np.repeat(np.arange(len(texts)), np.diff(bounds)), cues] = 1
    return torch.from_numpy(bag)


def corrections(labels: Sequence[str], seed: int) -> Tensor:
    return bags([Episode.lesson("", label).correction for label in labels], seed, CORRECTION_CUES)


def _latent(f: Tensor, encoder: Tensor) -> Tensor:
    return torch.tanh(f @ encoder / (1 + f.norm(dim=1, keepdim=True)))


def _scores(latent: Tensor, z: Tensor, rows: Tensor) -> Tensor:
    return 8 * (z + latent) @ rows.T  # the latent is bounded, so a gain lets the softmax be sure


@dataclass(frozen=True)
class Consolidated:
    """A3: the query's latent shifts H1's identity, so the answer depends on the question."""

    encoder: Quantised  # the encoder and the decoder
    identity: HashedHypernetwork

    def latents(self, texts: Sequence[str]) -> Tensor:
        return _latent(bags(texts, self.identity.seed, CUES), self.encoder.matrices()[0])

    @one_thread()
    def probabilities(self, texts: Sequence[str], choices: Sequence[str]) -> np.ndarray:
        identity = _tensor(self.identity.z), _tensor(self.identity.rows(choices))
        return _scores(self.latents(texts), *identity).softmax(dim=1).numpy()

    def answers(self, texts: Sequence[str], choices: Sequence[str]) -> list[str]:
        return [choices[n] for n in self.probabilities(texts, choices).argmax(axis=1)]

    @one_thread()
    def reconstruction(self, texts: Sequence[str], labels: Sequence[str]) -> float:
        """F1 of the corrections' hashed words, decoded from the queries."""
        decoder = self.encoder.matrices()[1]
        found = self.latents(texts) @ decoder[1:] + decoder[0] > 0
        wanted = corrections(labels, self.identity.seed)
        return float(2 * (found * wanted).sum() / (found.sum() + wanted.sum()))

    def status(self, include_size: bool = True) -> dict[str, Any]:
        return joint_status(self.encoder, self.identity, include_size)


@one_thread()
def train_a3(
    examples: Sequence[tuple[str, str]],
    loss: Callable[[Step], Tensor],
    seed: int = 0,
    rounds: int = 5,
    steps: int = 40,
    batch: int = 256,
) -> list[Consolidated]:
    """Take the examples in `rounds` parts, with `steps` of Adam on each. Returns the model after each."""
    texts, labels = zip(*examples, strict=True)
    numbers = {label: n for n, label in enumerate(dict.fromkeys(labels))}
    f, truth = bags(texts, seed, CUES), torch.tensor([numbers[label] for label in labels])
    said, rows = corrections(list(numbers), seed), _tensor(HashedHypernetwork(seed).rows(list(numbers)))
    rng, words_used = np.random.default_rng(seed), f.nonzero()[:, 1]
    shapes = (CUES, LATENT), (1 + LATENT, CORRECTION_CUES), (LATENT,)
    encoder, decoder, z = weights = [_tensor(rng.normal(0, 0.01, shape)).requires_grad_() for shape in shapes]
    optimiser, models = torch.optim.Adam(weights, lr=0.05), []
    for part in np.array_split(np.arange(len(examples)), min(rounds, len(examples))):
        before = encoder.detach().clone()
        for _ in range(steps):
            new = rng.choice(part, batch)
            old = f[rng.integers(max(part[0], 1), size=batch)] * bool(part[0])  # nothing, in the first round
            drawn = words_used[rng.integers(len(words_used), size=(batch, len(words_used) // len(f)))]
            salad = torch.zeros(batch, CUES).scatter_(1, drawn, 1.0)
            latent = _latent(f[new], encoder)
            step = Step(
                scores=_scores(latent, z, rows),
                truth=truth[new],
                decoded=latent @ decoder[1:] + decoder[0],
                correction=said[truth[new]],
                encoder=encoder,
                unrelated=_scores(_latent(salad, encoder), z, rows),
                replayed=_latent(old, encoder),
                remembered=_latent(old, before),
            )
            optimiser.zero_grad()
            loss(step).backward()
            optimiser.step()
        identity = HashedHypernetwork(seed)
        identity.z += z.detach().numpy()
        models.append(Consolidated(Quantised(encoder.detach().numpy(), decoder.detach().numpy()), identity))
    return models
