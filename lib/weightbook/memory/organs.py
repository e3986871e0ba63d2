"""The report's two organs, the experience autoencoder and the identity hypernetwork, and their variants.

Pickle appears only as the report's ruler: its length is measured, and no file is ever unpickled.
"""

import hashlib
import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

OUTCOMES = ("accepted", "corrected", "failed", "unknown")
FIELD_WEIGHTS = {"situation": 1.0, "answer": 1.0, "correction": 2.0, "revised": 1.25}
STOP_WORDS = frozenset(
    re.findall(r"\w+", "an and are as at be by for in is it of on or that the to was with")
)
TOKENS, SENSORS, LATENT = 256, 28, 32
SLICES = ("user", "domain", "style", "mistakes")
MAX_CONCEPTS = 1000
FIRST_CONCEPTS = (
    "profile", "business", "account", "technical", "casual", "formal", "concise",
    "detailed", "cautious", "direct", "error", "correction", "context", "preference",
)  # fmt: skip


@dataclass(frozen=True)
class Episode:
    situation: str
    answer: str
    correction: str
    revised: str
    outcome: str = "corrected"

    @classmethod
    def lesson(cls, text: str, label: str) -> "Episode":
        return cls(text, "", f"no, that is {label}", label)


def tokens(text: str) -> list[str]:
    """Cut at 32 characters, so that 256 of them have a greatest size."""
    return [run[:32] for run in re.findall("[a-z0-9]{2,}", text.lower()) if run not in STOP_WORDS]


def unit_columns(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def sensing_matrix(seed: int) -> np.ndarray:
    return unit_columns(np.random.RandomState(seed).randn(SENSORS, len(FIELD_WEIGHTS) * TOKENS))


def outcome_code(episode: Episode) -> np.ndarray:
    return np.eye(len(OUTCOMES))[OUTCOMES.index(episode.outcome)] - 0.2


class Organ:
    def status(self, include_size: bool = True) -> dict[str, Any]:
        size = {"serialized_bytes": len(pickle.dumps(self, protocol=4))} if include_size else {}
        return {"organ": type(self).__name__} | size


class Encoder(Organ):
    """What the encoders share: the first 256 distinct tokens, counted in each of four fields."""

    def __init__(self) -> None:
        self.vocabulary: dict[str, int] = {}

    def features(self, episode: Episode) -> np.ndarray:
        counts = np.zeros((len(FIELD_WEIGHTS), TOKENS))
        for row, (field, weight) in zip(counts, FIELD_WEIGHTS.items(), strict=True):
            for token in tokens(getattr(episode, field)):
                if token in self.vocabulary or len(self.vocabulary) < TOKENS:
                    row[self.vocabulary.setdefault(token, len(self.vocabulary))] += weight
        return counts.ravel()

    def train_step(self, episode: Episode) -> None:
        self.features(episode)


class Autoencoder(Encoder):
    """A0: a dense random projection with a Hebbian step."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.seed, self.matrix = seed, sensing_matrix(seed)

    def _sense(self, f: np.ndarray) -> np.ndarray:
        return np.tanh(self.matrix @ f / (1 + np.linalg.norm(f)))

    def encode(self, episode: Episode) -> np.ndarray:
        return np.concatenate([outcome_code(episode), self._sense(self.features(episode))])

    def decode(self, latent: np.ndarray, steps: int = 10) -> dict[str, Any]:
        """The outcome, and each field's tokens by orthogonal matching pursuit over those known."""
        names = [(field, token) for field in FIELD_WEIGHTS for token in self.vocabulary]
        atoms = self.matrix.reshape(SENSORS, -1, TOKENS)[..., : len(self.vocabulary)].reshape(SENSORS, -1)
        residual = signal = np.arctanh(latent[len(OUTCOMES) :].clip(-1 + 1e-12, 1 - 1e-12))
        chosen: list[int] = []
        while len(chosen) < min(steps, len(names)) and np.linalg.norm(residual) > 1e-9:
            chosen.append(int(np.abs(residual @ atoms).argmax()))
            residual = signal - atoms[:, chosen] @ np.linalg.lstsq(atoms[:, chosen], signal)[0]
        found = {field: {names[n][1] for n in chosen if names[n][0] == field} for field in FIELD_WEIGHTS}
        return {"outcome": OUTCOMES[latent[: len(OUTCOMES)].argmax()], **found}

    def train_step(self, episode: Episode) -> None:
        f = self.features(episode)
        self.matrix = unit_columns(self.matrix + np.outer(0.01 * self._sense(f), f))


class SeededAutoencoder(Autoencoder):
    """A0b: the matrix is left out of the stored state and drawn again on loading, so it cannot learn."""

    def train_step(self, episode: Episode) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("matrix", "origin")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._regenerate()

    def _regenerate(self) -> None:
        self.matrix = self.origin = sensing_matrix(self.seed)


class SketchedAutoencoder(SeededAutoencoder):
    """A0b that learns: the seed's matrix plus the best low-rank form of the Hebbian change.

    The matrix in use is always rebuilt from the stored factors, so loading loses nothing.
    """

    def __init__(self, seed: int = 0, rank: int = 8) -> None:
        super().__init__(seed)
        self.left, self.right = (np.zeros((size, rank), np.float16) for size in self.matrix.shape)
        self._regenerate()

    def train_step(self, episode: Episode) -> None:
        Autoencoder.train_step(self, episode)
        change = self.matrix - self.origin
        # Not `eigh` and `@`: at this size OpenBLAS threads both, which on a busy machine is 40 times slower.
        leading = np.linalg.svd(np.einsum("ik,jk->ij", change, change))[0][:, : self.left.shape[1]]
        self.left, self.right = leading.astype(np.float16), (change.T @ leading).astype(np.float16)
        self._add_change()

    def _regenerate(self) -> None:
        super()._regenerate()
        self._add_change()

    def _add_change(self) -> None:
        self.matrix = unit_columns(self.origin + self.left.astype(float) @ self.right.astype(float).T)


class HashedHypernetwork(Organ):
    """H1: an identity z that scores a concept by the concept's row, which is a hash of its name."""

    def __init__(self, seed: int = 0) -> None:
        self.seed, self.z = seed, np.zeros(LATENT)

    def rows(self, concepts: Sequence[str]) -> np.ndarray:
        digests = (hashlib.shake_128(f"{self.seed} {name}".encode()).digest(LATENT // 8) for name in concepts)
        bits = np.unpackbits(np.frombuffer(b"".join(digests), np.uint8)).reshape(-1, LATENT)
        return (2.0 * bits - 1) / np.sqrt(LATENT)

    def learn(self, concept: str, part: str = "mistakes") -> None:
        row = self.rows([concept]).reshape(len(SLICES), -1)[SLICES.index(part)]
        self.z.reshape(len(SLICES), -1)[SLICES.index(part)] += 0.1 * row / np.linalg.norm(row)

    def best(self, choices: Sequence[str]) -> str:
        """No query enters: the same concept is the answer to every question."""
        return choices[(self.rows(choices) @ self.z).argmax()]


class Hypernetwork(HashedHypernetwork):
    """The report's: a stored name and a stored random row for each concept. Past 1,000, a quarter go."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__(seed)
        self.concepts, self.weights, self.drawn = list[str](), np.empty((0, LATENT)), 0
        for concept in FIRST_CONCEPTS:
            self._add(concept)

    def _add(self, concept: str) -> None:
        row = np.random.default_rng([self.seed, self.drawn]).normal(0, LATENT**-0.5, LATENT)
        gone = (len(self.concepts) + 1) // 4 if len(self.concepts) >= MAX_CONCEPTS else 0
        self.concepts, self.weights = [*self.concepts[gone:], concept], np.vstack([self.weights[gone:], row])
        self.drawn += 1

    def rows(self, concepts: Sequence[str]) -> np.ndarray:
        return self.weights[[self.concepts.index(concept) for concept in concepts]]

    def learn(self, concept: str, part: str = "mistakes") -> None:
        if concept not in self.concepts:
            self._add(concept)
        super().learn(concept, part)

    def best(self, choices: Sequence[str] = ()) -> str:
        return super().best([name for name in self.concepts if name in choices] or self.concepts)


@dataclass(frozen=True)
class Agent:
    """One of the report's conditions: an encoder and an identity, measured together."""

    encoder: Encoder
    identity: HashedHypernetwork

    def learn(self, episode: Episode) -> None:
        self.encoder.train_step(episode)
        self.identity.learn(episode.revised)

    def answers(self, texts: Sequence[str], choices: Sequence[str]) -> list[str]:
        return [self.identity.best(choices)] * len(texts)

    def status(self, include_size: bool = True) -> dict[str, Any]:
        return joint_status(self.encoder, self.identity, include_size)


def joint_status(encoder: Organ, identity: Organ, include_size: bool) -> dict[str, Any]:
    organs = {"encoder": encoder, "hypernetwork": identity}
    parts = {name: organ.status()["serialized_bytes"] for name, organ in organs.items()}
    size = {"serialized_bytes": sum(parts.values()), "parts": parts} if include_size else {}
    return {name: type(organ).__name__ for name, organ in organs.items()} | size
