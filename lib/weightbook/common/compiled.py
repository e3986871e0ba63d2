"""Compiled code that is kept on disk, and used again only if nothing that it was compiled from has changed.

numba's own cache watches just the kernel's file, and so misses a constant or a helper that is imported.
"""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

from weightbook.common.fingerprint import Fingerprints


class _Cache(FunctionCache):
    """Each version of a kernel has files of its own, so that two processes never mix theirs."""

    def _tie(self) -> bool:
        reach = Fingerprints().of(self._py_func)
        name = f"{self._py_func.__name__}-{reach.digest[:24]}-{sys.implementation.cache_tag}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, 0)
        return not reach.doubts

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return signature, codegen.magic_tuple()

    def _load_overload(self, signature: Any, context: Any) -> Any:
        return super()._load_overload(signature, context) if self._tie() else None

    def _save_overload(self, signature: Any, data: Any) -> None:
        if self._tie():
            super()._save_overload(signature, data)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """In place of `numba.njit(cache=True, **options)`."""

    def compile_lazily(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        if dispatcher is not function:  # it is under NUMBA_DISABLE_JIT
            dispatcher._cache = _Cache(function)
        return dispatcher

    return compile_lazily
