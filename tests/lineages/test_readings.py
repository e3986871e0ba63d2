import re
from dataclasses import replace

import numpy as np
import pytest

from weightbook import lineages
from weightbook.common import files
from weightbook.common.errors import WeightbookError
from weightbook.lineages import readings, training
from weightbook.workbook import results

_, WEIGHTS, FULL, FLAT, _, FLOOR = lineages.ARTICLE
POISONED = replace(FLAT, name="poisoned", stranger="book", generations=3)


def evolve(some, bed, corpus):
    return lineages.evolve(some, bed, [7], lambda recipes, _: training.train_together(recipes, corpus))


def test_with_the_labels_dropped_the_student_learns_only_its_teacher(bed):
    """The teacher knows a text that says `ab`, and the student reads one that says `ac`."""
    bed, taught, read = (
        replace(bed, steps=80, batch=8),
        *(lineages.Corpus.of(w * 9000) for w in ("ab ", "ac ")),
    )
    teacher = training.train(lineages.founder(bed, "aleph", 0), taught).weights
    added, mixed = (
        training.train(replace(lineages.founder(bed, "aleph", 1), **lineage.lesson([teacher])), read).test
        for lineage in (replace(FLAT, alpha=1, loss=loss) for loss in ("added", "mixed"))
    )
    assert added < 0.7 and mixed > 2


def test_adam_cannot_tell_an_added_loss_at_one_from_a_mixed_loss_at_a_half(bed, corpus):
    added = replace(FLAT, alpha=1, generations=2)
    ledger = evolve([added, replace(added, name="mixed", alpha=0.5, loss="mixed")], bed, corpus).ledger()
    assert np.allclose(ledger.test[:8], ledger.test[8:], atol=1e-3)
    assert list(ledger.labels[-4:]) == [0.5, 0.5, 0.5, 1]


def test_drift_since_set_runs_from_the_ancestor_unless_a_germline_sets_the_book(campaign):
    ledger, ancestor = campaign.ledger(), lineages.founder(lineages.Bed(), "aleph", 7).inherited["book"]
    kept = [member for generation in campaign.families["aleph_weights", 7] for member in generation]
    expected = [lineages.drift(member.trained.weights["book"], ancestor) for member in kept]
    own, others = (ledger[(ledger.lineage == "aleph_weights") == side] for side in (True, False))
    assert np.allclose(own.drift_since_set, expected) and not np.allclose(own.drift, expected)
    assert np.allclose(others.drift_since_set, others.drift, equal_nan=True)


def test_a_lineage_has_a_variant_for_each_reading_that_changes_it():
    aborted = replace(FLAT, alpha=1, distil_founders=True)
    counts = [len(readings.variants([each])) for each in (FLOOR, WEIGHTS, aborted, FLAT, POISONED)]
    assert counts == [2, 4, 4, 6, 10]


def test_each_reading_gets_the_rows_that_were_trained_under_it(bed, corpus):
    bed, clean = replace(bed, steps=5), replace(FLAT, generations=3)
    campaign = evolve(readings.variants([POISONED, clean]), bed, corpus)
    found = readings.each(campaign.ledger(), lambda *rows: rows, POISONED, clean, drift=True)
    assert len(found) == 20
    for name, (poisoned, twin) in found.items():
        heir = campaign.families[poisoned.lineage.iloc[0], 7][2][0].recipe
        assert heir.bed.steps == twin.steps.max() == (1 if "short life" in name else 5)
        assert heir.labels == twin.labels.min() == (0.75 if "loss mixed" in name else 1)
        assert len(heir.teachers) == (0 if "undistilled" in name else 3 if "teaches" in name else 2)
        assert twin.germline_drift.equals(twin.drift_since_set) == ("last set" in name)
    with pytest.raises(WeightbookError, match="no aleph_full"):
        readings.each(campaign.ledger(), len, FULL)


def test_a_whole_reading_takes_each_claims_verdict_under_it():
    loss = {"loss added": "differs", "loss mixed": "reproduced"}
    drift = {readings.FROM_BIRTH: "differs", readings.FROM_LAST_SET: "reproduced"}
    table = readings.together({"1": loss, "3": drift, "2": dict.fromkeys(loss, "reproduced")})
    chosen = "long life", "organs distilled", "loss mixed", "stranger teaches", "drift from birth"
    assert len(table) == 32 and table.loc[chosen].tolist() == ["reproduced", "differs", "reproduced"]
    assert [readings.deciding(table[id]) for id in table] == [["loss"], ["drift"], []]


def test_the_manuals_intervals_are_those_of_the_reference():
    runs = results.read_run(files.shipped("outputs/reference"))
    claims = runs["06_exp014_lineages"].claims + runs["07_exp014_implants"].claims
    known = np.array([[r.measured, *r.interval] for c in claims for r in c.readings if r.interval])
    manual = files.shipped("docs/lineages.md").read_text("utf-8").replace("−", "-")
    stated = re.findall(r"(-?\d+\.\d+)%? \[(-?\d+\.\d+), (-?\d+\.\d+)\]", manual)
    assert len(stated) > 30
    for figure in stated:
        rounding = 0.501 * 10.0 ** -len(figure[0].partition(".")[2])
        assert np.abs(known - np.array(figure, float)).max(axis=1).min() <= rounding, figure
