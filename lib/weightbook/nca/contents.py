"""What a checkpoint holds: two layers, perhaps filters and a first cell, and any settings saved with them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np

from weightbook.common import arrays
from weightbook.common.errors import WeightbookError
from weightbook.common.pickles import CLASS
from weightbook.nca.weights import ALPHA, MAX_CHANNELS, MAX_UNITS

MAX_ARRAYS, MAX_NUMBERS = 400, 2**22  # a larger array is a pool of states, and no part of the network
NOT_THE_MODEL = ("optim", "opt_state", "exp_avg", "square_avg", "momentum", "sched", "loss", "_hooks")
# These match the last word of a name.
SEED = re.compile(r"seed|init(?!ializer)|start|first_cell|x0$")
NOT_A_LAYER = re.compile(rf"{SEED.pattern}|pool|target|image|img|grid|history|mask")
WEIGHT = re.compile(r"(weights?|kernel|resource|vars|arr)[_:\d]*$|^w\w?\d*$|^$")
BIAS = re.compile(r"bias|(^|[._/])b_?\d*$")
SETTINGS = {  # ours, and the names that people give it
    "fire_rate": r"(cell_?)?(fire_?(rate|prob\w*)|(stochastic_)?update_(rate|prob\w*))",
    "living": r"(alive|alpha|living|life)_?(mask_)?thr\w*",
    "gain": r"step_?size",
    "leak": r"negative_slope",
}
SPARE_COPY = re.compile(r"(?<![a-z])(ema|best|avg|averaged?|swa|teacher)(?![a-z])")
OTHER_ACTIVATIONS = {"gelu", "elu", "selu", "silu", "swish", "mish", "softplus", "prelu"}


class Layer(NamedTuple):
    name: str
    weight: np.ndarray  # (inputs, outputs); for a 3×3 convolution, (outputs, inputs of a group, 9)
    bias: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Contents:
    first: Layer
    second: Layer
    filters: list[Layer]
    first_cell: np.ndarray | None
    settings: dict[str, Any]  # conventions that the file states
    linear: bool  # the layers are torch's Linear, and so act on a state whose channels come last


def identify(tree: Any, part: str = "") -> Contents:
    """Find the network by shape, among whatever else was saved. `part` keeps only the names that hold it."""
    everything = list(arrays.walk(tree, NOT_THE_MODEL))
    named = {
        name: arrays.as_array(leaf, name)
        for name, leaf in everything
        if part in name and hasattr(leaf, "ndim") and 1 < math.prod(leaf.shape) <= MAX_NUMBERS
    }
    layers = {
        name: array
        for name, array in named.items()
        if not NOT_A_LAYER.search(_word(name)) and (array.squeeze().ndim <= 2 or _taps(array) is not None)
    }
    if len(layers) > MAX_ARRAYS:
        raise WeightbookError(f"It is over the limit of {MAX_ARRAYS} arrays. Name the automaton with part=.")
    networks = list(_networks(layers))
    first, second = _only(networks, named)

    def own(name: str) -> bool:
        """Whether this is neither a layer of any copy of the network, nor nearer to another copy."""
        shared = max(len(commonprefix([name, other.name])) for other, _ in networks)
        taken = any(name == layer.name for pair in networks for layer in pair)
        return not taken and len(commonprefix([name, first.name])) == shared

    filters = []
    for name in filter(own, layers):
        sides, word = layers[name].squeeze().shape, _word(name)
        if (taps := _taps(layers[name])) is not None:
            filters.append(Layer(name, taps, _bias(name, len(taps), layers, adjacent=True)))
        elif (
            len(sides) == 2
            and WEIGHT.search(word)
            and set(sides) & {*first.weight.shape, *second.weight.shape}
        ) or (len(sides) == 1 and re.fullmatch(r"(weight|gamma|running_var)(:0)?", word)):
            raise WeightbookError(
                f"{name} {layers[name].shape} is a further layer. A network may have only two."
            )
    for layer in (first, second, *filters):
        if bad := sum(np.count_nonzero(~np.isfinite(array)) for array in layer[1:] if array is not None):
            raise WeightbookError(f"The layer {layer.name} is NaN or infinite in {bad} of its entries.")
    linear = first.name.endswith("weight") and named[first.name].shape == first.weight.shape[::-1]
    nearest_first = sorted(named, key=lambda name: -len(commonprefix([name, first.name])))
    first_cell = _first_cell({name: named[name] for name in nearest_first}, second.weight.shape[1])
    return Contents(first, second, filters, first_cell, _settings(everything), linear)


def _only(networks: list[tuple[Layer, Layer]], named: dict[str, np.ndarray]) -> tuple[Layer, Layer]:
    """The one network, passing over exact copies of it and running averages."""
    networks = [pair for pair in networks if not SPARE_COPY.search(pair[0].name.lower())] or networks
    if not networks:
        listing = ", ".join(f"{name} {array.shape}" for name, array in list(named.items())[:12])
        raise WeightbookError(
            f"It has no two layers that lead from senses to channels. It holds {listing or 'no arrays'}."
        )
    first = networks[0][0]
    if others := [a.name for a, _ in networks if not np.array_equal(a.weight, first.weight, equal_nan=True)]:
        raise WeightbookError(
            f"It holds several networks ({', '.join([first.name, *others][:6])}). "
            "Choose one with part=, which takes any piece of its name."
        )
    return networks[0]


def _word(name: str) -> str:
    """The last part of a name that is not a number."""
    return next((word for word in reversed(re.split(r"[./]", name.lower())) if not word.isdigit()), "")


def _taps(array: np.ndarray) -> np.ndarray | None:
    """3×3 filters as (outputs, inputs, 9), from torch's order of axes or TensorFlow's. None for all else."""
    array = array.squeeze() if array.ndim > 4 else array
    stacked_last = array.shape == (3, 3, 3) and np.count_nonzero(array[..., 0]) == array[1, 1, 0] == 1
    if array.ndim <= 4 and array.shape[-2:] == (3, 3) and not stacked_last:
        return array.reshape(len(array) if array.ndim > 2 else 1, -1, 9).astype(float)
    if array.ndim <= 4 and array.shape[:2] == (3, 3):
        return array.reshape(9, -1, array.shape[-1]).T.astype(float)
    return None


def _networks(layers: dict[str, np.ndarray]) -> Iterator[tuple[Layer, Layer]]:
    """Each pair of arrays whose shapes chain from senses, through hidden units, to channels."""
    cubes = {name: taps for name, a in layers.items() if (taps := _taps(a)) is not None}
    flat = {name: a.squeeze() for name, a in layers.items() if a.squeeze().ndim == 2 and name not in cubes}

    def both_ways(name: str) -> list[np.ndarray]:
        """The likelier first: torch puts outputs before inputs."""
        torch = layers[name].shape[2:] == (1, 1) or (name.endswith("weight") and layers[name].ndim < 4)
        return [flat[name].T, flat[name]] if torch else [flat[name], flat[name].T]

    for name in sorted(flat, key=lambda name: min(flat[name].shape)):
        if name not in flat:
            continue
        w2 = max(both_ways(name), key=len)
        units, channels = w2.shape
        options = [
            (other, w1)
            for other in flat
            for w1 in both_ways(other)
            if other != name and w1.shape[1] == units and len(w1) > channels
        ]
        options += [(other, taps) for other, taps in cubes.items() if taps.shape[:2] == w2.shape]
        if options and ALPHA < channels <= MAX_CHANNELS and units <= MAX_UNITS:
            other, w1 = max(options, key=lambda o: (len(commonprefix([o[0], name])), o[1].ndim == 2))
            yield (
                Layer(other, w1.astype(float), _bias(other, units, layers)),
                Layer(name, w2.astype(float), _bias(name, channels, layers)),
            )
            del flat[name]
            flat.pop(other, None)


def _bias(weight: str, size: int, layers: dict[str, np.ndarray], adjacent: bool = False) -> np.ndarray | None:
    """The bias of `weight`: its namesake where layers are named, or else the nearest vector that fits."""
    place = {name: k - list(layers).index(weight) for k, name in enumerate(layers)}
    fitting = [name for name, array in layers.items() if array.squeeze().shape == (size,)]
    if layer := re.fullmatch(r"(.*[._/]|)(weight|kernel)(:0)?", weight):
        fitting = [name for name in fitting if name == f"{layer[1]}bias{layer[3] or ''}"]
    elif adjacent:
        fitting = [name for name in fitting if place[name] == 1 and _word(name) == _word(weight)]
    else:  # an unlabelled vector of ones and zeros is a first cell
        seedlike = {name for name in fitting if layers[name].any() and np.isin(layers[name], (0, 1)).all()}
        fitting = [name for name in fitting if BIAS.search(name.lower()) or name not in seedlike]

    def nearness(name: str) -> tuple[bool, int, int]:
        return bool(BIAS.search(name.lower())), len(commonprefix([name, weight])), -abs(place[name] - 1)

    return layers[max(fitting, key=nearness)].reshape(size).astype(float) if fitting else None


def _first_cell(named: dict[str, np.ndarray], channels: int) -> np.ndarray | None:
    """The one kind of cell that is not empty in a saved seed, whichever axis holds the channels."""
    for name, array in named.items():
        if SEED.search(_word(name)) and array.dtype.kind in "fiu" and np.isfinite(array).all():
            for axis in np.flatnonzero(np.equal(array.shape, channels)):
                cells = np.moveaxis(array, axis, -1).reshape(-1, channels)
                cells = cells[cells.any(axis=1)]
                batch = array.shape[0] if array.ndim == 4 else 1
                if 0 < len(cells) <= batch and (cells == cells[0]).all():
                    return cells[0]
    return None


def _settings(everything: list[tuple[str, Any]]) -> dict[str, Any]:
    """From saved configurations, the attributes and classes of modules, and `graphs.flatten`."""
    settings: dict[str, Any] = {}
    kinds = set()
    for name, leaf in everything:
        word = _word(name)
        setting = next((s for s, names in SETTINGS.items() if re.fullmatch(names, word.strip("_"))), None)
        if isinstance(leaf, str) and word in (CLASS, "class_name", "activation"):
            kinds.add(leaf.rpartition(".")[2].lower())
        elif isinstance(leaf, str) and name in ("graph.order", "graph.clip"):
            settings[word] = leaf
        elif setting and not isinstance(leaf, str | bytes) and getattr(leaf, "shape", ()) in ((), (1,)):
            value = leaf.item() if hasattr(leaf, "item") else leaf
            if type(value) in (int, float) and 1e-6 <= value <= 1:
                settings.setdefault(setting, round(value, 6))
    if "relu" not in kinds and (others := kinds & OTHER_ACTIVATIONS):
        raise WeightbookError(f"Its hidden units use {min(others)}. Only ReLU and leaky ReLU are supported.")
    return settings | ({"tanh": True} if "tanh" in kinds else {})
