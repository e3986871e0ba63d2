"""Lane 06: the report's memory, and one that stays within a byte budget while it learns."""

from weightbook.memory.bounded import BoundedMemory
from weightbook.memory.reading import read_examples

__all__ = ["BoundedMemory", "read_examples"]
