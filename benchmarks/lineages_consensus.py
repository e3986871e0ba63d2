"""Consensus beside qc-procrustes, and how often it finds a planted truth. Times are processor seconds.

python benchmarks/lineages_consensus.py speed      needs: pip install qc-procrustes
python benchmarks/lineages_consensus.py recovery
"""

import argparse
import time

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.stats import ortho_group

from weightbook import lineages
from weightbook.lineages import books, procrustes

rng = np.random.default_rng(20270102)


def copy(truth, noise=0.0, flip=False):
    """Turned, with Gaussian noise whose deviation is `noise` times that of the entries."""
    signs = rng.choice([-1, 1], (len(truth), 1)) if flip else 1
    noisy = truth + noise * truth.std() * rng.standard_normal(truth.shape)
    return signs * noisy @ ortho_group.rvs(truth.shape[1], random_state=rng)


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def speed():
    from procrustes import generalized

    for count, shape in ((3, (1000, 64)), (10, (10_000, 100)), (3, (100_000, 300))):
        truth = rng.standard_normal(shape)
        tables = [copy(truth, 0.3) for _ in range(count)]
        ours, fast = timed(lineages.consensus, tables, projective=False)
        (aligned, _), slow = timed(generalized, tables)
        theirs = np.mean(aligned, 0)
        gap = np.abs(theirs @ orthogonal_procrustes(theirs, ours)[0] - ours).max()
        print(f"{count} × {shape}: {fast:.2f} s, qc-procrustes {slow:.2f} s; largest difference {gap:.0e}")
    truth = rng.standard_normal((books.MAX_PAIRED_ROWS, 64))
    pair = [truth, rng.permutation(copy(truth, 0.05))]
    _, took = timed(lineages.consensus, pair, projective=False, match_rows=True)
    print(f"2 × {truth.shape} with rows in any order: {took:.1f} s")


def recovery():
    found = np.zeros(2, int)
    for _ in range(1000):
        other = copy(book := books.random_book(rng), flip=True)
        for n, signs in enumerate([procrustes.best_signs(other, book), procrustes.alternate(other, book, 1)]):
            found[n] += books.cosines(procrustes.fit(signs * other, book, False), book).min() >= 0.9999
    print("Of 1,000 planted books, {:,} come back, and {:,} without the guess at the signs".format(*found))
    for shape in ((64, 4), (256, 32)):
        for noise in (0.05, 0.1, 0.2, 0.3):
            right = []
            for truth in rng.standard_normal((20, *shape)):
                other = copy(truth, noise)
                right.append(
                    (procrustes.reorder(rng.permutation(other), truth, False) == other).all(1).mean()
                )
            print(f"{shape}, noise {noise}: {np.mean(right):.1%} of rows matched, over 20 shuffled copies")
    for shape in ((64, 4), (64, 32)):
        scores = [lineages.agreement(*pair) for pair in rng.standard_normal((100, 2, *shape))]
        chance, passed = np.mean([s.chance for s in scores]), sum(s.above_chance for s in scores)
        print(f"{shape}: 100 unrelated pairs: {np.mean(scores):.3f}; chance {chance:.3f}; {passed} above it")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, recovery)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
