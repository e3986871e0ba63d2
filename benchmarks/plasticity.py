"""Speed and memory of the plasticity world: `python benchmarks/plasticity.py`, on a quiet machine.

Every figure is of the whole tick, births and land included. The baseline is `stages`, the NumPy definition.
"""

import copy
import resource
import statistics
import time
from dataclasses import replace

import numba

from weightbook.plasticity import CANONICAL, REDUCED, World, stages
from weightbook.plasticity.fast import kernel

CORES = numba.get_num_threads()


def rate(world, ticks, advance, threads):
    numba.set_num_threads(threads)
    work, start = world.organism_ticks, time.perf_counter()
    world.run(ticks, advance)
    return (world.organism_ticks - work) / (time.perf_counter() - start)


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
