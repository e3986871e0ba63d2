"""The three readings that decide findings 1, 3 and 4 of exp014, on four seeds that no pilot used.

python benchmarks/lineages_readings.py          the figures of docs/lineages.md, from the committed ledger
python benchmarks/lineages_readings.py --train  writes that ledger again, from WikiText-2

Lives are long. Findings 2 to 4 are run under the mixed loss alone; notebook 06 runs every combination.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from weightbook import lineages
from weightbook.lineages import readings, text
from weightbook.workbook.intervals import student

LEDGER = Path(__file__).parents[1] / "outputs/ledgers/lineages_readings.jsonl"
BED = lineages.Bed(width=32, layers=1, context=32, batch=16, steps=1500, rate=3e-3, scored=2**15)
SEEDS = [7101, 7102, 7103, 7104]
LOSS, STRANGER = ({gap: readings.GAPS[gap]} for gap in ("loss", "stranger"))

WEIGHTS, FULL = (replace(lineage, loss="mixed") for lineage in lineages.ARTICLE[1:3])
ABORTED = replace(lineages.ARTICLE[3], name="aborted", alpha=1, distil_founders=True, generations=3)
POISONED = replace(FULL, name="poisoned_full", stranger="book", generations=3)


def best(rows):
    return rows[rows["rank"] == 0].test


def heirs(rows):
    return rows[rows.role == "heir"].groupby(rows.index.names).mean(numeric_only=True)


def figures(ledger):
    """Each measure, its rule (the same as in notebook 06), and its values over the seeds by reading."""
    each = partial(readings.each, ledger, gaps={})
    return [
        (
            "1. champion, generation 2 − 0",
            "above 0",
            each(lambda a: best(a)[2] - best(a)[0], ABORTED, gaps=LOSS),
        ),
        (
            "3. last drift, aleph_full ÷ aleph_weights",
            "below 0.25",
            each(
                lambda f, w: heirs(f).germline_drift[3] / heirs(w).germline_drift[3],
                FULL,
                WEIGHTS,
                drift=True,
            ),
        ),
        (
            "3. drift of aleph_weights, generation 3 ÷ 1",
            "above 0.5",
            each(lambda w: heirs(w).drift[3] / heirs(w).drift[1], WEIGHTS, drift=True),
        ),
        (
            "3. last champion, aleph_full − aleph_weights",
            "within ±0.01",
            each(lambda f, w: best(f)[3] - best(w)[3], FULL, WEIGHTS),
        ),
        (
            "4. heirs, poisoned − clean",
            "above 0.05",
            each(lambda p, f: heirs(p).test[2] - heirs(f).test[2], POISONED, FULL, gaps=STRANGER),
        ),
        *(
            (
                f"gain of aleph_weights in generation {g}",
                "none",
                each(lambda w, g=g: best(w)[g - 1] - best(w)[g], WEIGHTS),
            )
            for g in (1, 2, 3)
        ),
    ]


def train(cache):
    some = [*readings.variants([ABORTED], LOSS), WEIGHTS, FULL, *readings.variants([POISONED], STRANGER)]
    campaign = lineages.evolve(some, BED, SEEDS, lineages.Trainer(text.wikitext(), cache, "cpu"))
    LEDGER.parent.mkdir(exist_ok=True)
    campaign.ledger().to_json(LEDGER, orient="records", lines=True, double_precision=6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--train", action="store_true")
    if parser.parse_args().train:
        train("outputs/runs/cache")
    for measure, rule, found in figures(pd.read_json(LEDGER, lines=True)):
        for reading, values in found.items():
            print("{:48}{:14}{:24}{:.3f} [{:.3f}, {:.3f}]".format(measure, rule, reading, *student(values)))
