"""exp014, genetic distillation: tournaments of byte models that pass on weights, books or predictions."""

from weightbook.lineages.alignment import ChanceWarning, agreement, align, consensus, gpa
from weightbook.lineages.bookfiles import load_book, save_books
from weightbook.lineages.books import drift, random_book
from weightbook.lineages.model import Bed
from weightbook.lineages.text import Corpus, read_text
from weightbook.lineages.tournament import ARTICLE, Campaign, Lineage, evolve, founder
from weightbook.lineages.training import Recipe, Trainer

__all__ = [
    "ARTICLE", "Bed", "Campaign", "ChanceWarning", "Corpus", "Lineage", "Recipe", "Trainer", "agreement",
    "align", "consensus", "drift", "evolve", "founder", "gpa", "load_book", "random_book", "read_text",
    "save_books",
]  # fmt: skip
