import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from weightbook import lineages
from weightbook.common.errors import WeightbookError
from weightbook.lineages import gpt2, model, probes, relays, text, training
from weightbook.workbook import data, pretrained


def test_relays_start_as_no_change_then_adapt_a_frozen_host_to_another_text(bed, device):
    corpus = lineages.Corpus.of("a frozen host that has only ever seen this one line. " * 500)
    bed, other = replace(bed, layers=2, steps=60, batch=16), lineages.Corpus.of("the tent " * 3000)
    weights = training.train(lineages.founder(bed, "aleph", 0), corpus).weights
    before = copy.deepcopy(weights)
    alone = probes.score(model.tensors(weights), "aleph", text.windows(other.test, bed.context, bed.scored))
    run = partial(relays.train_relays, partial(relays.byte_host, weights), other, seed=1, device=device)
    untrained = run(bed=replace(bed, steps=0), book=None)
    assert np.log2(untrained.perplexity) == pytest.approx(alone, abs=1e-5 if device == "cpu" else 0.05)
    own, implanted = (run(bed=bed, book=book) for book in (None, lineages.random_book(5)))
    assert max(own.perplexity, implanted.perplexity) < 0.8 * untrained.perplexity
    assert own.perplexity != implanted.perplexity and min(implanted.drift) > 0.01
    np.testing.assert_equal(weights, before)


@pytest.mark.parametrize("half", [False, True])
def test_gpt2_as_a_host_predicts_as_transformers_does_with_a_relay_after_every_block(half):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=3, n_head=2, initializer_range=0.2)
    whole, tokens = transformers.GPT2LMHeadModel(config).eval(), torch.randint(50, (2, 9))
    host = gpt2.as_host(copy.deepcopy(whole.transformer), half)
    shifts = torch.randn(3, 16)
    for block, shift in zip(whole.transformer.h, shifts, strict=True):
        block.mlp.c_proj.bias.data += shift  # the last thing that a block adds to the stream
    for _ in range(2):  # a call leaves no hook behind
        ours = host(tokens, [shift.add for shift in shifts]).float().log_softmax(-1)
        assert torch.allclose(ours, whole(tokens).logits.log_softmax(-1), atol=0.1 if half else 1e-5)


def test_the_real_gpt2_is_found_by_revision_and_knows_english():
    if not (folder := pretrained.cached()):
        pytest.skip("needs `weightbook fetch gpt2`")
    words = np.frombuffer(b"The President of the United States of America", np.uint8)
    tokens = gpt2.tokenise(lineages.Corpus(words, words, words), folder.name).test
    logits = gpt2.host(folder.name, "cpu")(torch.tensor(tokens[None, :-1]), [lambda h: h] * gpt2.LAYERS)
    assert logits[0, -1].argmax() == tokens[-1]


def test_gpt2_is_fetched_only_by_name_and_its_absence_names_the_remedy(monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda name: None)
    monkeypatch.setattr(data, "registry", dict)
    assert data.fetch() == [] and pretrained.cached() is None
    for call in (pretrained.folder, partial(data.fetch, ["gpt2"])):
        with pytest.raises(WeightbookError, match="weightbook fetch gpt2"):
            call()


def test_a_relay_is_its_formula():
    rng = np.random.default_rng(0)
    w = model.tensors(relays.fresh_relay(rng, 80) | {"out": rng.standard_normal((80, 178))})
    h = torch.tensor(rng.standard_normal((3, 80)), dtype=torch.float32)
    reads = model.read((model.norm(h) @ w["slots"].T).view(3, 16, 4), w["book"]).view(3, 64)
    f = model.norm((reads @ w["hidden"].T).clamp(min=0) ** 2) @ w["out"].T
    assert torch.allclose(relays.relay(w, h), h + f / (1 + np.e**3), atol=1e-4)
