"""A reader's own rule, against the Python function itself, one synapse at a time."""

import copy
import inspect
import math
import platform
import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from weightbook.common import store
from weightbook.common.errors import WeightbookError
from weightbook.plasticity import REDUCED, TOXIC, World, assay, genes_of, rule, stages, trial
from weightbook.plasticity.fast import kernel
from weightbook.plasticity.organism import FIRST, GENES, HIDDEN, OUTPUTS
from weightbook.workbook import jobs

SMALL = replace(REDUCED, founders=6, salience=50, trace_clip=1.5, weight_clip=0.3, assay=True)


@rule(genes={"leak": (0, 0.1)})
def leaky(pre, post, trace, weight, modulator, genes):
    trace = genes.trace_decay * trace + pre * post
    return trace, genes.learning_rate * modulator * trace - genes.leak * weight


@rule
def oja(pre, post, trace, weight, modulator, genes):
    return 0, genes.learning_rate * post * (pre - post * weight)


@rule(genes={"low": (-0.2, 0), "high": (0, 0.2)})
def branching(pre, post, trace, weight, modulator, genes):
    if pre == 0:
        return trace, 0
    if modulator > 0 and not genes.low < post < genes.high:
        trace += 0.1 * pre / abs(pre)
    for _ in range(2):
        trace *= 0.9
    return trace, max(min(trace * modulator, 0.02), -0.01) if pre > 0 or post > 0 else -0.001


def squash(x):
    return 1 / (1 + math.exp(-x))


@rule()
def smooth(pre, post, trace, weight, modulator, genes):
    trace = math.tanh(trace + pre**3 * post) + 0.1 * np.sin(pre) * math.cos(post) + np.sqrt(abs(weight) + 0.1)
    return trace - 0.3, 0.01 * (
        squash(9 * trace) - np.log(2 + post) + (1 + abs(pre)) ** -1.5 + np.exp(-200 * post**2)
    )


@rule()
def arrays(pre, post, trace, weight, modulator, genes):
    up = np.where((pre > 0) & (post > 0) | (modulator < 0), np.sign(pre), np.maximum(post, -0.5))
    return np.clip(trace + up, None, 1), 0.01 * np.minimum(trace, np.square(pre)) + 0.001 * (pre >= 1)


@pytest.mark.parametrize("form", [kernel, stages], ids=["kernel", "definition"])
@pytest.mark.parametrize("own", [leaky, oja, branching, smooth, arrays], ids=repr)
def test_each_synapse_does_what_the_function_says(own, form):
    world = World(config := replace(SMALL, rule=own), 4).run(30)
    before = world.organisms.copy()
    senses = stages.sense(before, world.land, config, world.tick)
    thought = stages.think(
        before, senses, stages.draws(world.key, before["id"], 30), before["plasticity_scale"], config
    )
    for n, (old, new) in enumerate(zip(before, world.run(1, form.advance).organisms, strict=True)):
        genes = SimpleNamespace(**{name: old[name] for name in ("learning_rate", "trace_decay", *own.genes)})
        posts = [*np.tile(thought.hidden[n], FIRST // HIDDEN), *np.tile(thought.output[n], HIDDEN + 1)]
        pres = np.repeat(thought.pre[n], [HIDDEN] * (FIRST // HIDDEN) + [OUTPUTS] * (HIDDEN + 1))
        synapses = list(zip(pres, posts, old["trace"], old["acquired"], strict=True))[n::6]
        trace, change = np.transpose([own(*map(float, s), float(new["modulator"]), genes) for s in synapses])
        np.testing.assert_allclose(new["trace"][n::6], np.clip(trace, -1.5, 1.5), atol=2e-5)
        weights = np.clip(old["acquired"][n::6] + change, -0.3, 0.3)
        np.testing.assert_allclose(new["acquired"][n::6], weights, atol=2e-5)
        moved = np.abs(new["acquired"] - old["acquired"]).sum()
        assert moved > 0 and new["bill"] == pytest.approx(config.change_cost * moved, rel=1e-3)


FUNCTIONS = {
    **{f.__name__: f for f in (np.exp, np.log, np.tanh, np.sin, np.cos, np.sqrt, np.floor, np.sign)},
    **{f"x ** {n}": lambda x, n=n: x**n for n in (-3, -2, 0, 1.5)},
    "2 ** x": lambda x: 2**x,
    "x % 0.75": lambda x: x % 0.75,
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_each_function_of_the_kernel_is_numpys(function):
    alone = rule(lambda pre, post, trace, weight, modulator, genes: (function(trace), 0))
    world, sizes = (
        World(replace(SMALL, rule=alone, founders=1, trace_clip=1000)),
        np.geomspace(1e-9, 100, 1035),
    )
    world.organisms["trace"] = x = np.r_[-sizes, 0, 1, sizes].astype(np.float32)
    with np.errstate(all="ignore"):
        expected = np.clip(function(x.astype(float)), -1000, 1000)
    np.testing.assert_allclose(world.run(1).organisms["trace"][0], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("built_in", ["plain", "centred"])
def test_a_rule_that_equals_a_built_in_one_gives_its_history(built_in):
    same = rule(leaky, genes={"leak": (0, 0)}, centred=built_in == "centred")
    ours, theirs = (World(replace(TOXIC, rule=r, trace_clip=1000), 1).run(200) for r in (built_in, same))
    assert ours.births > TOXIC.founders
    for name in "id", "x", "genome", "acquired":
        np.testing.assert_allclose(ours.organisms[name], theirs.organisms[name], atol=1e-3)


def test_its_genes_are_inherited_mutated_reported_and_kept_in_range():
    config, genes = replace(REDUCED, rule=leaky), genes_of(World(REDUCED, 1).run(600).organisms)
    o = World(config, 1, genes=np.column_stack([genes, np.full(len(genes), np.log(4))])).run(300).organisms
    children = o["leak"][o["generation"] == 1]
    assert 0.5 < np.isclose(children, 0.08).mean() < 1 and (children > 0).all() and (children < 0.1).all()
    assert genes_of(o).shape[1] == GENES + 1
    assert World(config, genes=genes).organisms["leak"].std() > 0.005  # drawn, where they are left out
    assert 0 < trial(config, 1, 40, states=3)["history_leak"][-1] < 0.1
    assert assay(config, 1, genes_of(o), ticks=30)["fruit"] > 0
    with pytest.raises(WeightbookError, match="rows of 2100 numbers"):
        World(REDUCED, genes=genes_of(o))


def test_a_variable_that_it_reads_is_read_anew_in_jobs_too(tmp_path):
    rate = 0.001

    @rule()
    def steady(pre, post, trace, weight, modulator, genes):
        return trace, rate

    def magnitudes():
        calls = [{"config": replace(SMALL, rule=steady), "seed": s, "ticks": 20, "states": 1} for s in (1, 2)]
        return [r["probe_magnitude"][0] / 2072**0.5 for r in jobs.run(trial, calls, tmp_path)]

    assert magnitudes() == pytest.approx([0.02, 0.02], rel=1e-4) and len(list(tmp_path.glob("*.npz"))) == 2
    rate = 0.002
    assert magnitudes() == pytest.approx([0.04, 0.04], rel=1e-4)


def test_a_saved_world_needs_its_rule_and_no_other(tmp_path):
    file, world = tmp_path / "world.npz", World(replace(TOXIC, rule=leaky, delay=3, switch=30), 1).run(95)
    world.save(file)
    assert store.load(file)["rule"] == ["leaky", leaky.fingerprint()]

    @rule(genes={"leak": (0, 0.1)})
    def renamed(a, b, e, w, m, g):
        e = g.trace_decay * e + a * b
        return e, g.learning_rate * m * e - g.leak * w

    resumed = World.load(file, rule=renamed).run(40)
    assert resumed.organisms.tobytes() == copy.deepcopy(world).run(40).organisms.tobytes()
    with pytest.raises(WeightbookError, match=r"World.load\(path, rule=leaky\)"):
        World.load(file)
    for other in (
        oja,
        "plain",
        rule(leaky, genes={"leak": (0, 0.2)}),
        rule(leaky, genes=leaky.genes, centred=True),
    ):
        with pytest.raises(WeightbookError, match="other arithmetic"):
            World.load(file, rule=other)
    World(REDUCED).save(file)
    with pytest.raises(WeightbookError, match="ran on the rule plain"):
        World.load(file, rule=oja)


def misspelt(pre, post, trace, weight, modulator, genes):
    change = genes.learning_rat * pre  # here
    return trace, change


def looks_up(pre, post, trace, weight, modulator, genes):
    change = [0.1, 0.2][pre]  # here
    return trace, change


def unknown_function(pre, post, trace, weight, modulator, genes):
    change = np.arctan(pre)  # here
    return trace, change


def sums_up(pre, post, trace, weight, modulator, genes):
    change = weight - np.mean(weight)  # here
    return trace, change


def endless(pre, post, trace, weight, modulator, genes):
    while trace > 1:  # here
        trace = trace / 2
    return trace, 0


def one_result(pre, post, trace, weight, modulator, genes):
    trace = pre * post
    return trace * modulator  # here


def counts(pre, post, trace, weight, modulator, genes):
    global calls
    calls = 1  # here
    return trace, 0


def draws(pre, post, trace, weight, modulator, genes):  # here
    return trace, random.random()


def too_few(pre, post):  # here
    return pre, post


FAULTS = {
    misspelt: "Did you mean learning_rate",
    looks_up: "needs a Python number",
    unknown_function: "np.arctan is not available",
    sums_up: "np.mean is not available",
    endless: "branches",
    one_result: "two numbers",
    counts: "remembers nothing",
    draws: "random",
    too_few: "must take",
}


@pytest.mark.parametrize("function", FAULTS)
def test_a_function_that_cannot_be_compiled_is_told_its_line(function):
    lines, first = inspect.getsourcelines(function)
    [line] = [number for number, text in enumerate(lines, first) if "# here" in text]
    with pytest.raises(
        WeightbookError, match=f"(?s){function.__name__}.*Line {line}: .*# here.*{FAULTS[function]}"
    ):
        rule()(function)


@pytest.mark.parametrize(
    "genes",
    [
        {"age": (0, 1)},
        {"leak": (1, 0)},
        {"leak": 0.1},
        {"leak": (0, np.nan)},
        {"my leak": (0, 1)},
        {"tick": (0, 1)},
    ],
    ids=str,
)
def test_an_impossible_gene_is_refused_by_name(genes):
    with pytest.raises(WeightbookError, match=next(iter(genes))):
        rule(oja, genes=genes)


def test_sixteen_genes_are_the_limit_and_a_bare_function_is_no_rule():
    genes = {f"g{n}": (n, n) for n in range(16)}
    last = rule(lambda pre, post, trace, weight, modulator, genes: (genes.g15 / 100, 0), genes=genes)
    assert World(replace(SMALL, rule=last)).run(1).organisms["trace"] == pytest.approx(0.15)
    with pytest.raises(WeightbookError, match="at most 16"):
        rule(oja, genes=genes | {"more": (0, 1)})
    with pytest.raises(ValueError, match=r"@plasticity.rule\(\)"):
        replace(SMALL, rule=oja.function)


@pytest.mark.parametrize("form", [kernel, stages], ids=["kernel", "definition"])
def test_a_change_that_is_not_a_number_stops_the_world(form):
    faulty = rule(lambda pre, post, trace, weight, modulator, genes: (trace, weight / abs(weight)))
    with pytest.raises(WeightbookError, match="not a number"):
        World(replace(REDUCED, rule=faulty)).run(20, form.advance)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 is slow on denormals")
def test_the_kernel_leaves_no_denormals_and_leaves_numpy_its_own():
    fading = rule(lambda pre, post, trace, weight, modulator, genes: (trace / 3, 0))
    world = World(replace(SMALL, rule=fading))
    world.organisms["trace"] = 1
    assert not world.run(85).organisms["trace"].any()  # 3⁻⁸⁵ is about 3e-41
    assert np.float32(1e-37) / np.float32(100) > 0
