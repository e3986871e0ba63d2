"""BoundedMemory's speed beside Vowpal Wabbit's on CLINC150, then each of its operations, small and large.

    pip install '.[bench]' && weightbook fetch clinc150 && python benchmarks/memory.py

Vowpal Wabbit is given its lines ready formatted and its faster loss; BoundedMemory starts from raw text.
"""

import csv
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import vowpalwabbit
from memory_peers import LABELS, TEST, vw_lines

from weightbook.memory import BoundedMemory, read_examples, streams, widgets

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


def operations(folder, budget, examples):
    memory, path, texts = learnt(budget, examples), folder / "m.wbm", [text for text, _ in examples]
    with (folder / "examples.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *examples])
    ask = widgets.teach(memory, texts[0]).children[0].children[1]
    tasks = {
        "read_examples": partial(read_examples, folder / "examples.csv"),
        "learn": partial(learnt, budget, examples),
        "answers": partial(memory.answers, texts),
        "predict": partial(memory.predict, texts[0]),
        "save": partial(memory.save, path),
        "load": partial(BoundedMemory.load, path),
        "Ask button": ask.click,
    }
    times = best_times(tasks, 3 if len(examples) < 50_000 else 1)
    print(
        memory,
        "in processor ms:",
        *(f"\n  {name} {1000 * t:.4g}" for name, (t, _) in times.items()),
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        race(Path(scratch))
        operations(Path(scratch), 6596, EXAMPLES[:100])
        operations(Path(scratch), 22_947, EXAMPLES)
        operations(Path(scratch), 6596, streams.ever_new(100_000, 0))
        operations(Path(scratch), 2**20, streams.synthetic(0, labels=1000, train=200).train)
