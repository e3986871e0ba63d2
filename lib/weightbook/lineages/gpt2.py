"""The real GPT-2, frozen, as a host for relays. Needs the `gpt2` extra and `weightbook fetch gpt2`."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from weightbook.lineages.fast import tuned
from weightbook.lineages.relays import After, Host
from weightbook.lineages.text import Corpus
from weightbook.workbook import pretrained

WIDTH, LAYERS = 768, 12


def tokenise(corpus: Corpus, revision: str) -> Corpus:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(pretrained.folder(revision) / "tokenizer.json"))

    def ids(split: np.ndarray) -> np.ndarray:
        lines = split.tobytes().decode(errors="ignore").splitlines(keepends=True)
        return np.concatenate([line.ids for line in tokenizer.encode_batch_fast(lines)]).astype(np.int32)

    return Corpus(ids(corpus.train), ids(corpus.valid), ids(corpus.test))


def as_host(body: Any, half: bool) -> Host:
    """A transformers `GPT2Model` with its tied output layer. With `half`, matrix products are in bfloat16."""
    body.eval().requires_grad_(False)
    # GPT-2's logits share an offset near −100, which changes no probability but would swamp half precision.
    out = body.wte.weight - body.wte.weight.mean(0)
    if half:
        out = out.bfloat16()
        for block in body.h:
            block.attn.bfloat16(), block.mlp.bfloat16()

    def before(then: Any, module: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return then(arguments[0]), *arguments[1:]

    def host(tokens: Tensor, after: After) -> Tensor:
        with ExitStack() as hooks, torch.autocast(tokens.device.type, torch.bfloat16, enabled=half):
            for module, then in zip([*body.h[1:], body.ln_f], after, strict=True):
                hooks.enter_context(module.register_forward_pre_hook(partial(before, then)))
            return body(tokens, use_cache=False).last_hidden_state @ out.T

    return host


def host(revision: str, device: str) -> Host:
    from transformers import GPT2Model
    from transformers.utils import logging

    logging.disable_progress_bar()
    fused = "gelu_pytorch_tanh"  # GPT-2's own activation, as one operation
    body = GPT2Model.from_pretrained(
        pretrained.folder(revision), use_safetensors=True, activation_function=fused
    )
    return as_host(body.to(device), tuned.has_bfloat16(device))
