"""The one error that a reader is meant to see."""

from typing import Any


class WeightbookError(ValueError):
    """Bad input or a failed request. The message says it all, so it is shown without a traceback."""

    def _render_traceback_(self) -> list[str]:  # IPython's hook
        return [f"{type(self).__name__}: {self}"]


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int, or an error that names it and its range."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise WeightbookError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(value)
