"""Raw voxel data in and out of files, plain or deflated, with no second copy in memory."""

import bz2
import math
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from segfcm.io.arrays import cut_off
from segfcm.io.detect import GZIP
from segfcm.parallel import map_threads, thread_count

Encoding = Literal["raw", "gzip", "zlib", "bzip2"]

MAX_DEFLATE_RATIO = 1032
_MAX_RATIO = {"raw": 1, "gzip": MAX_DEFLATE_RATIO, "zlib": MAX_DEFLATE_RATIO, "bzip2": 2**26}
_BLOCK = 2**20


def encoding_at(path: Path, start: int = 0, otherwise: Encoding = "raw") -> Encoding:
    """Whether a gzip stream begins at byte `start`."""
    with path.open("rb") as file:
        file.seek(start)
        return "gzip" if file.read(2) == GZIP else otherwise


def first_bytes(path: Path, count: int) -> bytes:
    """The start of a file that may be gzipped; with -1, all of it."""
    with (igzip.open if encoding_at(path) == "gzip" else open)(path, "rb") as file:
        return file.read(count)


def read_voxels(
    path: Path,
    dtype: np.dtype,
    shape: Sequence[int],
    encoding: Encoding,
    *,
    start: int = 0,
    skip: int | None = 0,
) -> NDArray[Any]:
    """The array that lies `skip` decoded bytes into the stream at byte `start` of `path`.

    With `skip` None, the array is the end of the stream.
    """
    needed = math.prod(shape) * dtype.itemsize
    if skip is None:
        with path.open("rb") as file:
            file.seek(start)
            with _decoding(file, encoding) as stream:
                skip = stream.seek(0, os.SEEK_END) - needed - start * (encoding == "raw")
    short = cut_off(f"{path.name} holds fewer than the {needed:,} bytes of voxels in the header")
    if min(start, skip) < 0 or skip + needed > (path.stat().st_size - start) * _MAX_RATIO[encoding]:
        raise short
    data = np.empty(needed, np.uint8)
    with path.open("rb") as file:
        file.seek(start)
        if encoding == "raw":
            file.seek(skip, 1)
            filled = file.readinto(data.data)
        elif encoding == "zlib":
            from imagecodecs import deflate_decode

            filled = len(deflate_decode(file.read(), out=data.data))
        else:
            filled = _unpack(file, encoding, skip, data.data)
    if filled < needed:
        raise short
    array = data.view(dtype).reshape(shape)
    return array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder())


def _decoding(file: BinaryIO, encoding: Encoding) -> Any:
    return file if encoding == "raw" else (bz2.open if encoding == "bzip2" else igzip.open)(file)


def _unpack(file: BinaryIO, encoding: Encoding, skip: int, data: memoryview) -> int:
    with _decoding(file, encoding) as stream:
        stream.seek(skip)
        filled = sum(stream.readinto(data[at : at + _BLOCK]) for at in range(0, len(data), _BLOCK))
        while stream.read(_BLOCK):  # The checksum comes last.
            pass
    return filled


def _blocks(parts: Iterable[bytes | NDArray[Any]]) -> Iterator[tuple[bytes, memoryview]]:
    """Each block of `parts`, after the few bytes that precede it."""
    before = b""
    for part in parts:
        view = memoryview(part) if isinstance(part, bytes) else part.ravel().data.cast("B")
        for at in range(0, len(view), _BLOCK):
            yield before, (block := view[at : at + _BLOCK])
            before = bytes(block[-8:])


def _deflate(job: tuple[bytes, memoryview]) -> bytes:
    # With no history, ISA-L's level 1 now and then packs the same bytes in two ways, depending on
    # where its state lies in memory. Level 0 does not.
    before, block = job
    options = {"level": 1, "zdict": before} if before else {"level": 0}
    packer = isal_zlib.compressobj(wbits=-15, **options)
    return packer.compress(block) + packer.flush(isal_zlib.Z_SYNC_FLUSH)


def write_deflated(
    file: BinaryIO, parts: Iterable[bytes | NDArray[Any]], encoding: Encoding = "gzip"
) -> None:
    """Write `parts` as one gzip or zlib stream, with no name or time stamp.

    Blocks of a fixed size are packed side by side. Each ends on a byte, so they join into a
    single stream that any reader takes.
    """
    gzip = encoding == "gzip"
    update, checksum = (isal_zlib.crc32, 0) if gzip else (isal_zlib.adler32, 1)
    length, blocks = 0, _blocks(parts)
    file.write(GZIP + b"\x08\0\0\0\0\0\0\xff" if gzip else b"\x78\x01")
    while batch := list(islice(blocks, 8 * thread_count())):
        file.writelines(map_threads(_deflate, batch))
        for _, block in batch:
            checksum, length = update(block, checksum), length + len(block)
    file.write(b"\x03\0")  # an empty final block
    file.write(struct.pack("<II", checksum, length % 2**32) if gzip else checksum.to_bytes(4))


def interleaved(maps: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """`maps` of shape (map, z, y, x), slice by slice with the maps' values side by side."""
    return (np.stack(list(maps[:, z]), axis=-1) for z in range(maps.shape[1]))
