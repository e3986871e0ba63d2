"""GPT-2, which lives in Hugging Face's own cache and not in our data folder."""

from importlib.util import find_spec
from pathlib import Path

from weightbook.common.errors import WeightbookError

SET, MODEL = "gpt2", "openai-community/gpt2"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
REMEDY = "Run `pip install transformers`, then `weightbook fetch gpt2`."


def fetch() -> list[Path]:
    if not find_spec("transformers"):
        raise WeightbookError(f"GPT-2 needs the transformers package. {REMEDY}")
    from huggingface_hub import snapshot_download

    try:
        snapshot = Path(snapshot_download(MODEL, allow_patterns=FILES))
    except OSError as error:
        raise WeightbookError(f"Cannot fetch {MODEL}: {error}") from error
    return [snapshot / name for name in FILES]


def cached(revision: str = "main") -> Path | None:
    """The folder of a revision that is ready to use, named after its commit. Never uses the network."""
    if not find_spec("transformers"):
        return None
    from huggingface_hub import try_to_load_from_cache

    found = [try_to_load_from_cache(MODEL, name, revision=revision) for name in FILES]
    return Path(str(found[0])).parent if all(isinstance(file, str) for file in found) else None


def folder(revision: str = "main") -> Path:
    if found := cached(revision):
        return found
    raise WeightbookError(f"{MODEL} ({revision}) is not on this machine. {REMEDY}")
