"""The parameters cell, validated and coerced in one place."""

import difflib
import importlib
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import PydanticCustomError

from weightbook.common.errors import WeightbookError


def _file_or_empty(path: str) -> str:
    if path and not Path(path).expanduser().is_file():
        raise PydanticCustomError("file", "There is no such file")
    return path


OWN = "a reader's own file, which an upload may stand in for"
FileOrEmpty = Annotated[str, AfterValidator(_file_or_empty), OWN]
FileOrName = Annotated[str, OWN]
DRIVE = Path("/content/drive")  # where Colab mounts Google Drive


class Settings(BaseModel):
    """What every notebook takes. A notebook with more parameters declares them in a subclass."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    PROFILE: Literal["quick", "full", "paper"] = "quick"
    DATA: Literal["auto", "published", "bundled"] = "auto"
    DEVICE: Literal["auto", "cpu", "cuda"] = "auto"
    SEED: Annotated[int, Field(ge=0, lt=2**32)] = 0
    OUT: Annotated[str, Field(min_length=1)] = "outputs/runs"
    CLUSTER: str = ""

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls(**{name: values[name] for name in cls.model_fields if name in values})
        except ValidationError as error:
            faults = (f"{e['loc'][0]} cannot be {e['input']!r}. {e['msg']}." for e in error.errors())
            raise WeightbookError(" ".join(faults)) from None


def assigned(cell: str) -> list[str]:
    """The names that a parameters cell sets."""
    return re.findall(r"(?m)^(\w+) *(?::[^=\n]*)?=(?!=)", cell)


def refuse_unknown(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(name.upper(), known, n=1)
            hint = (
                f"Did you mean {near[0]}?"
                if near
                else f"There are {', '.join(known)}; a notebook's `Settings` class declares any other."
            )
            raise WeightbookError(f"There is no parameter {name}. {hint}")


def mount_drive(parameters: Iterable[Any]) -> None:
    """Unmounted, a file on Drive is not found, and a folder there is made on Colab's disk, and lost."""
    if "google.colab" in sys.modules and not (DRIVE / "MyDrive").is_dir():
        paths = (Path(value).absolute() for value in parameters if isinstance(value, str | Path))
        if any(path.is_relative_to(DRIVE) for path in paths):
            importlib.import_module("google.colab.drive").mount(str(DRIVE))
