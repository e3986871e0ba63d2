"""Accuracy against bytes of BoundedMemory and three peers, each peer tuned for each size.

    pip install '.[bench]' && weightbook fetch clinc150 && python benchmarks/memory_peers.py [--hwu64 FOLDER]

Updates data/memory_peers.json, which notebook 11 draws. FOLDER has HWU64's train.csv and test.csv, and a
fifth of the first is its validation split. Every setting is trained once and scored from what it stored.
Those that no smaller model beats on the validation split are kept, with their test accuracy. A peer is given
numbers for labels, and is charged for its file after xz, and for the compressed names.
"""

import argparse
import itertools
import json
import lzma
import re
import tempfile
import zlib
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy import sparse, special

from weightbook.memory import read_examples, reader, streams, trials, words

TARGET = Path(__file__).resolve().parents[1] / "data/memory_peers.json"
BUDGETS = 2100, 3000, 4500, 6596, 12_000, 22_947, 47_000, 64_000


def plain(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def xz(content):
    return len(lzma.compress(content, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "lc": 0, "pb": 0}]))


def vw_lines(examples):
    return [f"{number + 1} | {plain(text)}" for text, number in examples]


# A peer takes (text, label number) examples, texts and a scratch path. It yields (setting, bytes, answers).


def vowpal_wabbit(examples, texts, path):
    import vowpalwabbit

    labels = 1 + max(number for _, number in examples)
    for bits, loss in itertools.product(range(11, 20, 2), ["squared", "logistic -l 2"]):
        setting = f"-b {bits} --loss_function {loss}"
        # Its smaller file, which cannot go on learning: the training state would double it.
        learner = vowpalwabbit.Workspace(f"--quiet --oaa {labels} {setting} --predict_only_model -f {path}")
        for line in vw_lines(examples):
            learner.learn(line)
        learner.finish()
        loaded = vowpalwabbit.Workspace(f"--quiet -t -i {path}")
        yield setting, xz(path.read_bytes()), [loaded.predict(f"| {plain(text)}") - 1 for text in texts]


def fast_text(examples, texts, path):
    import fasttext

    source, dense = path.with_suffix(".txt"), str(path.with_suffix(".bin"))
    source.write_text("".join(f"_{number} {plain(text)}\n" for text, number in examples))
    vocabulary = sorted({"</s>", *(word for text, _ in examples for word in plain(text).split())})
    shapes = {4: (300, 600), 6: (300, 600, 1200), 8: (400, 800, 1600), 12: (600, 1500), 24: (1200, 3000)}
    for (dim, cutoffs), rate in itertools.product(shapes.items(), (0.06, 0.15, 0.5)):
        # On one thread, fastText 0.9.3 initialises only a tenth of its input matrix, so we draw all of it.
        draws = np.random.default_rng(0).uniform(-1 / dim, 1 / dim, (len(vocabulary), dim))
        rows = (" ".join([word, *map(str, row)]) for word, row in zip(vocabulary, draws, strict=True))
        path.write_text("\n".join([f"{len(vocabulary)} {dim}", *rows]) + "\n")
        options = {"dim": dim, "lr": rate, "epoch": 25, "thread": 1, "verbose": 0}
        fasttext.train_supervised(str(source), label="_", pretrainedVectors=str(path), **options).save_model(
            dense
        )
        for cutoff in cutoffs:  # of words; the codebook needs 256
            model = fasttext.load_model(dense)
            model.quantize(
                str(source), cutoff=cutoff, retrain=True, epoch=10, lr=0.1, dsub=2, thread=1, verbose=0
            )
            model.save_model(str(path))
            found, _ = fasttext.load_model(str(path)).predict([plain(text) for text in texts])
            answers = [int(labels[0][1:]) if labels else -1 for labels in found]
            yield f"dim {dim}, rate {rate}, {cutoff} words", xz(path.read_bytes()), answers


def pruned_linear(examples, texts, path):
    """Softmax regression on our own words and stems, with signed weights, pruned by stages and retrained."""

    def matrix(texts):
        cues, bounds, _ = words.cues(texts, reader.Hashing(0, 2**16, pairs=False))
        return sparse.csr_array((np.ones(len(cues), np.float32), cues, bounds), (len(texts), 2**16))

    x, truth = matrix([text for text, _ in examples]), np.array([number for _, number in examples])
    seen = np.flatnonzero(x.sum(axis=0) > 1)
    x, asked = x[:, seen], matrix(texts)[:, seen]
    parts = [(x[n::16], truth[n::16]) for n in range(16)]
    for l1, by_use in itertools.product((3e-5, 1e-5, 2e-6), (0, 0.25)):  # worth = |w| * uses ** by_use
        w, mean, square = np.zeros((3, len(seen), truth.max() + 1), np.float32)
        kept, uses = np.ones_like(w), x.sum(axis=0)[:, None] ** by_use
        for count in [w.size, w.size, *np.geomspace(40_000, 400, 14).astype(int)]:
            if count < w.size:
                kept = np.abs(w) * uses > np.partition(np.abs(w) * uses, -count, axis=None)[-count]
            for rows, wanted in parts * 5:  # Adam, with the L1 penalty's gradient
                w *= kept
                error = special.softmax(rows @ w, axis=1)
                error[np.arange(len(wanted)), wanted] -= 1
                gradient = rows.T @ error / len(wanted) + l1 * np.sign(w)
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient * gradient - square)
                w -= 0.08 * mean / (np.sqrt(square) + 1e-7)
            w *= kept
            levels = np.rint(w / (np.abs(w).max() / 15)).astype(np.int8)
            if count < w.size:
                size, answers = sparse_bytes(seen, levels), (asked @ levels.astype(np.float32)).argmax(axis=1)
                yield f"L1 {l1}, use^{by_use}, {count} weights", size, answers


def sparse_bytes(hashes, levels):
    """Each column of the table through xz: gaps between hashes, weights a hash, labels, and 5-bit weights."""
    row, label = levels.nonzero()
    used, counts = np.unique(row, return_counts=True)
    gaps = np.diff(hashes[used], prepend=0)
    columns = gaps % 256, gaps // 256, counts, label, levels[row, label]
    return sum(xz(column.astype(np.uint8).tobytes()) for column in columns)


PEERS = {
    "Vowpal Wabbit": vowpal_wabbit,
    "fastText, quantised": fast_text,
    "pruned linear model": pruned_linear,
}


def curve(peer, validation, test):
    numbers = {label: number for number, label in enumerate(validation.labels)}
    examples = [(text, numbers[label]) for text, label in streams.shuffled(validation.train, 0)]
    texts, labels = zip(*validation.test, *test, strict=True)
    names, best, points = len(zlib.compress("\n".join(numbers).encode(), 9)), 0, []
    with tempfile.TemporaryDirectory() as folder:
        tried = sorted(peer(examples, texts, Path(folder) / "model"), key=lambda found: found[1])
    for setting, size, answers in tried:
        tuning, testing = np.split(np.equal(answers, [numbers[x] for x in labels]), [len(validation.test)])
        if tuning.mean() > best:
            best = tuning.mean()
            points.append({"setting": setting, "bytes": size + names, "accuracy": round(testing.mean(), 4)})
    return points


def ours(train, test):
    for budget in BUDGETS:
        memories = [trials.taught(train, budget, seed) for seed in range(3)]
        accuracy = np.mean([trials.right(memory, test) for memory in memories])
        yield {
            "budget": budget,
            "bytes": max(len(m.to_bytes()) for m in memories),
            "accuracy": round(accuracy, 4),
        }


def bytes_for(accuracy, points):
    """Between the two points on either side, on a log scale. None if the curve never gets there."""
    reached = np.maximum.accumulate([point["accuracy"] for point in points])
    sizes = np.log([point["bytes"] for point in points])
    at = np.searchsorted(reached, accuracy)
    near = slice(max(at - 1, 0), at + 1)
    return round(np.exp(np.interp(accuracy, reached[near], sizes[near]))) if at < len(points) else None


def table(results):
    print("| Data | BoundedMemory | Accuracy |", " | ".join(PEERS), "|\n" + "| --- " * 6 + "|")
    for name, points in results["BoundedMemory"].items():
        for point in points:
            sizes = (bytes_for(point["accuracy"], results["peers"][name][peer]) for peer in PEERS)
            cells = (f"{size:,} ({size / point['bytes']:.1f}×)" if size else "not reached" for size in sizes)
            print(f"| {name} | {point['bytes']:,} | {point['accuracy']:.1%} |", " | ".join(cells), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hwu64", type=Path, metavar="FOLDER")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="run only these again")
    given, results = parser.parse_args(), json.loads(TARGET.read_text())
    sets = {"CLINC150": (streams.clinc150("val"), streams.clinc150("test").test)}
    if given.hwu64:
        train, test = (read_examples(given.hwu64 / f"{part}.csv") for part in ("train", "test"))
        sets["HWU64"] = streams.held_out(train, "HWU64", 0), test
    results["versions"] = {package: version(package) for package in ("vowpalwabbit", "fasttext")}
    for name, (validation, test) in sets.items():
        results.setdefault("BoundedMemory", {})[name] = list(ours(validation.train, test))
        for peer in given.peers:
            results["peers"].setdefault(name, {})[peer] = curve(PEERS[peer], validation, test)
            TARGET.write_text(json.dumps(results, indent=1) + "\n")
    TARGET.write_text(json.dumps(results, indent=1) + "\n")
    table(results)
