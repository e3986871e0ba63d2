"""Lane 06: the report's memory, and one that stays within a byte budget while it learns."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weightbook.memory.bounded import BoundedMemory
    from weightbook.memory.notices import LearningWarning
    from weightbook.memory.reading import read_examples
    from weightbook.memory.wbm import least_budget

__all__ = ["BoundedMemory", "LearningWarning", "least_budget", "read_examples"]
_MODULES = dict(zip(__all__, ["bounded", "notices", "wbm", "reading"], strict=True))


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `from weightbook.memory import reader` needs no other package."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
