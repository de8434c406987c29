"""Drawn strokes: seeds that cut out an object, and corrections that mend one place."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(
    __name__, corrections="mend", drawings="decode_drawing", seeds="cut_out"
)
