"""The numba options that every CPU kernel shares."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import event

from segfcm.progress import notice

# Reordering lets sums vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first call, without the GIL, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # Neither the install nor the home folder is writable.
        _say_once("No writable folder for compiled code; set NUMBA_CACHE_DIR to start faster.")
    return compiled


def scalar(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a small function that kernels call; it is compiled into them."""
    return numba.njit(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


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
