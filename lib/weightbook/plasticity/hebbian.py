"""The rules that come with the world, written as a reader writes one. Definition and kernel run them."""
# mypy: allow-untyped-defs

from dataclasses import replace

import numpy as np

from weightbook.plasticity.rules import rule


@rule()
def hebb(pre, post, trace, weight, modulator, genes):
    trace = np.clip(genes.trace_decay * trace + pre * post, -genes.trace_clip, genes.trace_clip)
    return trace, genes.learning_rate * modulator * trace


@rule()
def oja(pre, post, trace, weight, modulator, genes):
    return 0, genes.learning_rate * post * (pre - post * weight)


@rule(genes={"a": (-1, 1), "b": (-1, 1), "c": (-1, 1), "d": (-1, 1)})
def abcd(pre, post, trace, weight, modulator, genes):
    trace = genes.trace_decay * trace + (genes.a * pre + genes.c) * post + (genes.b * pre + genes.d)
    return trace, genes.learning_rate * modulator * trace


BUILT_IN = {"plain": hebb, "centred": replace(hebb, centred=True)}
