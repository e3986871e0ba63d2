"""Progress as text, which every notebook front end and log can show."""

import sys

from tqdm import tqdm


def progress(label: str, total: int, done: int = 0, shown: bool = True) -> tqdm:
    """A text bar, shown only once the work has taken a few seconds."""
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        file=sys.stdout,
        delay=3,
        mininterval=1,
        ncols=88,
        disable=not shown,
    )
