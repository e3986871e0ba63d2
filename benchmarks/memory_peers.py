"""Accuracy against bytes of Vowpal Wabbit and fastText on CLINC150, for notebook 08's figure.

    pip install '.[bench]' && weightbook fetch clinc150 && python benchmarks/memory_peers.py [PACKAGE]

Updates data/memory_peers.json. Each model is scored on the test split, from its file. Vowpal Wabbit takes
the better of two losses on the validation split, and runs on 3 orders; fastText is untuned, and runs on one.
"""

import json
import re
import sys
import tempfile
import zlib
from functools import partial
from importlib.metadata import version
from pathlib import Path

import fasttext
import numpy as np
import vowpalwabbit

from weightbook.memory import streams

VALIDATION, TEST = streams.clinc150("val"), streams.clinc150("test")
LABELS = sorted({label for _, label in TEST.train})
NUMBERS = {label: number for number, label in enumerate(LABELS, 1)}
NAME_BYTES = len(zlib.compress("\n".join(LABELS).encode(), 9))  # both are given numbers for names
VW_LOSSES = ("--loss_function squared", "--loss_function logistic -l 2")


def plain(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def vw_lines(examples):
    return [f"{NUMBERS[label]} | {plain(text)}" for text, label in examples]


def vw(options, examples, texts, path):
    # Its smaller file, which cannot go on learning: the training state would double it.
    learner = vowpalwabbit.Workspace(f"--quiet --oaa {len(LABELS)} {options} --predict_only_model -f {path}")
    for line in vw_lines(examples):
        learner.learn(line)
    learner.finish()
    loaded = vowpalwabbit.Workspace(f"--quiet -t -i {path}")
    return [loaded.predict(f"| {plain(text)}") for text in texts]


def fast_text(dim, words, rate, examples, texts, path):
    source = path.with_suffix(".txt")
    source.write_text("".join(f"_{NUMBERS[label]} {plain(text)}\n" for text, label in examples))
    # On one thread, fastText 0.9.3 initialises only a tenth of its input matrix, so we draw all of it.
    vocabulary = sorted({"</s>", *(word for text, _ in examples for word in plain(text).split())})
    draws = np.random.default_rng(0).uniform(-1 / dim, 1 / dim, (len(vocabulary), dim))
    rows = (" ".join([word, *map(str, row)]) for word, row in zip(vocabulary, draws, strict=True))
    path.write_text("\n".join([f"{len(vocabulary)} {dim}", *rows]) + "\n")
    options = {"dim": dim, "lr": rate, "epoch": 30, "thread": 1, "verbose": 0}
    model = fasttext.train_supervised(str(source), label="_", pretrainedVectors=str(path), **options)
    model.quantize(str(source), cutoff=words, retrain=True, epoch=10, dsub=2, thread=1, verbose=0)
    model.save_model(str(path))
    found, _ = fasttext.load_model(str(path)).predict([plain(text) for text in texts])
    return [int(labels[0][1:]) if labels else 0 for labels in found]


def measure(method, stream, seed):
    with tempfile.TemporaryDirectory() as folder:
        path, (texts, labels) = Path(folder) / "model", zip(*stream.test, strict=True)
        answers = method(streams.shuffled(stream.train, seed), texts, path)
        return path.stat().st_size + NAME_BYTES, np.mean(np.equal(answers, [NUMBERS[x] for x in labels]))


def point(method, orders):
    size, accuracy = np.mean([measure(method, TEST, seed) for seed in range(orders)], axis=0)
    setting = " ".join(map(str, method.args))
    found = {"setting": setting, "bytes": round(size), "accuracy": round(float(accuracy), 4)}
    print(found, flush=True)
    return found


def vw_curve():
    sizes = ([partial(vw, f"-b {bits} {loss}") for loss in VW_LOSSES] for bits in range(9, 20, 2))
    return [point(max(size, key=lambda method: measure(method, VALIDATION, 100)[1]), 3) for size in sizes]


def fast_text_curve():
    shapes = (6, 400), (8, 600), (16, 1500)  # dimensions and words; the codebook needs 256 words
    return [point(partial(fast_text, *shape, 0.5), 1) for shape in shapes]


PEERS = {"vowpalwabbit": ("Vowpal Wabbit", vw_curve), "fasttext": ("fastText, quantised", fast_text_curve)}

if __name__ == "__main__":
    target = Path(__file__).resolve().parents[1] / "data/memory_peers.json"
    results = json.loads(target.read_text())
    for package in sys.argv[1:] or PEERS:
        name, curve = PEERS[package]
        results["versions"][package], results["curves"][name] = version(package), curve()
        target.write_text(json.dumps(results, indent=1) + "\n")
