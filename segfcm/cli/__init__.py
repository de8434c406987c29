"""The `segfcm` command."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from segfcm.cli.console import printable
from segfcm.cli.process import Stopping, outlast_closed_streams, output_error
from segfcm.errors import InputError, SettingsError

_COMMANDS = ("batch", "score", "info", "compile")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command.

    Parameters
    ----------
    arguments : sequence of str, optional
        By default those of the process, whose streams and signals are then taken over.

    Returns
    -------
    int
        The exit status: 0 done, 1 an input failed, 2 wrong usage, 130 interrupted, 143 terminated.
    """
    stopping = Stopping()
    try:
        if arguments is None:
            stopping.listen()
            outlast_closed_streams()
            gc.set_threshold(200_000)  # Imports make many objects and no garbage worth collecting.
            atexit.register(gc.freeze)
        status = _run(list(sys.argv[1:] if arguments is None else arguments))
    except BaseException as error:
        # Libraries turn an interrupt into other errors, as NumPy does during its import.
        if stopping.signal or isinstance(error, KeyboardInterrupt):
            return _failed("interrupted; nothing half-written was left", stopping.status)
        if isinstance(error, InputError):
            return _failed(str(error), 2 if isinstance(error, SettingsError) else 1)
        if isinstance(error, MemoryError):
            return _failed("out of memory; use a mask, or convert the volume to Zarr", 1)
        raise
    finally:
        stopping.ignore()
    cause = output_error()
    return _failed(f"the standard output could not be written ({cause})", 1) if cause else status


def _run(words: list[str]) -> int:
    name = words.pop(0) if words and words[0] in _COMMANDS else "segment"
    # Our own threads do the work; idle BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return int(import_module(f"segfcm.cli.{name}").run(words))


def _failed(message: str, status: int) -> int:
    print(f"segfcm: error: {printable(message)}", file=sys.stderr)
    return status
