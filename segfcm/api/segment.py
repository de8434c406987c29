"""`segment`: from an input to its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

from segfcm import io
from segfcm.api.auxiliary import split_arrays
from segfcm.api.job import Job, plan
from segfcm.api.result import Result
from segfcm.config import request
from segfcm.config.keywords import Keywords
from segfcm.errors import InputError, SettingsError
from segfcm.kernels import without_cupy
from segfcm.parallel import limit_threads
from segfcm.pipeline.run import partition


def segment(image: Any, *, channel_axis: Any = io.UNSET, **settings: Unpack[Keywords]) -> Result:
    """Segment an image by fuzzy c-means into labels and soft memberships.

    Parameters
    ----------
    image : path, image or array_like
        A file, a folder with one series, an `Image`, a SimpleITK, nibabel, pydicom, Pillow or
        xarray object, or an array of shape ([z,] y, x) with voxels of size `spacing`.
        A CuPy array is segmented on the GPU; the results are NumPy's.
    channel_axis : int or None, optional
        The axis of an array's channels. A 3-D array whose last axis is 3 or 4 long needs it: -1
        for colour, None for a volume.
    **settings
        Every flag of the command, such as `clusters=3` or `preset="brain-mr"`. `mask`, `channel`,
        `priors`, `seeds` and `corrections` also take arrays or images, and `model` an earlier
        result's `model`.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        The input cannot be segmented. The message names the cause.
    SettingsError
        A setting is unknown, out of range, at odds with another, or would have no effect.

    References
    ----------
    J. C. Bezdek, Pattern Recognition with Fuzzy Objective Function Algorithms, Plenum, 1981.

    Examples
    --------
    >>> import numpy as np
    >>> segment(np.array([[1, 2, 9], [2, 8, 9]]), clusters=2).labels.tolist()
    [[1, 1, 2], [1, 2, 2]]
    """
    keywords: dict[str, Any] = dict(settings)
    if (on_host := without_cupy(image)) is not image:
        image, keywords = on_host, {"device": "cuda", **keywords}
    plain, arrays = split_arrays(keywords)
    return run(plan(image, request(plain), arrays, channel_axis))


def run(job: Job) -> Result:
    """Segment a job's image."""
    with naming(job.path), limit_threads(job.settings.threads):
        found = partition(job.image, job.settings, job.auxiliary, job.model)
    return Result(**vars(found), job=job)


@contextmanager
def naming(path: Path | None) -> Iterator[None]:
    """Put the input's path, if it has one, before any refusal in the block."""
    try:
        yield
    except InputError as error:
        if path is None:
            raise
        kind = SettingsError if isinstance(error, SettingsError) else InputError
        raise kind(f"{path}: {error}") from error
