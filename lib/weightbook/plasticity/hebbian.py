"""The built-in rules, written as a reader writes one. Both the definition and the kernel run this."""
# mypy: allow-untyped-defs

from dataclasses import replace

import numpy as np

from weightbook.plasticity.rules import rule


@rule()
def hebb(pre, post, trace, weight, modulator, genes):
    trace = np.clip(genes.trace_decay * trace + pre * post, -genes.trace_clip, genes.trace_clip)
    return trace, genes.learning_rate * modulator * trace


BUILT_IN = {"plain": hebb, "centred": replace(hebb, centred=True)}
