"""Accuracy against bytes of Vowpal Wabbit and fastText on CLINC150, for notebook 08's figure.

    pip install '.[bench]' && weightbook fetch clinc150 && python benchmarks/memory_peers.py

Rewrites data/memory_peers.json. Each size takes the setting that is best on the validation split, and is
then scored on the test split over 5 orders, from its file.
"""

import json
import re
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
VW_LOSSES = ("--loss_function squared", "--loss_function logistic", "--loss_function logistic -l 2")


def plain(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def vw_lines(examples):
    return [f"{NUMBERS[label]} | {plain(text)}" for text, label in examples]


def vw(options, examples, texts, path):
    learner = vowpalwabbit.Workspace(f"--quiet --oaa {len(LABELS)} {options} -f {path}")
    for line in vw_lines(examples):
        learner.learn(line)
    learner.finish()
    loaded = vowpalwabbit.Workspace(f"--quiet -t -i {path}")
    return [loaded.predict(f"| {plain(text)}") for text in texts]


def fast_text(dim, words, rate, examples, texts, path):
    source = path.with_suffix(".txt")
    source.write_text("".join(f"_{NUMBERS[label]} {plain(text)}\n" for text, label in examples))
    # With fewer than 11 threads, fastText 0.9.3 leaves part of its input matrix uninitialised.
    options = {"dim": dim, "lr": rate, "epoch": 30, "thread": 12, "verbose": 0}
    model = fasttext.train_supervised(str(source), label="_", **options)
    model.quantize(str(source), cutoff=words, retrain=True, epoch=10, dsub=2, thread=1, verbose=0)
    model.save_model(str(path))
    found, _ = fasttext.load_model(str(path)).predict([plain(text) for text in texts])
    return [int(labels[0][1:]) if labels else 0 for labels in found]


def measure(method, stream, seed):
    with tempfile.TemporaryDirectory() as folder:
        path, (texts, labels) = Path(folder) / "model", zip(*stream.test, strict=True)
        answers = method(streams.shuffled(stream.train, seed), texts, path)
        return path.stat().st_size + NAME_BYTES, np.mean(np.equal(answers, [NUMBERS[x] for x in labels]))


def point(candidates):
    best = max(candidates, key=lambda method: measure(method, VALIDATION, 100)[1])
    size, accuracy = np.mean([measure(best, TEST, seed) for seed in range(5)], axis=0)
    found = {"setting": " ".join(map(str, best.args)), "bytes": round(size), "accuracy": round(float(accuracy), 4)}
    print(found, flush=True)
    return found


def main():
    def vw_curve(extra):
        sizes = (9, 11, 13, 15, 17, 19)
        return [point([partial(vw, f"-b {bits} {loss}{extra}") for loss in VW_LOSSES]) for bits in sizes]

    shapes = (6, 400), (8, 600), (16, 1500)  # dimensions and words; the codebook needs 256 words
    curves = {
        "Vowpal Wabbit": vw_curve(""),
        "Vowpal Wabbit, predict only": vw_curve(" --predict_only_model"),
        "fastText, quantised": [point([partial(fast_text, *s, r) for r in (0.25, 0.5)]) for s in shapes],
    }
    versions = {name: version(name) for name in ("vowpalwabbit", "fasttext")}
    target = Path(__file__).resolve().parents[1] / "data/memory_peers.json"
    target.write_text(json.dumps({"versions": versions, "curves": curves}, indent=1) + "\n")


if __name__ == "__main__":
    main()
