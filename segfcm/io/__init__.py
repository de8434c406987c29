"""Reading images and writing results. A format's library is loaded only when it is met."""

from segfcm.io.align import align
from segfcm.io.arrays import UNSET, from_array
from segfcm.io.detect import sniff
from segfcm.io.hashes import digest, fingerprint, identity
from segfcm.io.reading import list_series, read, read_labels, read_series
from segfcm.io.selection import Series
from segfcm.io.writing import check_seg, write_map, write_seg

__all__ = [
    "UNSET",
    "Series",
    "align",
    "check_seg",
    "digest",
    "fingerprint",
    "from_array",
    "identity",
    "list_series",
    "read",
    "read_labels",
    "read_series",
    "sniff",
    "write_map",
    "write_seg",
]
