import pickle

import numpy as np
import pytest
import torch
from scipy.linalg import orthogonal_procrustes
from scipy.stats import ortho_group

from weightbook import lineages
from weightbook.common.errors import WeightbookError

pytestmark = pytest.mark.filterwarnings("error")
FORMS = [{"projective": p, "match_rows": m} for m in (False, True) for p in (True, False)]


def turned(table, rng, noise=0.0):
    return (table + noise * rng.standard_normal(table.shape)) @ ortho_group.rvs(
        table.shape[1], random_state=rng
    )


def test_ordinary_consensus_is_the_fixed_point_of_gowers_iteration():
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((200, 12)) * rng.uniform(0.1, 5, (200, 1)) + 1
    tables = [turned(truth, rng, 1.0) for _ in range(5)]
    mean = tables[0]
    for _ in range(50):
        mean = np.mean([table @ orthogonal_procrustes(table, mean)[0] for table in tables], 0)
    expected = mean @ orthogonal_procrustes(mean, tables[0])[0]
    assert np.allclose(lineages.consensus(tables, projective=False), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(64, 4), (256, 32), (48, 64)])
@pytest.mark.parametrize("projective", [False, True])
def test_rows_in_any_order_are_all_found(shape, projective):
    rng = np.random.default_rng(1)
    for _ in range(3):
        truth = rng.standard_normal(shape)
        copy = turned(truth, rng, 0.005 if projective else 0.05)
        other = (copy * (rng.choice([-1, 1], (len(copy), 1)) if projective else 1))[
            rng.permutation(len(copy))
        ]
        found = lineages.align(other, truth, projective=projective, match_rows=True)
        assert np.allclose(found, lineages.align(copy, truth, projective=projective))


@pytest.mark.parametrize("form", FORMS)
def test_an_unused_row_is_left_out_and_does_not_shrink_the_mean(form):
    rng = np.random.default_rng(2)
    truth = rng.standard_normal((80, 8))
    truth[0] = 0
    first, second = truth.copy(), turned(truth, rng)
    first[1] = second[2] = 0
    found = lineages.consensus([first, second[::-1] if form["match_rows"] else second], **form)
    expected = first if form["match_rows"] else truth  # a matched result has only the rows of the first
    assert np.allclose(found, lineages.books.unit(expected) if form["projective"] else expected)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(64, 4), (64, 32)])
def test_chance_is_what_unrelated_arrays_score_and_consensus_says_so(form, shape):
    rng = np.random.default_rng(3)
    a, b = rng.standard_normal((2, *shape))
    found = lineages.agreement(a, b, **form)
    pairs = [(lineages.align(x, y, **form), y) for x, y in rng.standard_normal((8, 2, *shape))]
    others = [torch.cosine_similarity(*map(torch.tensor, pair)).mean() for pair in pairs]
    assert found.chance == pytest.approx(np.mean(others), abs=0.04)
    assert found == pytest.approx(found.chance, abs=0.15) and not found.above_chance
    assert "no better than chance" in repr(pickle.loads(pickle.dumps(found)))
    with pytest.warns(lineages.ChanceWarning, match=r"books\[2\] agrees with books\[0\] no better"):
        lineages.consensus([a, turned(a, rng, 0.01), b], **form)
    assert lineages.agreement(turned(a, rng, 0.01), a, **form).above_chance


@pytest.mark.parametrize("rows", [300, 20_000])
def test_shuffled_rows_are_noticed_even_when_all_point_one_way(rows):
    rng = np.random.default_rng(4)
    table = 3 + rng.standard_normal((rows, 16))
    shuffled = turned(table, rng)[rng.permutation(rows)]
    assert lineages.agreement(shuffled, table, projective=False).chance > 0.85
    with pytest.warns(lineages.ChanceWarning, match="match_rows=True"):
        lineages.consensus([table, shuffled], projective=False)


@pytest.mark.parametrize("kind", [torch.float32, torch.bfloat16, torch.float16])
def test_torch_parameters_are_read_and_left_alone(kind):
    weight = torch.nn.Parameter(torch.tensor(3 * lineages.random_book(0)).to(kind))
    before = weight.detach().clone()
    assert np.allclose(lineages.consensus([weight, -weight], projective=False), before.double())
    assert np.allclose(lineages.consensus(torch.stack([weight, weight])), lineages.random_book(0), atol=0.01)
    assert torch.equal(weight, before)


def test_tables_with_no_row_in_common_or_too_many_to_pair_are_refused():
    halves = lineages.random_book(0) * (np.arange(64) % 2 == [[0], [1]])[..., None]
    with pytest.raises(WeightbookError, match="uses none of the rows"):
        lineages.consensus(halves)
    with pytest.raises(WeightbookError, match="at most 2,048.*projective=False"):
        lineages.consensus([np.ones((5000, 4))] * 2)
