"""Reading images and writing results. A format's library is loaded only when it is met."""

from segfcm.io.acquisition import with_sidecar
from segfcm.io.align import align
from segfcm.io.arrays import UNSET, from_array
from segfcm.io.hashes import content_hash, digest, fingerprint, identity
from segfcm.io.label_maps import labels_from_object, read_drawing, read_labels
from segfcm.io.objects import from_object, library_of
from segfcm.io.reading import list_series, read, read_series, sniff
from segfcm.io.selection import Series
from segfcm.io.writing import (
    check_seg,
    to_nibabel,
    to_simpleitk,
    write_cutout,
    write_map,
    write_seg,
)

__all__ = [
    "UNSET",
    "Series",
    "align",
    "check_seg",
    "content_hash",
    "digest",
    "fingerprint",
    "from_array",
    "from_object",
    "identity",
    "labels_from_object",
    "library_of",
    "list_series",
    "read",
    "read_drawing",
    "read_labels",
    "read_series",
    "sniff",
    "to_nibabel",
    "to_simpleitk",
    "with_sidecar",
    "write_cutout",
    "write_map",
    "write_seg",
]
