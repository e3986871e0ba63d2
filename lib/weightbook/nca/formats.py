"""Weight files: ours, which record their rule, and other people's, whose rule has to be found."""

import io
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from weightbook.common import arrays, files
from weightbook.common.errors import WeightbookError
from weightbook.nca import graphs, page, search
from weightbook.nca.contents import Contents, identify
from weightbook.nca.conventions import LAYOUTS, ORIENTATIONS, Readings
from weightbook.nca.growth import grow
from weightbook.nca.perception import Reading
from weightbook.nca.rule import Rule
from weightbook.nca.weights import SHAPES, Weights
from weightbook.workbook import data

MAX_BYTES = 2**30  # the weights take 33 KB, and a pool of states beside them 340 MB
CLOSE = 1.1  # a reading whose flaw is within this factor of the best one's is not told apart from it


@dataclass(frozen=True, eq=False, repr=False)
class Imported:
    """A checkpoint, and how it was read."""

    weights: Weights
    reading: Reading = field(default_factory=dict)  # the conventions taken, if any had to be found
    flaw: float | None = None  # see `search.flaw`
    tried: int = 0  # readings that were grown
    undecided: dict[str, list[Any]] = field(default_factory=dict)  # other options, which grew about as well
    orientations: dict[str, Weights] = field(default_factory=dict)  # all that growth cannot tell apart
    fills: bool = False  # it grows to the edges of its grid

    @property
    def size(self) -> int:
        """The side of the grid on which it was judged."""
        return search.grid_size(self.weights)

    def adults(self) -> dict[str, np.ndarray]:
        """The adult's RGBA in each orientation, for a reader to choose from."""
        models = self.orientations or {"as read": self.weights}
        grown = grow(list(models.values()), self.weights.rule.adult, 0, self.size, channels=4, device="cpu")
        return dict(zip(models, grown[:, 0, 0], strict=True))

    def __repr__(self) -> str:
        if not self.reading:
            return f"{self.weights}, as the file records it."
        w, others = self.weights, [name for name in self.orientations if name != self.reading["orientation"]]
        undecided = "; ".join(f"{name}={' or '.join(map(repr, v))}" for name, v in self.undecided.items())
        lines = [
            f"{w.channels} channels and {w.units} hidden units, read as {_describe(self.reading)}.",
            f"That was the best of {self.tried} readings, with a flaw of {self.flaw:.2f} (0 is perfect).",
            undecided and f"These grew about as well: {undecided}.",
            others and f"Growth cannot tell this orientation from {', '.join(map(repr, others))}.",
            self.fills and "It fills its grid, so it needs a grid of the size that it was trained on.",
        ]
        return "\n".join(line for line in lines if isinstance(line, str) and line)


def _describe(reading: Reading) -> str:
    return ", ".join(f"{name}={option!r}" for name, option in reading.items() if option)


def available(published: bool = True) -> list[str]:
    """The names that `load` knows here: the bundled models, then the published ones in the data folder."""
    bundled = sorted(path.stem for path in files.shipped("data").glob("*.safetensors"))
    fetched = [name for name in data.registry() if name.startswith("nca/") and name.endswith(".json")]
    return bundled + [Path(name).stem for name in fetched if published and data.present(name)]


def load(source: Any, layout: str | None = None, **choices: Any) -> Weights:
    """`read(...).weights`. If the conventions had to be found, it logs which were taken."""
    imported = read(source, layout, **choices)
    if imported.reading:
        logging.getLogger(__name__).warning("%s", imported)
    return imported.weights


def read(
    source: Any,
    layout: str | None = None,
    *,
    part: str = "",
    orientation: str | None = None,
    **conventions: Any,
) -> Imported:
    """A model by name ("lizard-growing"), from a file, or from a live module, state dict or list of arrays.

    Conventions that the file does not record are found by growing the candidates, and a model that grows no
    organism is refused. `layout` (see `LAYOUTS`) and keywords such as `fire_rate=1` fix some of them.
    `orientation` is one of `ORIENTATIONS`. `part` is a piece of the name of one network among several.
    """
    layout = _one_of("layout", layout, LAYOUTS)
    orientation = _one_of("orientation", orientation, ORIENTATIONS)
    with _opened(source) as tree:
        named = str(tree.get("layout")).lower() if isinstance(tree, dict) else None
        if named in LAYOUTS and layout not in (None, named):
            raise WeightbookError(f"It is in the {named} layout, not {layout}.")
        if isinstance(tree, dict) and set(SHAPES) <= set(tree) and (named == "distill" or "rule" in tree):
            if conventions:
                raise WeightbookError("It records its own rule. To change that, use `Weights.with_rule`.")
            rule = Rule(**json.loads(str(tree.get("rule", "{}"))))
            w1, b1, w2, b2 = (tree[name] for name in SHAPES)
            return Imported(ORIENTATIONS[orientation or "as read"](Weights(w1, b1, w2, b2, rule)))
        contents = identify(tree, part)
    with _blaming(source):
        return _find(contents, named if named in LAYOUTS else layout, orientation, conventions)


def _find(contents: Contents, layout: str | None, orientation: str | None, conventions: Reading) -> Imported:
    fixed = LAYOUTS[layout] if layout else {}
    readings = Readings(contents, {k: v for k, v in fixed.items() if k != "orientation"} | conventions)
    best, *others = trials = search.search(readings, search.MAX_WORK / (2 if layout else 1))
    if layout and not best.clear:
        free = Readings(contents, conventions)
        rival = search.search(free, search.MAX_WORK / 2)[0]
        if rival.grows and (not best.grows or 1.5 * rival.rank < best.rank):
            raise WeightbookError(
                f"It does not grow rightly in the {layout} layout. Leave the layout out: "
                f"it grows with {_describe(free.tidy(rival.reading))}."
            )
    if not best.grows:
        tried = {name: {repr(t.reading[name]): 0 for t in trials} for name in readings.options}
        listing = "; ".join(
            f"{name} {', '.join(values)}" for name, values in tried.items() if len(values) > 1
        )
        raise WeightbookError(
            f"None of {len(trials)} readings grows an organism: an RGBA shape that is steady, and alike from "
            "seed to seed. It may be a texture, a classifier or barely trained, or follow other conventions. "
            f"If you know one, pass it to `nca.read`, as in fire_rate=0.3. Tried: {listing}."
        )

    reading, w = readings.tidy(best.reading), readings.weights(best.reading)
    undecided: dict[str, list[Any]] = {}
    for trial in others:
        changed = readings.tidy(trial.reading).items() - reading.items()
        if len(changed) == 1 and trial.grows and trial.flaw <= CLOSE * best.flaw:
            [(name, option)] = changed
            undecided.setdefault(name, []).append(option)
    # Code that feeds Linear layers, with no last bias, commonly swaps rows and columns to put channels last.
    swapped = contents.linear and contents.second.bias is None and reading.get("order") == "blocked"
    usual = fixed.get("orientation", "transposed" if swapped else "as read")
    orientation = orientation or ("as read" if "F" in reading["sequence"] else usual)
    isotropic = not {"x", "F"} & set(reading["sequence"])
    turned = {name: turn(w) for name, turn in ORIENTATIONS.items() if name == orientation or not isotropic}
    reading |= {"orientation": orientation}
    return Imported(turned[orientation], reading, best.flaw, len(trials), undecided, turned, best.fills)


def save(weights: Weights, path: str | Path) -> Path:
    """Write a .safetensors or .npz file that `load` reads back exactly, with its rule."""
    named, suffix = dict(zip(SHAPES, weights, strict=True)), Path(path).suffix.lower()
    label = {"layout": "distill"} if weights.is_distill else {"rule": weights.rule.to_json()}
    if suffix == ".safetensors":
        return files.write(path, safetensors.numpy.save(named, label))
    if suffix == ".html":  # a page that plays it, which `load` does not read
        return files.write(path, page.document(weights, Path(path).stem))
    if suffix != ".npz":
        raise WeightbookError(f"Cannot save {path}: the name must end in .safetensors, .npz or .html.")
    np.savez(buffer := io.BytesIO(), **named, **label)  # type: ignore[arg-type]
    return files.write(path, buffer.getvalue())


def _one_of(kind: str, name: str | None, table: dict[str, Any]) -> str | None:
    if name and str(name).lower() not in table:
        raise WeightbookError(f"There is no {kind} {name!r}. Choose from {', '.join(table)}.")
    return name.lower() if name else None


@contextmanager
def _blaming(source: Any) -> Iterator[None]:
    try:
        yield
    except WeightbookError as error:
        name = source if isinstance(source, str | Path) else f"This {type(source).__name__}"
        raise WeightbookError(f"{name}: {error}") from None


@contextmanager
def _opened(source: Any) -> Iterator[Any]:
    if not isinstance(source, str | Path):
        with _blaming(source):
            if isinstance(source, Weights):
                source = dict(zip(SHAPES, source, strict=True)) | {"rule": source.rule.to_json()}
            yield graphs.flatten(source.get_weights() if hasattr(source, "get_weights") else source, Path())
        return
    path, published = Path(source).expanduser(), f"nca/{source}.json" in data.registry()
    if published:
        path = data.path(f"nca/{source}.json")
    elif source in available(published=False):
        path = files.shipped(f"data/{source}.safetensors")
    elif not path.suffix and not path.exists():
        raise WeightbookError(
            f"{source} is not a weight file or a known model. At hand: {', '.join(available())}."
        )
    with arrays.opened(path, MAX_BYTES) as tree:
        tree = graphs.flatten(tree, path.parent)
        if published:  # under Distill's rule
            layers = [array for layer in tree["layers"] for array in layer.values()]
            tree = dict(zip(SHAPES, layers, strict=True)) | {"layout": "distill"}
        yield tree
