"""The trained conditions and the baselines, on planted truths."""

import numpy as np
import pytest
from torch.nn.functional import cross_entropy, mse_loss

from weightbook.memory import baselines, streams, trained

STREAM = streams.synthetic(0, labels=10, train=60, test=20)
TRAIN, (TEXTS, LABELS) = streams.shuffled(STREAM.train, 0), zip(*STREAM.test, strict=True)


def test_a1_takes_the_gradient_step_of_its_equations_and_a_frozen_encoder_stays():
    models, episode = (
        [trained.LowRankAutoencoder(1), trained.LowRankAutoencoder(1)],
        streams.A1_SHARED_WORDS[0],
    )
    w, f = models[0].weights, models[0].features(episode)[:, None]
    f, target = f / (1 + np.linalg.norm(f)), np.array([[0, 1, 0, 0, 1, 1, 1, *[0] * 9]]).T
    r = np.tanh(w["U"] @ w["V"] @ f + w["b"])
    latent = np.vstack([target[:4] - 0.2, r])
    error = w["D"] @ latent + w["c"] - target
    back = (w["D"].T @ error / 8)[4:] * (1 - r**2)

    history = trained.train_a1(models, [False, True], streams.A1_SHARED_WORDS, train=1, epochs=1)
    assert np.allclose(history[0, :, 0], np.square(error).mean())
    assert np.allclose(models[0].weights["V"], w["V"] - 0.05 * w["U"].T @ back @ f.T, atol=1e-7)
    for model in models:
        assert np.allclose(model.weights["D"], w["D"] - 0.05 * error @ latent.T / 8, atol=1e-7)
    assert all(np.array_equal(models[1].weights[name], w[name]) for name in "UVb")


def behaviour(step):
    return cross_entropy(step.scores, step.truth)


def test_a3_learns_the_labels_in_a_fixed_size():
    first, *_, last = trained.train_a3(TRAIN, behaviour, steps=5)
    assert streams.accuracy(last.answers(TEXTS, sorted(set(LABELS))), STREAM.test) > 0.5  # chance is 0.1
    assert first.status() == last.status()
    assert last.status()["serialized_bytes"] <= 22_947


def test_replay_holds_the_latents_of_earlier_rounds():
    def drift(weight):
        def loss(step):
            return behaviour(step) + weight * mse_loss(step.replayed, step.remembered)

        early = [text for text, _ in TRAIN[:300]]
        before, after = (model.latents(early) for model in trained.train_a3(TRAIN, loss, rounds=2, steps=15))
        return mse_loss(before, after)

    assert drift(100) < drift(0) / 2


@pytest.mark.parametrize(
    "method", [baselines.zipped_episodes, baselines.capped_counts, baselines.chosen_in_batch]
)
def test_a_baseline_fits_its_budget_and_gains_from_more(method):
    stored = {budget: method(TRAIN, budget) for budget in (60, 250, 20_000)}
    assert all(len(content) <= budget for budget, content in stored.items())
    none, some, most = (streams.accuracy(baselines.answers(c, TEXTS), STREAM.test) for c in stored.values())
    assert none < 0.2
    assert none < some < most
    assert most > 0.5


def test_orders_and_splits_lose_no_example():
    grouped = streams.label_by_label(STREAM.train, 0)
    assert sorted(grouped) == sorted(STREAM.train)
    assert sum(a[1] != b[1] for a, b in zip(grouped, grouped[1:], strict=False)) == 9
    split = streams.held_out(STREAM.train, "mine.csv", 0)
    assert sorted(split.train + split.test) == sorted(STREAM.train)
    assert len(split.test) == 120


def test_one_corpus_of_a1_has_no_target_token_among_its_held_out_episodes():
    assert not trained.a1_targets(streams.A1_NEW_WORDS)[8:, 4:].any()
    assert trained.a1_targets(streams.A1_SHARED_WORDS)[8:, 4:].any()


def test_a_drifting_stream_moves_through_its_labels_and_respells_its_words():
    for respelt in 0, 0.3:
        first, *_, last = periods = list(streams.drifting(STREAM, 8, 200, respelt, 0))
        assert {label for period in periods for label in period.labels} == set(LABELS)
        assert not set(first.labels) & set(last.labels)
        assert set(first.test) <= set(STREAM.test)
        assert (set(last.test) <= set(STREAM.test)) == (not respelt)
