"""The article's 96-member campaign on a GPU: the trainer in whole, and the plain loop by its steps."""

import argparse
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import lineages_plain as plain

from weightbook import lineages
from weightbook.common import devices
from weightbook.lineages import model, text
from weightbook.workbook import data, jobs

SEEDS = [0]


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)  # every one of them ends by copying its result to the host
    return time.perf_counter() - start, result


def campaign(bed, train):
    return lineages.evolve(lineages.ARTICLE, bed, SEEDS, train)


def gains(whole, sharing):
    return f"{whole:.2f}× = {sharing:.2f}× from shared founders, {whole / sharing:.2f}× from step speed"


def step_time(train, bed, few, many):
    """Seconds a step, from the difference between a short and a longer run, after a warm-up."""
    _, short, long = (timed(train, replace(bed, steps=steps))[0] for steps in (few, few, many))
    return (long - short) / (many - few)


def kind(bed, head, teachers):
    taught = tuple(model.fresh_weights(bed, head, number) for number in range(teachers))
    return lineages.Recipe(bed, head, 0, teachers=taught, alpha=0.25 if teachers else 0.0)


KINDS = [(head, teachers) for head in ("aleph", "mlp", "tree") for teachers in (0, 2)]


def plain_step(corpus, bed, head, teachers):
    return step_time(lambda bed: plain.train(kind(bed, head, teachers), corpus, "cuda"), bed, 5, 65)


def gpu(corpus, bed, out):
    with tempfile.TemporaryDirectory() as cache:
        fast, result = timed(campaign, bed, lineages.Trainer(corpus, out / "cache" if out else cache, "cuda"))
    recipes = [m.recipe for family in result.families.values() for members in family for m in members]
    each = {pair: bed.steps * plain_step(corpus, bed, *pair) for pair in KINDS}
    slow, shared = (
        sum(each[pair] * n for pair, n in Counter((r.head, len(r.teachers)) for r in some).items())
        for some in (recipes, {jobs.key(recipe): recipe for recipe in recipes}.values())
    )
    print(f"{devices.gpu()}, {bed}\ntrainer, with compiling and scoring: {fast:.0f} s")
    print("plain steps, ms:", {pair: round(took / bed.steps * 1e3, 1) for pair, took in each.items()})
    print(f"plain loop, projected from its steps: {slow:.0f} s")
    print(gains(slow / fast, slow / shared))
    best = result.ledger().query("rank == 0")
    print(best.pivot(index="lineage", columns="generation", values="test").round(4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, help="steps a member")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the members in a new output folder")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists, and results cached there would spoil the timing")
    bed = lineages.Bed()
    corpus, _ = text.default_text(all(map(data.present, text.WIKITEXT)))
    gpu(corpus, replace(bed, steps=options.steps or bed.steps), options.keep)
