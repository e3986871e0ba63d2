"""Make room for a timer: free one coordinate and a few units, and let the rest take over their work."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from weightbook.nca.adam import Adam, taper
from weightbook.nca.anatomy import activations, regress
from weightbook.nca.backprop import differentiator
from weightbook.nca.firing import step_keys
from weightbook.nca.growth import grow
from weightbook.nca.timer import Coordinate, confine, silence
from weightbook.nca.weights import ALPHA, Weights, seed_state

FIRST_HIDDEN = ALPHA + 1
MIN_HOLD = 0.003  # of q on a hidden channel, which is where the timer will be stored
RING = (1, 1, 1, 1, 0, 1, 1, 1, 1)
REFIT_BATCH, REFIT_RATE = 4, 4e-4


@dataclass(frozen=True)
class Room:
    """A network that ignores one coordinate and needs none of the donors."""

    weights: Weights
    coordinate: Coordinate
    donors: tuple[int, ...]
    inverse: np.ndarray  # of the Gram matrix of the remaining units and a constant, over recorded cells

    def cheapest(self, count: int) -> list[int]:
        """The units whose loss, after a least-squares repair, changes the recorded updates least."""
        kept = np.setdiff1d(np.arange(self.weights.units), self.donors)
        cost = np.square(self.weights.w2[kept]).sum(axis=1) / self.inverse.diagonal()[kept]
        return kept[np.argsort(cost, kind="stable")[:count]].tolist()

    def without(self, unit: int) -> "Room":
        """Give up a unit, sharing its output among the others (Hassibi and Stork's brain surgeon)."""
        w, share = self.weights, self.inverse[:, unit] / self.inverse[unit, unit]
        layer = np.vstack([w.w2, w.b2]) - np.outer(share, w.w2[unit])
        repaired = silence(w.with_arrays(w.w1, w.b1, layer[:-1], layer[-1]), [unit])
        return Room(
            repaired,
            self.coordinate,
            (*self.donors, unit),
            self.inverse - np.outer(share, self.inverse[unit]),
        )

    @property
    def hidden_coordinate(self) -> Coordinate:
        """The same q, rescaled to run along a hidden channel, where it may go far without being seen."""
        q = self.coordinate.vector
        channel = _firmest_hidden(q)
        return Coordinate(
            channel, {j: float(-q[j] / q[channel]) for j in range(len(q)) if j != channel}, len(q)
        )


def _firmest_hidden(q: np.ndarray) -> int:
    return FIRST_HIDDEN + int(np.abs(q[FIRST_HIDDEN:]).argmax())


def recorded_units(w: Weights, senses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The units' activations with a constant beside them, and the `inverse` that a `Room` needs of those."""
    units = np.column_stack([activations(w, senses), np.ones(len(senses))])
    return units, np.linalg.inv(units.T @ units / len(units) + 1e-6 * np.eye(w.units + 1))


def keeps_relations(w: Weights, states: np.ndarray) -> bool:
    """Whether channels can stay in a linear relation. Dropout, tanh and a clip that is reached break it."""
    low, high = np.transpose(w.rule.clip or [(-np.inf, np.inf)])
    return replace(w.rule, clip=()).additive and bool(((low < states) & (states < high)).all())


def free_channel(w: Weights, senses: np.ndarray) -> Callable[[int], Room]:
    """A function that ties a channel to its regression on the others, and refits W2 to the old updates.

    Under a rule that would not keep the tie, the network reads the regression and the channel stays at 0.
    """
    updates, states, seed = activations(w, senses) @ w.w2 + w.b2, senses[:, : w.channels], w.first_cell
    linear = keeps_relations(w, states)

    def free(channel: int) -> Room:
        coordinate = regress(states, channel, [j for j in range(w.channels) if j != channel], seed)
        if abs(coordinate.vector[hidden := _firmest_hidden(coordinate.vector)]) < MIN_HOLD:
            coordinate.relation[hidden] += 2 * MIN_HOLD
            coordinate.relation[ALPHA] -= 2 * MIN_HOLD * float(seed[hidden] / seed[ALPHA])  # q starts at 0
        tied = w.with_arrays(*confine(w, coordinate.projection, "float64"))
        if not linear:
            coordinate = Coordinate(channel, {}, w.channels)
            tied = tied.with_arrays(*confine(tied, coordinate.projection))
            tied = tied.with_rule(first_cell=seed @ coordinate.projection)
        units, inverse = recorded_units(tied, senses)
        layer = np.vstack([tied.w2, tied.b2])
        layer = layer + inverse @ (units.T @ (updates @ coordinate.projection - units @ layer)) / len(units)
        return Room(tied.with_arrays(tied.w1, tied.b1, layer[:-1], layer[-1]), coordinate, (), inverse)

    return free


def added(w: Weights, donors: int) -> Room:
    """A larger network, which grows exactly as `w` does.

    It has one more channel, `donors` more units, and a last filter that sums a cell's eight neighbours.
    """
    blocks = np.pad(w.blocks, [(0, 1), (0, 1), (0, donors)])
    clip = (*w.rule.clip, (-np.inf, np.inf)) if w.rule.clip else ()
    larger = Weights(
        blocks.reshape(-1, w.units + donors),
        np.pad(w.b1, (0, donors)),
        np.pad(w.w2, [(0, donors), (0, 1)]),
        np.pad(w.b2, (0, 1)),
        replace(w.rule, first_cell=(*w.first_cell, 0), clip=clip, filters=(*w.rule.filters, RING)),
    )
    units = tuple(range(w.units, larger.units))
    return Room(larger, Coordinate(w.channels, {}, larger.channels), units, np.eye(larger.units + 1))


def refit(room: Room, original: Weights, iterations: int, size: int, rng: np.random.Generator) -> Room:
    """Train what is left of the network to grow as the original does. q and the donors stay out of it."""
    projection, donors, adult = room.coordinate.projection, list(room.donors), original.rule.adult

    def constrained(w: Weights, p: np.ndarray) -> Weights:
        return silence(room.weights.with_arrays(*confine(w, p)), donors)

    starts = np.repeat(seed_state(size, room.weights)[None], REFIT_BATCH, axis=0)
    differentiate, adam = differentiator(room.weights, starts.shape, adult + 16), Adam.start(room.weights)
    for iteration in range(iterations):
        seeds = rng.integers(2**32, size=REFIT_BATCH).tolist()
        adults = grow(original, adult, seeds, size, channels=4, device="cpu")[:, 0]
        keys = step_keys(seeds, 0, int(rng.integers(adult - 16, adult + 17)))  # about when cells stop
        _, _, gradients = differentiate(constrained(adam.weights, projection), starts, keys, adults)
        if all(np.isfinite(g).all() for g in gradients):
            rate = REFIT_RATE * min((iteration + 1) / 20, taper(iteration / iterations))
            adam = adam.step(list(constrained(room.weights.with_arrays(*gradients), projection.T)), rate)
    return replace(room, weights=constrained(adam.weights, projection))
