"""BoundedMemory's speed beside Vowpal Wabbit's on CLINC150.

    pip install -e '.[bench]' && weightbook fetch clinc150 && python benchmarks/memory.py

Vowpal Wabbit is given its lines ready formatted and its faster loss; BoundedMemory starts from raw text.
"""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import vowpalwabbit
from memory_peers import vw_lines

from weightbook.memory import BoundedMemory, LearningWarning, streams

STREAM = streams.clinc150()
EXAMPLES, LABELS = streams.shuffled(STREAM.train, 0), STREAM.labels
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


def learnt(budget, in_order):
    memory = BoundedMemory(budget)
    memory.learn(EXAMPLES, in_order=in_order)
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
    lines = vw_lines((text, LABELS.index(label)) for text, label in EXAMPLES)
    (folder / "train.vw").write_text("\n".join(lines))
    tasks = {
        "Vowpal Wabbit, from a file": lambda: vowpalwabbit.Workspace(f"{VW} -d {folder}/train.vw").finish(),
        "Vowpal Wabbit, a call each": partial(vw_one_at_a_time, lines),
    }
    for budget in (6596, 22_947, 2**17):
        tasks[f"learn, {budget:,} bytes"] = partial(learnt, budget, in_order=False)
        tasks[f"learn in order, {budget:,} bytes"] = partial(learnt, budget, in_order=True)
        tasks[f"correct, {budget:,} bytes"] = partial(one_at_a_time, budget)
    times = best_times(tasks)
    peer = np.min([taken for name, taken in times.items() if name.startswith("Vowpal")], axis=0)
    for name, taken in times.items():
        ratios = "{:.2f}x ({:.2f}x by the wall clock)".format(*peer / taken)
        print(f"{name:32}{len(EXAMPLES) / taken[0]:9,.0f} episodes a processor second, {ratios}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", LearningWarning)  # CLINC150 has a few texts under two labels
    with tempfile.TemporaryDirectory() as scratch:
        race(Path(scratch))
