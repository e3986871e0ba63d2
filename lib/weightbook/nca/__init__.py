"""Growing neural cellular automata: grow them, edit their weights, train your own."""

from weightbook.nca import damage, edits
from weightbook.nca.conventions import LAYOUTS, ORIENTATIONS
from weightbook.nca.firing import cell_tags
from weightbook.nca.formats import Imported, available, load, read, save
from weightbook.nca.growth import fate, grow, picture
from weightbook.nca.healing import make_healing
from weightbook.nca.measures import Evaluation, compare, evaluate
from weightbook.nca.persistence import Budget, Persistent, make_persistent
from weightbook.nca.recipes import Edit, ledger
from weightbook.nca.rule import Rule
from weightbook.nca.targets import load_target, on_grid
from weightbook.nca.timer import Coordinate, Timer
from weightbook.nca.training import Trained, TrainingFailed, train
from weightbook.nca.weights import Weights, seed_state

__all__ = [
    "LAYOUTS", "ORIENTATIONS", "Budget", "Coordinate", "Edit", "Evaluation", "Imported", "Persistent", "Rule",
    "Timer", "Trained", "TrainingFailed", "Weights", "available", "cell_tags", "compare", "damage", "edits",
    "evaluate", "fate", "grow", "ledger", "load", "load_target", "make_healing", "make_persistent", "on_grid",
    "picture", "read", "save", "seed_state", "train",
]  # fmt: skip
