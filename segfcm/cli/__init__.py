"""The `segfcm` command."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from segfcm.errors import InputError, SettingsError

_COMMANDS = ("batch", "score", "info")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 0 done, 1 an input failed, 2 wrong usage."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:  # Imports make many objects and no garbage worth collecting.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    name = words.pop(0) if words and words[0] in _COMMANDS else "segment"
    # Our own threads do the work; idle BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return int(import_module(f"segfcm.cli.{name}").run(words))
    except InputError as error:
        return _failed(str(error), 2 if isinstance(error, SettingsError) else 1)
    except MemoryError:
        return _failed("out of memory; use a mask, or convert the volume to Zarr", 1)
    except KeyboardInterrupt:
        return _failed("interrupted; nothing half-written was left", 130)


def _failed(message: str, status: int) -> int:
    from segfcm.cli.console import printable

    print(f"segfcm: error: {printable(message)}", file=sys.stderr)
    return status
