"""BoundedMemory's speed beside Vowpal Wabbit's on CLINC150.

    pip install -e '.[bench]' && weightbook fetch clinc150 && python benchmarks/memory.py

Vowpal Wabbit is given its lines ready formatted and its faster loss; BoundedMemory starts from raw text.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import vowpalwabbit
from memory_peers import LABELS, TEST, vw_lines

from weightbook.memory import BoundedMemory, streams

EXAMPLES = streams.shuffled(TEST.train, 0)
VW = f"--quiet --oaa {len(LABELS)} -b 17"


def clocks():
    return np.array([time.process_time(), time.perf_counter()])


def best_times(tasks, repeats=5):
    """The least (processor, wall) seconds of each. They take turns, so that a busy spell falls on all."""
    times = {name: [] for name in tasks}
    for _ in range(repeats):
        for name, task in tasks.items():
            began = clocks()
            task()
            times[name].append(clocks() - began)
    return {name: np.min(taken, axis=0) for name, taken in times.items()}


def learnt(budget, examples):
    memory = BoundedMemory(budget)
    memory.learn(examples)
    return memory


def one_at_a_time(budget):
    memory = BoundedMemory(budget)
    for text, label in EXAMPLES:
        memory.correct(text, label)


def vw_one_at_a_time(lines):
    learner = vowpalwabbit.Workspace(VW)
    for line in lines:
        learner.learn(line)
    learner.finish()


def race(folder):
    lines = vw_lines(EXAMPLES)
    (folder / "train.vw").write_text("\n".join(lines))
    tasks = {
        "Vowpal Wabbit, from a file": lambda: vowpalwabbit.Workspace(f"{VW} -d {folder}/train.vw").finish(),
        "Vowpal Wabbit, a call each": partial(vw_one_at_a_time, lines),
    }
    for budget in (6596, 22_947, 2**17):
        tasks[f"learn, {budget:,} bytes"] = partial(learnt, budget, EXAMPLES)
        tasks[f"correct, {budget:,} bytes"] = partial(one_at_a_time, budget)
    times = best_times(tasks)
    peer = np.min([taken for name, taken in times.items() if name.startswith("Vowpal")], axis=0)
    for name, taken in times.items():
        ratios = "{:.2f}x ({:.2f}x by the wall clock)".format(*peer / taken)
        print(f"{name:28}{len(EXAMPLES) / taken[0]:9,.0f} episodes a processor second, {ratios}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        race(Path(scratch))
