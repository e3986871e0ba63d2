"""Time the NCA study beside its baselines: `python benchmarks/nca.py [PART…] [--device cuda]`.

Uses the published lizard if it has been fetched, else the bundled snail. CAX needs the `bench` extra.
"""

import argparse
import importlib.util
import time
from pathlib import Path

import numpy as np
import torch

from weightbook import nca
from weightbook.common.errors import WeightbookError
from weightbook.nca import definition, firing
from weightbook.nca.adam import Adam
from weightbook.nca.fast import dense, gradient

NAME = "lizard-growing" if "lizard-growing" in nca.available() else "snail-growing"
MODEL, STEPS, HALF = nca.load(NAME), 2048, firing.threshold(0.5)
FLOPS = 2 * (48 * 128 + 128 * 16)  # of one cell's update


def seconds(work, repeats=3):
    """The best of several runs, after one to compile and warm up."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return min(times[1:])


def plain_rollout(step, weights, x, steps):
    """The baseline: a loop over the dense definition."""
    tags = torch.tensor(nca.cell_tags(x.shape[1:3]), device=x.device)
    for keys in torch.tensor(firing.step_keys(range(len(x)), 0, steps).T, device=x.device):
        x = step(x, weights, keys.clone(), tags, HALF)
    return x


def dense_rate(w, seeds, size, device, compiled):
    """Grid steps a second. A dense step costs the same at any age, so a short run will do."""
    torch.compiler.reset()
    step = torch.compile(definition.step, dynamic=False) if compiled else definition.step
    x = torch.tensor(nca.grow(w, 96, range(seeds), size, device="cpu")[:, 0], device=device)
    steps = 256 if device == "cuda" else max(8, 256 * 72**2 // (seeds * size**2))
    weights = dense.stack([w], device)
    return seeds * steps / seconds(lambda: plain_rollout(step, weights, x, steps))


def firings_per_step(w, size):
    states = torch.tensor(nca.grow(w, range(16, STEPS, 32), range(8), size, channels=4, device="cpu"))
    return definition.alive(states.flatten(0, 1)).sum(dim=(1, 2)).float().mean().item() / 2


def peak(device):
    """The faster of torch's and NumPy's large float32 matrix products, in FLOP/s."""
    n = 8192 if device == "cuda" else 2048
    a = torch.randn(n, n, device=device)
    pairs = [a] if device == "cuda" else [a, a.numpy()]
    return 2 * n**3 / min(seconds(lambda m=m: m @ m) for m in pairs)


def grow(device):
    w1, b1, w2, b2 = (0.01 * array for array in MODEL)
    b2[3] = 0.2  # every cell that fires comes alive
    filler, top = nca.Weights(w1, b1, w2, b2), peak(device)
    print(f"Matrix-product peak: {top / 1e9:,.0f} GFLOP/s. Grid steps a second, over {STEPS} steps:")
    cases = [(NAME, MODEL, 1, 72), (NAME, MODEL, 8, 72), ("grid filler", filler, 1, 72)]
    cases += [("grid filler", filler, 8, 72), (NAME, MODEL, 8, 256)]
    if device == "cuda":
        cases = [(NAME, MODEL, 1, 72), (NAME, MODEL, 8, 72), (NAME, MODEL, 256, 72), (NAME, MODEL, 16, 256)]
    for name, w, seeds, size in cases:
        eager, compiled = (dense_rate(w, seeds, size, device, compiled) for compiled in (False, True))
        rate = (
            seeds * STEPS / seconds(lambda c=(w, STEPS, range(seeds), size): nca.grow(*c, device=device), 2)
        )
        cells = size**2 if device == "cuda" else firings_per_step(w, size)
        print(
            f"  {name}, {size}×{size}, {seeds} seeds: eager {eager:,.0f}, compiled {compiled:,.0f}, "
            f"nca.grow {rate:,.0f} ({rate / compiled:.1f}× compiled; {cells:,.0f} cells a step, "
            f"{rate * cells * FLOPS / top:.0%} of the peak)"
        )


def cax(device):
    if not importlib.util.find_spec("cax"):
        print("CAX is not installed.")
        return
    import jax
    import jax.numpy as jnp
    from cax.core import ComplexSystem
    from cax.core.perceive import ConvPerceive, grad_kernel, identity_kernel
    from cax.core.update import NCAUpdate
    from flax import nnx

    class Automaton(ComplexSystem):
        def __init__(self, rngs):
            self.perceive = ConvPerceive(16, 48, feature_group_count=16, rngs=rngs)
            self.update = NCAUpdate(16, 48, (128,), cell_dropout_rate=0.5, rngs=rngs)
            filters = jnp.concatenate([identity_kernel(2), grad_kernel(2)], axis=-1)
            self.perceive.conv.kernel[...] = jnp.tile(filters, 16)[:, :, None]

        def _step(self, state, input=None, *, sow=False):
            return self.update(state, self.perceive(state), input)

    automaton = Automaton(nnx.Rngs(0))
    for seeds in (1, 8):
        x, steps = jnp.asarray(np.roll(nca.grow(MODEL, 96, range(seeds))[:, 0], -4, axis=-1)), 256 // seeds
        theirs = (
            seeds * steps / seconds(lambda x=x, n=steps: jax.block_until_ready(automaton(x, num_steps=n)))
        )
        ours = seeds * STEPS / seconds(lambda n=seeds: nca.grow(MODEL, STEPS, range(n), device=device))
        print(
            f"CAX, {seeds} seeds: {theirs:,.0f} steps a second; nca.grow {ours:,.0f} ({ours / theirs:.0f}×)"
        )


def train(device):
    """One iteration (batch 8, 80 steps) of an organism that has formed."""
    starts, keys = np.repeat(nca.seed_state()[None], 8, axis=0), firing.step_keys(range(8), 0, 80)
    target = nca.grow(MODEL, 96, 99, channels=4)[0, 0]
    weights = [w.requires_grad_() for w in dense.stack([MODEL], device)]
    x, goal = torch.tensor(starts, device=device, requires_grad=True), torch.tensor(target, device=device)

    def plain(step):
        torch.autograd.grad((plain_rollout(step, weights, x, 80)[..., :4] - goal).square().mean(), weights)

    torch.compiler.reset()
    eager, compiled = (
        seconds(lambda s=s: plain(s), 2) for s in (definition.step, torch.compile(definition.step))
    )
    ours = (
        dense.Gradient(starts.shape, 96, device, 4000)
        if device == "cuda"
        else gradient.Gradient(starts.shape, 96)
    )
    tuned = seconds(lambda: Adam.start(MODEL).step(ours(MODEL, starts, keys, target)[2], 1e-3), 10)
    print(
        f"Training iteration: eager {eager * 1e3:,.0f} ms, compiled {compiled * 1e3:,.0f} ms, "
        f"ours {tuned * 1e3:.1f} ms ({min(eager, compiled) / tuned:.1f}× the faster)"
    )


def ledger(device):
    def work():
        nca.evaluate([edit.weights for edit in nca.ledger(MODEL).values()], MODEL, [0, 1], device=device)

    print(f"The ledger's 72 rollouts, built and measured: {seconds(work, 1):.1f} s")


def persistence(device):
    for name in nca.available():
        if name.endswith("-growing"):
            print(name, nca.make_persistent(nca.load(name)))


def rules(device):
    """The kernel under other rules and shapes, with the same organism where the rule allows."""
    w1, b1, w2, b2 = MODEL
    wide = np.pad(MODEL.blocks, [(0, 0), (0, 16), (0, 128)]).reshape(96, 256)
    models = {
        "Distill's": MODEL,
        "mask after only": MODEL.with_rule(mask="after"),
        "clipped to ±10": MODEL.with_rule(clip=[(-10, 10)] * 16),
        "tanh": MODEL.with_rule(max_update=100),
        "6 further filters": nca.Weights(
            np.pad(w1, [(0, 96), (0, 0)]), b1, w2, b2, nca.Rule(filters=np.eye(9)[:6])
        ),
        "32 channels, 256 units": nca.Weights(
            wide, np.pad(b1, (0, 128)), np.pad(w2, [(0, 128), (0, 16)]), np.pad(b2, (0, 16))
        ),
    }
    for name, w in models.items():
        print(f"{name}: {256 / seconds(lambda w=w: nca.grow(w, 256, device='cpu'), 10):,.0f} steps a second")


def checkpoints(paths):
    """Import each file, and make its organism last if it does not."""
    nca.grow(MODEL)
    for path in paths:
        began = time.perf_counter()
        try:
            imported = nca.read(path)
        except WeightbookError as error:
            print(f"{path.name}: refused in {time.perf_counter() - began:.1f} s. {error}")
            continue
        print(f"{path.name}: {time.perf_counter() - began:.1f} s. {imported}")
        w, size = imported.weights, imported.size
        print("Unedited:", unedited := nca.evaluate(w, w, range(4), size=size))
        if not unedited.passed.all():
            print(nca.make_persistent(w, size=size))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (grow, rules, cax, train, ledger, persistence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default, all"
    )
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--checkpoints", nargs="+", type=Path, default=[], help="time these files' import")
    arguments = parser.parse_args()
    checkpoints(arguments.checkpoints)
    for part in arguments.parts or ([] if arguments.checkpoints else parts):
        parts[part](arguments.device)
