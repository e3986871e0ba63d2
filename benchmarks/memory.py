"""BoundedMemory's speed beside Vowpal Wabbit's on CLINC150, then each of its operations, small and large.

    pip install '.[bench]' && weightbook fetch clinc150 && python benchmarks/memory.py

Vowpal Wabbit is given its lines ready formatted and its faster loss; BoundedMemory starts from raw text.
"""

import csv
import tempfile
import time
from functools import partial
from pathlib import Path

import vowpalwabbit
from memory_peers import LABELS, TEST, vw_lines

from weightbook.memory import BoundedMemory, read_examples, streams, widgets

EXAMPLES = streams.shuffled(TEST.train, 0)
VW = f"--quiet --oaa {len(LABELS)} -b 17"


def best_times(tasks, repeats=5):
    """The tasks take turns, so that a busy moment does not fall on one of them."""
    times = {name: [] for name in tasks}
    for _ in range(repeats):
        for name, task in tasks.items():
            began = time.perf_counter()
            task()
            times[name].append(time.perf_counter() - began)
    return {name: min(taken) for name, taken in times.items()}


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
    peer = min(taken for name, taken in times.items() if name.startswith("Vowpal"))
    for name, taken in times.items():
        print(f"{name:32}{len(EXAMPLES) / taken:9,.0f} episodes/s {peer / taken:5.2f}x")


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
    times = ", ".join(f"{name} {1000 * taken:.3g}" for name, taken in best_times(tasks, 3).items())
    print(f"{memory}\n  ms: {times}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        race(Path(scratch))
        operations(Path(scratch), 6596, EXAMPLES[:100])
        operations(Path(scratch), 22_947, EXAMPLES)
        operations(Path(scratch), 6596, streams.ever_new(100_000, 0))
        operations(Path(scratch), 2**20, streams.synthetic(0, labels=1000, train=200).train)
