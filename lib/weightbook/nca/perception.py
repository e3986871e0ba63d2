"""What a checkpoint's first layer is fed: the filters that people use, and how each choice folds into W1.

Each option has a cost, as `conventions` explains.
"""

from typing import Any

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.nca.contents import Contents, Layer
from weightbook.nca.rule import usual_filters

Reading = dict[str, Any]  # an option for each convention
STATED = 3  # added to the cost of every option but the one that the file states
MAX_ENVIRONMENT = 4  # channels that cells perceive and never update
MAX_SHARED = 5  # filters for each channel in TensorFlow's depthwise convolution


def _slope(corner: float, edge: float) -> np.ndarray:
    return np.outer([corner, edge, corner], [-1, 0, 1])


def _ring(corner: float, edge: float, centre: float) -> np.ndarray:
    return np.array([[corner, edge, corner], [edge, centre, edge], [corner, edge, corner]])


SLOPES = {
    "Sobel/8": (_slope(1, 2) / 8, 0),
    "Sobel": (_slope(1, 2), 1),
    "Sobel/4": (_slope(1, 2) / 4, 4),
    "Sobel/2": (_slope(1, 2) / 2, 6),
    "Scharr/32": (_slope(3, 10) / 32, 6),
    "Scharr/16": (_slope(3, 10) / 16, 6),
    "Scharr": (_slope(3, 10), 5),
    "Prewitt/6": (_slope(1, 1) / 6, 6),
    "Prewitt": (_slope(1, 1), 6),
    "difference/2": (_slope(0, 1) / 2, 5),
    "difference": (_slope(0, 1), 5),
    "Sobel/8 summed over channels": (_slope(1, 2) / 8, 4),  # a convolution that lacks `groups`
    "Sobel summed over channels": (_slope(1, 2), 4),
}
LAPLACIANS = {
    "9-point": (_ring(1, 2, -12), 0),
    "9-point/16": (_ring(1, 2, -12) / 16, 1),
    "9-point/8": (_ring(1, 2, -12) / 8, 1),
    "9-point/4": (_ring(1, 2, -12) / 4, 2),
    "9-point/24": (_ring(1, 2, -12) / 24, 3),
    "5-point": (_ring(0, 1, -4), 1),
    "5-point/4": (_ring(0, 1, -4) / 4, 2),
    "5-point/8": (_ring(0, 1, -4) / 8, 1),
    "8-neighbour": (_ring(1, 1, -8), 2),
    "8-neighbour/8": (_ring(1, 1, -8) / 8, 2),
    "8-neighbour/16": (_ring(1, 1, -8) / 16, 3),
    "negative 5-point": (_ring(0, -1, 4), 3),
    "negative 8-neighbour": (_ring(-1, -1, 8), 3),
    "mean": (_ring(1, 1, 1) / 9, 3),
    "Gaussian": (_ring(1, 2, 4) / 16, 3),
}
# The blocks that a cell perceives: I is itself, x and y its slopes, L a Laplacian, and F the file's filters.
SEQUENCES = {
    "Ixy": 0, "xyI": 1.5, "xIy": 6, "ILL": 4, "IxyL": 0, "ILxy": 3, "xyLI": 3, "xyIL": 4, "IL": 0, "LI": 3,
    "xy": 1, "F": 0, "IF": 0, "FI": 1.5, "IxyF": 0, "FIxy": 3, "xyF": 2, "IFL": 2,
}  # fmt: skip


class Perception:
    """A block of senses is an array (senses, channels, 9) of what each sense takes from a cell's 3×3."""

    def __init__(self, contents: Contents) -> None:
        first, self.channels = contents.first, contents.second.weight.shape[1]
        convolves = first.weight.ndim == 3  # then its senses are the raw neighbours
        self.w1 = first.weight.reshape(len(first.weight), -1).T if convolves else first.weight
        self.b1, senses = 0 if first.bias is None else first.bias, len(self.w1)
        learnt = convolves or not all(map(_by_hand, contents.filters))
        widths = range(self.channels, self.channels + 1 + MAX_ENVIRONMENT * (not learnt))
        self.seen = next((width for width in widths if senses % width == 0), self.channels)
        layers = [] if convolves else self._used(contents.filters)
        self.own = (
            [np.eye(senses).reshape(senses, -1, 9)]
            if convolves
            else [b for f in layers for b in self._blocks(f)]
        )
        self.own_bias = np.zeros(given := sum(map(len, self.own)))
        for layer, end in zip(layers, np.cumsum([self._outputs(layer) for layer in layers]), strict=True):
            if layer.bias is not None and len(layer.bias) == self._outputs(layer):
                self.own_bias[end - len(layer.bias) : end] = layer.bias

        sequences = {
            name: cost
            for name, cost in SEQUENCES.items()
            if len(name.replace("F", "")) * self.seen + given * ("F" in name) == senses
            and (given if "F" in name else not learnt)
        }
        if not sequences:
            filters = f" and the filters {', '.join(layer.name for layer in layers)}" * bool(layers)
            raise WeightbookError(
                f"Its first layer has {senses} inputs, and no known perception makes that many "
                f"from {self.channels} channels{filters}."
            )
        complete = bool({"F", "IF"} & sequences.keys())  # but its code may still divide them by 8
        self.options: dict[str, dict[Any, float]] = {
            "sequence": {
                name: cost + STATED * (complete and "F" not in name) for name, cost in sequences.items()
            },
            "order": {"blocked": 0, "interleaved": 0},
            "slopes": {name: cost for name, (_, cost) in SLOPES.items() if not complete or cost <= 1},
            "laplacian": {name: cost for name, (_, cost) in LAPLACIANS.items()},
            "environment": {0: 0, 1: 1},
        }
        self._folded: dict[tuple, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def _used(self, layers: list[Layer]) -> list[Layer]:
        """The file's filters, without a lone identity or the pieces from which a whole bank was stacked."""
        for bank in layers:
            if self._outputs(bank) == len(self.w1) and all(_by_hand(f) for f in layers if f is not bank):
                return [bank]
        return [layer for layer in layers if not np.all(layer.weight == usual_filters()[0].ravel())]

    def _outputs(self, layer: Layer) -> int:
        return sum(map(len, self._blocks(layer)))

    def _blocks(self, layer: Layer) -> list[np.ndarray]:
        taps, seen = layer.weight, self.seen
        if taps.shape[1] == 1 and len(taps) % seen:  # filters that every channel shares
            return [np.eye(seen)[..., None] * f for f in taps[:, 0]]
        if taps.shape[1] == seen and len(taps) <= MAX_SHARED:
            taps = taps.swapaxes(0, 1).reshape(-1, 1, 9)
        outputs, inputs, _ = taps.shape
        if seen % inputs or outputs % (groups := seen // inputs):
            raise WeightbookError(f"The filters {layer.name} do not fit {seen} channels.")
        dense = np.einsum("goit,gh->gohit", taps.reshape(groups, -1, inputs, 9), np.eye(groups))
        return [dense.reshape(outputs, seen, 9)]

    def unused(self, sequence: str) -> dict[str, bool]:
        """Which of `options` make no difference to this sequence."""
        fixed_order = self.own_bias.any() or any(len(block) != self.seen for block in self.own)
        return {
            "order": "F" in sequence and bool(fixed_order),
            "slopes": "x" not in sequence,
            "laplacian": "L" not in sequence,
            "environment": self.seen == self.channels,
        }

    def fold(self, reading: Reading) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same first layer on our senses: W1's blocks, b1, and the further filters that it needs."""
        key = tuple(reading.get(name) for name in self.options)
        if key not in self._folded:
            self._folded[key] = self._fold(*key)
        return self._folded[key]

    def _fold(
        self, sequence: Any, order: Any, slopes: Any, laplacian: Any, environment: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        each, usual = np.eye(self.seen)[..., None], usual_filters().reshape(3, 9)
        letters = {"I": [each * usual[0]], "F": self.own}
        if slopes:
            mix, across = np.ones_like(each) if "summed" in slopes else each, SLOPES[slopes][0]
            letters |= {"x": [mix * across.ravel()], "y": [mix * across.T.ravel()]}
        if laplacian:
            letters["L"] = [each * LAPLACIANS[laplacian][0].ravel()]
        blocks = [block for letter in sequence for block in letters[letter]]
        taps = np.concatenate(blocks, axis=int(order == "interleaved")).reshape(-1, self.seen, 9)
        offsets = np.concatenate([self.own_bias if k == "F" else np.zeros(self.seen) for k in sequence])
        offsets += (environment or 0) * taps[:, self.channels :].sum(axis=(1, 2))

        taps = taps[:, : self.channels]
        shares = taps @ usual.T / np.square(usual).sum(axis=1)  # the three are orthogonal
        _, sizes, directions = np.linalg.svd((taps - shares @ usual).reshape(-1, 9), full_matrices=False)
        further = directions[sizes > 1e-6 * np.linalg.norm(taps)]
        shares = np.dstack([shares, taps @ further.T])
        return np.tensordot(shares.T, self.w1, 1), offsets @ self.w1 + self.b1, further


def _by_hand(layer: Layer) -> bool:
    """Whether these filters were typed in, and not learnt: they hold only a few different numbers."""
    return len(np.unique(np.abs(layer.weight).round(6))) <= 8
