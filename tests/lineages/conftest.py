import pytest
import torch

from weightbook import lineages
from weightbook.lineages import text, training


@pytest.fixture(scope="session")
def corpus():
    whole = text.python_topics()
    return lineages.Corpus(whole.train[:40_000], whole.valid[:2_000], whole.test[:2_000])


@pytest.fixture(scope="session")
def bed():
    return lineages.Bed(width=16, layers=1, context=8, batch=4, steps=4, rate=1e-2, scored=64)


@pytest.fixture(scope="session")
def campaign(corpus, bed):
    """The article's six lineages at a toy size, trained in this process."""
    return lineages.evolve(lineages.ARTICLE, bed, [7], lambda rs, _: training.train_together(rs, corpus))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return request.param
