"""Progress as text, which every notebook front end and log can show."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_UNDER_A_BAR = ContextVar("under a bar", default=False)


@contextmanager
def progress(label: str, total: int, done: int = 0, shown: bool = True) -> Iterator[tqdm]:
    """A text bar, shown once the work has taken a few seconds. A notebook cannot draw one within another."""
    shown = shown and not multiprocessing.parent_process()  # workers would draw over each other
    hidden, token = not shown or _UNDER_A_BAR.get(), _UNDER_A_BAR.set(shown or _UNDER_A_BAR.get())
    try:
        look = {"file": sys.stdout, "delay": 3, "mininterval": 1, "ncols": 88}
        with tqdm(desc=label, total=total, initial=done, disable=hidden, **look) as bar:
            yield bar
    finally:
        _UNDER_A_BAR.reset(token)
