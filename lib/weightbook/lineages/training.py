"""One lifetime: a recipe goes in, and trained weights and their scores come out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from weightbook.common import devices
from weightbook.common.devices import one_thread
from weightbook.common.errors import WeightbookError
from weightbook.lineages import model, probes
from weightbook.lineages.fast import loops, small, tuned
from weightbook.lineages.model import Bed, Head, Weights
from weightbook.lineages.text import Corpus, windows
from weightbook.workbook import jobs

DECAYS, EPSILON = (0.9, 0.999), 1e-8  # Adam's
COHORT = 8  # members that share a GPU at one time
# Bytes seen × width, from which a GPU and then a compiler repay their start.
GPU_WORK, COMPILED_WORK = 5e6, 1e9


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything that decides a member. Two equal recipes are one job, whichever lineages ask for them."""

    bed: Bed
    head: Head
    seed: int  # draws the fresh weights and the order of the text
    inherited: Weights = field(default_factory=dict)  # replaces the fresh weights of the same names
    teachers: tuple[Weights, ...] = ()
    alpha: float = 0.0
    frozen: tuple[str, ...] = ()
    labels: float = 1.0  # the loss is labels × cross-entropy + alpha × KL(teachers ‖ student)

    def __post_init__(self) -> None:
        if self.head not in model.BOOKS:
            raise WeightbookError(f"There is no head {self.head!r}. Choose from {', '.join(model.BOOKS)}.")

    def start(self) -> Weights:
        fresh = model.fresh_weights(self.bed, self.head, self.seed)
        if unknown := sorted({*self.inherited, *self.frozen} - set(fresh)):
            raise WeightbookError(f"A model with the {self.head} head has no weights named {unknown[0]!r}.")
        for name, array in self.inherited.items():
            fits = (
                array.shape[1:] == fresh[name].shape[1:]
                if name == "book"
                else array.shape == fresh[name].shape
            )
            if not fits:
                raise WeightbookError(
                    f"The inherited {name} has shape {array.shape}, not {fresh[name].shape}."
                )
        return fresh | self.inherited


@dataclass(frozen=True, eq=False)
class Trained:
    weights: Weights
    curve: np.ndarray  # training cross-entropy at each step, in bits per byte
    valid: float  # bits per byte
    test: float
    drift: float  # of the book, from birth to the end of training
    vitals: dict[str, float]


def batch_starts(bed: Bed, seed: int, size: int) -> np.ndarray:
    """Where each window of each step begins in a text of `size` tokens: (steps, batch)."""
    return np.random.default_rng([seed, 2]).integers(size - bed.context, size=(bed.steps, bed.batch))


def assess(recipe: Recipe, start: Weights, w: model.Tensors, curve: Tensor, corpus: Corpus) -> Trained:
    """Score the weights `w` that training made of `start`, with `curve` in nats."""
    bed, head, w = recipe.bed, recipe.head, {name: tensor.detach() for name, tensor in w.items()}
    valid, test = (
        probes.score(w, head, windows(t, bed.context, bed.scored)) for t in (corpus.valid, corpus.test)
    )
    if not math.isfinite(valid):
        raise WeightbookError(f"Training diverged at rate {bed.rate}. Use a lower one.")
    weights = {name: tensor.cpu().numpy() for name, tensor in w.items()}
    vitals = probes.vitals(w, head, windows(corpus.valid, bed.context, min(bed.scored // 8, 2048)))
    drift = probes.book_drift(weights, start, head)
    return Trained(weights, curve.cpu().numpy() / math.log(2), valid, test, drift, vitals)


def work(bed: Bed) -> int:
    return bed.steps * bed.batch * bed.context * bed.width


class Learner:
    """A member in training. All its state is in tensors, so a GPU can record one step and replay it."""

    def __init__(self, recipe: Recipe, text: Tensor) -> None:
        bed, device = recipe.bed, text.device.type
        self.recipe, self.text, self.start = recipe, text, recipe.start()
        self.kernels = tuned.kernels(device, long=work(bed) >= COMPILED_WORK)
        self.w = model.tensors(self.start, device)
        self.teachers = [model.tensors(teacher, device) for teacher in recipe.teachers]
        learning = [tensor.requires_grad_() for name, tensor in self.w.items() if name not in recipe.frozen]
        self.adam = torch.optim.Adam(learning, bed.rate, DECAYS, EPSILON, fused=True, capturable=text.is_cuda)
        self.scaler = tuned.scaler(device)
        self.starts = torch.as_tensor(batch_starts(bed, recipe.seed, len(text)), device=device)
        self.window = torch.arange(bed.context + 1, device=device)
        self.clock = torch.zeros(1, dtype=torch.long, device=device)
        self.curve = torch.zeros(bed.steps, device=device)

    def step(self) -> None:
        tokens = self.text[self.starts[self.clock].T + self.window].long()  # (batch, context + 1)
        seen, head = tokens[:, :-1], self.recipe.head
        with tuned.precision(self.text.device.type):
            with torch.no_grad():
                taught = [model.logits(teacher, seen, head, self.kernels) for teacher in self.teachers]
            own = model.logits(self.w, seen, head, self.kernels)
            cross_entropy, divergence = self.kernels.losses(own, tokens[:, 1:], taught)
        self.scaler.scale(self.recipe.labels * cross_entropy + self.recipe.alpha * divergence).backward()
        self.scaler.step(self.adam)
        self.scaler.update()
        self.adam.zero_grad()
        self.curve.index_copy_(0, self.clock, cross_entropy.detach()[None])
        self.clock += 1


class SmallLearner:
    """A `Learner` for the models that `small.suits`."""

    def __init__(self, recipe: Recipe, text: Tensor) -> None:
        self.recipe, self.text, self.start = recipe, text.numpy(), recipe.start()
        self.w, *teachers = (model.tensors(each) for each in (self.start, *recipe.teachers))
        self.arrays, *self.teachers = ({k: t.numpy() for k, t in w.items()} for w in (self.w, *teachers))
        learning = [name for name in self.w if name not in recipe.frozen]
        self.moments = {name: np.zeros((2, self.arrays[name].size), np.float32) for name in learning}
        self.starts = batch_starts(recipe.bed, recipe.seed, len(text))
        self.clock, self.curve = 0, torch.zeros(recipe.bed.steps)

    def step(self) -> None:
        recipe, bed = self.recipe, self.recipe.bed
        windows = self.text[self.starts[self.clock, :, None] + np.arange(bed.context + 1)]
        self.curve.numpy()[self.clock], gradients = small.gradients(
            self.arrays, windows, recipe.head, self.teachers, recipe.labels, recipe.alpha
        )
        self.clock += 1
        first, second = (1 - decay**self.clock for decay in DECAYS)
        settings = np.array([*DECAYS, bed.rate * second**0.5 / first, EPSILON * second**0.5], np.float32)
        for name, (mean, square) in self.moments.items():
            loops.adam(self.arrays[name].ravel(), gradients[name].ravel(), mean, square, settings)


def _learner(recipe: Recipe, text: Tensor) -> Learner | SmallLearner:
    suits = not text.is_cuda and small.suits(recipe.head, recipe.bed.context, recipe.bed.width)
    return (SmallLearner if suits else Learner)(recipe, text)


def train_together(recipes: Sequence[Recipe], corpus: Corpus, device: str = "cpu") -> list[Trained]:
    """Step several members together. On a GPU their steps overlap, each replayed on a stream of its own."""
    for recipe in recipes:  # a text that is too short is refused now, not after training
        windows(min(corpus.valid, corpus.test, key=len), recipe.bed.context, 1)
    with one_thread():
        text = torch.tensor(corpus.train, device=device)
        learners = [_learner(recipe, text) for recipe in recipes]
        steps = [tuned.Replay(each.step) if text.is_cuda else each.step for each in learners]
        for number in range(max(recipe.bed.steps for recipe in recipes)):
            for recipe, step in zip(recipes, steps, strict=True):
                if number < recipe.bed.steps:
                    step()
        if text.is_cuda:
            torch.cuda.synchronize()
        return [assess(each.recipe, each.start, each.w, each.curve, corpus) for each in learners]


def train(recipe: Recipe, corpus: Corpus) -> Trained:
    return train_together([recipe], corpus)[0]


def _cohorts(calls: Sequence[Mapping[str, Any]]) -> Iterator[Trained]:
    for cohort in np.array_split(np.arange(len(calls)), math.ceil(len(calls) / COHORT)):
        yield from train_together([calls[n]["recipe"] for n in cohort.tolist()], calls[0]["corpus"], "cuda")
        torch.cuda.empty_cache()  # the memory of the cohort's graphs


@dataclass(frozen=True)
class Trainer:
    """Trains recipes on one corpus. Each is a job in the folder `cache`, and is never trained twice."""

    corpus: Corpus
    cache: str | Path
    device: str = "auto"
    cluster: str = ""  # the address of a dask scheduler

    def __call__(self, recipes: Sequence[Recipe], label: str = "members") -> list[Trained]:
        large = any(work(recipe.bed) >= GPU_WORK for recipe in recipes)
        device = devices.choose(self.device, gains=large, cluster=self.cluster)
        return jobs.run(
            train,
            [{"recipe": recipe, "corpus": self.corpus} for recipe in recipes],
            Path(self.cache).expanduser(),
            device=device,
            label=label,
            cluster=self.cluster,
            together=_cohorts if device == "cuda" else None,
        )
