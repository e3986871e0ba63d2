"""`paper_tournaments.py OUT`: the part of notebook 06's `paper` profile that fits ten minutes of a large GPU.

Lives are long and the head is aleph. Each finding is run under the choices that decided it in `full`, with
the notebook's seeds and the reference run's rules. The members go into the cache that the notebook uses.
"""

import sys
from dataclasses import replace

import pandas as pd

from weightbook import lineages
from weightbook.common import files
from weightbook.lineages import readings, text
from weightbook.workbook import notebook, results

NAME = "06_exp014_lineages"
BED = lineages.Bed(width=192, layers=4, context=256, batch=32, steps=2000, rate=3e-4)
LONG = readings.GAPS | {"life": {"long life": 1.0}}
MIXED = LONG | {"loss": {"loss mixed": "mixed"}}

_, weights, full, flat, *_ = lineages.ARTICLE
aborted = replace(flat, name="aborted", alpha=1, distil_founders=True, generations=3)
poisoned = replace(full, name="poisoned_full", stranger="book", generations=3)


def best(rows):
    return rows[rows["rank"] == 0].test


def mean(rows, role, column="test"):
    return rows[rows.role == role][column].groupby(["generation", "tournament"]).mean()


def heirs_less_founder(rows, column="test"):
    return (mean(rows, "heir", column) - mean(rows, "founder", column)).dropna()


def by_seed(*series):
    return pd.concat(series).groupby("tournament")


def drift_ratio(a, b):
    return mean(a, "heir", "germline_drift")[3] / mean(b, "heir", "germline_drift")[3]


STATISTICS = {  # a claim of the notebook → its statistic, and the lineages that it is taken over here
    "1-inverse-evolution": (lambda rows: best(rows)[2] - best(rows)[0], aborted),
    "2-weights-ascend": (lambda *two: by_seed(*(-by_seed(best(r)).diff() for r in two)).min(), weights, full),
    "2-heirs-beat-founders": (lambda *two: by_seed(*map(heirs_less_founder, two)).max(), weights, full),
    "plateau": (lambda rows: best(rows)[2] - best(rows)[3], weights),
    "2-aleph_flat": (lambda rows: by_seed(heirs_less_founder(rows)).mean(), flat),
    "2-organ-drift": (lambda rows: by_seed(heirs_less_founder(rows, "drift")).mean(), flat),
    "3-score-neutral": (lambda a, b: best(a)[3] - best(b)[3], full, weights),
    "3-fixed-point": (drift_ratio, full, weights),
    "3-keeps-drifting": (lambda r: mean(r, "heir", "drift")[3] / mean(r, "heir", "drift")[1], weights),
    "4-poisoned_full": (lambda a, b: mean(a, "heir")[2] - mean(b, "heir")[2], poisoned, full),
}


def main(out, bed=BED):
    run = notebook.start(NAME, {"PROFILE": "paper", "DATA": "published", "OUT": out}, needs=text.WIKITEXT)
    corpus, text_name = text.default_text(run.published)
    variants = readings.variants([aborted], LONG) + readings.variants([weights, full, flat, poisoned], MIXED)
    train = lineages.Trainer(corpus, run.cache, run.device)
    campaign = lineages.evolve(variants, bed, run.seeds("readings", 3), train)
    campaign.write(run.folder)

    ledger, reference = campaign.ledger(), results.read(files.shipped("outputs/reference") / NAME)
    for claim in (claim for claim in reference.claims if claim.id in STATISTICS):
        statistic, *used = STATISTICS[claim.id]
        gaps = LONG if used == [aborted] else MIXED
        drift = claim.id in ("3-fixed-point", "3-keeps-drifting")
        getattr(run, claim.kind)(
            claim.id,
            claim.statement,
            readings.each(ledger, statistic, *used, drift=drift, gaps=gaps),
            of=claim.of,
            reported=claim.reported,
            basis="reconstructed",
            note=f"here over {' and '.join(lineage.name for lineage in used)} alone",
            **claim.bounds,
        )
    run.finish(text=text_name, text_sha256=corpus.sha256)


if __name__ == "__main__":
    main(sys.argv[1])
