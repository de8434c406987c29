"""The separate things in a cluster: finding, splitting and measuring them."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(
    __name__, splitting="find_objects", table="measure_objects table_csv"
)
