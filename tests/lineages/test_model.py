import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from weightbook import lineages
from weightbook.common.errors import WeightbookError
from weightbook.lineages import books, model, probes, text, training
from weightbook.lineages.fast import tuned


def randn(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@given(st.integers(0, 2**31))
def test_the_read_is_its_formula_and_ignores_row_signs(seed):
    x, book = randn(seed, 9, 4).double(), randn(seed + 1, 64, 4).double()
    a = books.unit_rows(book)
    u = books.unit_rows(x) @ a.T / 0.1
    expected = np.sinh(u) @ a / np.cosh(u).sum(1, keepdims=True)
    assert np.allclose(model.read(x, book * randn(seed + 2, 64, 1).sign()), expected)


@pytest.mark.parametrize(("count", "rows"), [(1, 64), (129, 7), (3000, 64)])
def test_the_tuned_read_and_its_gradients_equal_the_definition(device, count, rows):
    results = []
    for read, kind in ((model.read, torch.float64), (tuned.read, torch.float32)):
        x, book = (each.to(device, kind).requires_grad_() for each in (randn(0, count, 4), randn(1, rows, 4)))
        m = read(x, book)
        results.append([m, *torch.autograd.grad(m, (x, book), randn(2, count, 4).to(m))])
    for exact, fast in zip(*results, strict=True):
        assert (fast - exact).norm() < 2e-5 * exact.norm()


@pytest.mark.parametrize("head", model.BOOKS)
def test_no_prediction_depends_on_a_later_byte(head):
    w = model.tensors(model.fresh_weights(lineages.Bed(48, 2, 12), head, 0))
    tokens = torch.arange(100, 112)[None]
    for at in range(12):
        changed = tokens.clone()
        changed[0, at] = 7
        before, after = (model.logits(w, each, head, tuned.FUSED)[0] for each in (tokens, changed))
        assert torch.equal(before[:at], after[:at])
        assert not torch.equal(before[at], after[at])


def test_the_sign_head_reads_the_nearest_row_and_learns_as_the_soft_one(bed):
    w = model.tensors(model.fresh_weights(bed, "sign", 0), learn=True)
    h = randn(0, 5, bed.width)
    x, rows = model.slots(h, w["slots"]).detach().numpy(), books.unit_rows(w["book"].detach())
    nearest = rows[np.abs(x @ rows.T).argmax(-1)]
    nearest *= np.sign((nearest * x).sum(-1, keepdims=True))
    hard, soft = (model.predict(w, h, head) for head in ("sign", "aleph"))
    assert np.allclose(hard.detach(), nearest.reshape(5, -1) @ w["out"].detach().numpy().T, atol=1e-5)
    assert torch.allclose(*(torch.autograd.grad(each.sum(), w["book"])[0] for each in (hard, soft)))


def test_a_tree_whose_branches_are_one_book_is_the_aleph_head(bed):
    w = model.tensors(model.fresh_weights(bed, "tree", 0))
    w |= dict.fromkeys([*model.BRANCHES, "book"], w["book.0"])
    h = randn(0, 5, bed.width)
    assert torch.allclose(model.predict(w, h, "tree"), model.predict(w, h, "aleph"), atol=1e-6)


def test_the_mlp_head_matches_the_aleph_head_in_parameters():
    aleph, mlp = (model.fresh_weights(lineages.Bed(), head, 0).values() for head in ("aleph", "mlp"))
    assert sum(array.size for array in aleph) == sum(array.size for array in mlp)


def test_distillation_is_the_divergence_from_the_mean_prediction():
    student, *teachers = (randn(seed, 2, 3, 256) for seed in range(3))
    p, q = (teachers[0].softmax(-1) + teachers[1].softmax(-1)) / 2, student.softmax(-1)
    surprise, divergence = model.losses(student, torch.full((2, 3), 9), teachers)
    assert torch.isclose(surprise, -q[..., 9].log().mean())
    assert torch.isclose(divergence, (p * (p / q).log()).sum(-1).mean())


def test_knowing_nothing_costs_eight_bits_a_byte(corpus):
    windows = text.windows(corpus.train, 7, 5000)
    assert probes.bits(lambda tokens: torch.zeros(*tokens.shape, 256), windows) == pytest.approx(8)


def test_a_model_learns_a_planted_text_and_its_codes_need_its_own_book():
    corpus = lineages.Corpus.of("weightbook, " * 2000)
    trained = training.train(lineages.founder(lineages.Bed(32, 1, 16, 8, 120, 1e-2, 512), "aleph", 0), corpus)
    assert trained.test < 0.2
    assert probes.sample(trained.weights, "aleph", "weig", 18) == "weightbook, weightbook"
    readers = [trained.weights["book"], books.random_book(1)]
    own, foreign = probes.archive_bits(trained.weights, readers, text.windows(corpus.test, 16, 512))
    assert own < 0.3 and foreign > 3


def test_usage_counts_the_signed_rows_in_use(bed, corpus):
    w, windows = model.tensors(model.fresh_weights(bed, "aleph", 0)), text.windows(corpus.valid, 8, 1000)
    assert 100 < probes.vitals(w, "aleph", windows)["usage"] <= 128
    w["slots"].zero_()  # no direction: every signed row has the same share
    assert probes.vitals(w, "aleph", windows)["usage"] == pytest.approx(128, rel=1e-4)


@pytest.mark.parametrize("bad", [{"width": 20}, {"steps": -1}, {"rate": float("nan")}, {"batch": 2.5}])
def test_a_bad_bed_is_refused(bad):
    with pytest.raises(WeightbookError, match=next(iter(bad))):
        lineages.Bed(**bad)
