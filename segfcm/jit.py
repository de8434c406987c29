"""The numba options that every CPU kernel shares, and a cache that cannot stop a run."""

import pickle
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import caching, event, serialize

from segfcm.progress import notice

# Reordering lets sums vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}
_UNWRITABLE = (
    "Compiled code cannot be kept; set NUMBA_CACHE_DIR to a writable folder to start faster."
)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first call, without the GIL, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    try:
        compiled._cache = _Cache(function)  # numba has no public way to choose a cache.
    except (RuntimeError, OSError):  # Neither the install nor the home folder is writable.
        _say_once(_UNWRITABLE)
    return compiled


def scalar(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a small function that kernels call; it is compiled into them."""
    return numba.njit(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a long function that a kernel calls in several places; it is compiled only once."""
    return numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)


class _CheckedFiles(caching.IndexDataCacheFile):
    """numba's cache files, in which anything damaged or unreadable counts as not there.

    Code is stored with a checksum, since LLVM crashes on damaged code. It is also stored with its
    key, since two processes that compile at once can give two signatures the same file.
    """

    def load(self, key: Any) -> Any:
        try:
            stored_key, code, checksum = super().load(key)
            if stored_key == (key, self._source_stamp) and zlib.crc32(code) == checksum:
                return pickle.loads(code)
        except Exception:  # Unpickling answers damage with every kind of exception.
            pass
        return None

    def save(self, key: Any, data: Any) -> None:
        code = serialize.dumps(data)
        super().save(key, ((key, self._source_stamp), code, zlib.crc32(code)))

    def _load_index(self) -> dict[Any, str]:
        try:
            return dict(super()._load_index())
        except Exception:
            return {}


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFiles

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:  # The disk is full, or the files are another user's.
            _say_once(_UNWRITABLE)


@cache
def _say_once(message: str) -> None:
    notice(message)


class _CompileNotice(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("segfcm."):
            _say_once("Compiling for this machine, once; later runs start at once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
