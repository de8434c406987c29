"""Finding a thread's voxel and its neighbours in a flat (z, y, x) array."""

from segfcm.jit import scalar

Triple = tuple[int, int, int]


@scalar
def place(index: int, shape: Triple) -> Triple:
    """The (z, y, x) of a flat index."""
    row = index // shape[2]
    return row // shape[1], row % shape[1], index - row * shape[2]


@scalar
def flat_index(z: int, y: int, x: int, shape: Triple) -> int:
    """The flat index of (z, y, x); -1 outside the volume."""
    inside = (z >= 0) & (z < shape[0]) & (y >= 0) & (y < shape[1]) & (x >= 0) & (x < shape[2])
    return (z * shape[1] + y) * shape[2] + x if inside else -1


@scalar
def faces(index: int, shape: Triple) -> tuple[int, int, int, int, int, int]:
    """The flat indices of the face neighbours, in the order of `grid.FACES`; -1 outside."""
    z, y, x = place(index, shape)
    return (
        flat_index(z + 1, y, x, shape),
        flat_index(z, y + 1, x, shape),
        flat_index(z, y, x + 1, shape),
        flat_index(z - 1, y, x, shape),
        flat_index(z, y - 1, x, shape),
        flat_index(z, y, x - 1, shape),
    )
