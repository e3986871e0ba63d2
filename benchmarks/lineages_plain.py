"""The baseline, frozen: an eager float32 loop over the model's plain definition, one member after another."""

import numpy as np
import torch

from weightbook.lineages import model, training


def train(recipe, corpus, device="cpu"):
    start, bed = recipe.start(), recipe.bed
    w = model.tensors(start, device, learn=True)
    teachers = [model.tensors(teacher, device) for teacher in recipe.teachers]
    adam = torch.optim.Adam([w[name] for name in w if name not in recipe.frozen], bed.rate)
    curve = []
    for starts in training.batch_starts(bed, recipe.seed, len(corpus.train)):
        tokens = (
            torch.tensor(np.stack([corpus.train[s : s + bed.context + 1] for s in starts])).to(device).long()
        )
        with torch.no_grad():
            taught = [model.logits(teacher, tokens[:, :-1], recipe.head) for teacher in teachers]
        cross_entropy, divergence = model.losses(
            model.logits(w, tokens[:, :-1], recipe.head), tokens[:, 1:], taught
        )
        adam.zero_grad()
        (recipe.labels * cross_entropy + recipe.alpha * divergence).backward()
        adam.step()
        curve.append(cross_entropy.item())
    return training.assess(recipe, start, w, torch.tensor(curve), corpus)
