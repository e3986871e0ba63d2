"""Speed and memory of the plasticity world: `python benchmarks/plasticity.py`, on a quiet machine.

Every figure is of the whole tick, births and land included. The baseline is `stages`, the NumPy definition.
One thread is timed by the processor time that it uses, and more by the wall clock.
"""

import copy
import resource
import statistics
import time
from dataclasses import replace

import numba
import numpy as np

from weightbook.plasticity import CANONICAL, REDUCED, World, rule, stages
from weightbook.plasticity.fast import kernel

CORES = numba.get_num_threads()


def rate(world, ticks, advance, threads):
    numba.set_num_threads(threads)
    clock = time.process_time if threads == 1 else time.perf_counter
    work, start = world.organism_ticks, clock()
    world.run(ticks, advance)
    return (world.organism_ticks - work) / (clock() - start)


def speed():
    world = World(CANONICAL).run(1000)
    baseline = copy.deepcopy(world)
    large = World(replace(CANONICAL, side=320, founders=9000))
    cases = {
        "NumPy definition": (baseline, 20, stages.advance, CORES),
        "kernel, 1 thread": (World(CANONICAL).run(1000), 100, kernel.advance, 1),
        f"kernel, {CORES} threads": (world, 100, kernel.advance, CORES),
        "kernel, large world": (large.run(1000), 20, kernel.advance, CORES),
        "kernel, reduced, 1 thread": (World(REDUCED).run(1000), 1000, kernel.advance, 1),
    }
    rounds = [{name: rate(*case) for name, case in cases.items()} for _ in range(7)]  # interleaved
    median = {name: statistics.median(r[name] for r in rounds) for name in cases}
    print(f"{'':26} {'alive':>7} {'median':>10} {'slowest':>10} {'fastest':>10}  organism-ticks a second")
    for name, case in cases.items():
        low, high = (pick(r[name] for r in rounds) for pick in (min, max))
        print(f"{name:26} {case[0].population:7,} {median[name]:10,.0f} {low:10,.0f} {high:10,.0f}")
    tuned = median[f"kernel, {CORES} threads"]
    print(f"Kernel over definition: {tuned / median['NumPy definition']:.1f}×")
    print(f"Cost of an organism, large world over canonical: {tuned / median['kernel, large world']:.2f}×")


def hebbian(form, genes=None):
    """The plain rule with another `form(pre, post, weight, genes)` in place of pre × post."""

    def function(pre, post, trace, weight, modulator, genes):
        trace = genes.trace_decay * trace + form(pre, post, weight, genes)
        return trace, genes.learning_rate * modulator * trace

    return rule(function, genes=genes)


def rules():
    """Each rule on the same 800 organisms, none of which is born or dies, so that only the rule differs."""
    own = {
        "built in": "plain",
        "the same, as your own": hebbian(lambda pre, post, w, g: pre * post),
        "Oja's term": hebbian(lambda pre, post, w, g: post * (pre - post * w)),
        "ABCD": hebbian(
            lambda pre, post, w, g: g.a * pre * post + g.b * pre + g.c * post + g.d,
            dict.fromkeys("abcd", (-1, 1)),
        ),
        "an if and a max": hebbian(lambda pre, post, w, g: max(pre * post, w) if post > 0 else -w),
        "a gene as each exponent": hebbian(
            lambda pre, post, w, g: pre * post * (3 - w) ** g.mu, {"mu": (0, 1)}
        ),
        **{
            f"{f.__name__} of each weight": hebbian(lambda pre, post, w, g, f=f: pre * post * f(3 - w))
            for f in (np.exp, np.tanh, np.log, np.sin)
        },
    }
    worlds, ready = {}, {}
    for name, each in own.items():
        worlds[name] = World(replace(CANONICAL, rule=each, assay=True))
        ready[name] = 1 / rate(worlds[name], 1, kernel.advance, 1) * CANONICAL.founders
    rounds = [{name: rate(world, 60, kernel.advance, 1) for name, world in worlds.items()} for _ in range(7)]
    median = {name: statistics.median(r[name] for r in rounds) for name in own}
    for name in own:
        share = median[name] / median["built in"]
        print(f"{name:26} {median[name]:10,.0f} a second, {share:.2f}×; first tick {ready[name]:.2f} s")


def memory():
    world = World(CANONICAL)
    for ticks in 1000, 4000, 10_000:
        world.run(ticks)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"Tick {world.tick:6,}: {world.population:,} alive, {world.births:6,} born, peak {peak:.0f} MiB"
        )


if __name__ == "__main__":
    memory()  # first, while the peak is its own
    speed()
    rules()
