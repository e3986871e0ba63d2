"""Where our own files are, and how any file is written."""

import hashlib
import os
import uuid
from pathlib import Path

from weightbook.common.errors import WeightbookError

PACKAGE = Path(__file__).resolve().parents[1]


def shipped(relative: str) -> Path:
    """A path under `data/`, `notebooks/` or `outputs/reference/`, in a checkout, a wheel or an export."""
    return (PACKAGE if (PACKAGE / "data").is_dir() else PACKAGE.parents[1]) / relative


def write(path: str | Path, content: str | bytes) -> Path:
    """Write a file whole or not at all, making its folder."""
    path = Path(path).expanduser()
    draft = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WeightbookError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def read(path: str | Path, max_bytes: int) -> bytes:
    """A user's file, refused if it is larger than its kind can reasonably be."""
    too_large = WeightbookError(f"{path} is over the limit of {max_bytes // 2**20} MiB for such a file.")
    try:
        with Path(path).expanduser().open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > max_bytes:
                raise too_large
            content = file.read(size or max_bytes + 1)  # a pipe does not know its size
    except OSError as error:
        raise WeightbookError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > max_bytes:
        raise too_large
    return content


def sha256(path: str | Path) -> str:
    with Path(path).expanduser().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
