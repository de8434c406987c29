"""Images that other libraries hold in memory."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from segfcm.image import Image
from segfcm.io.arrays import UNSET, from_array, with_spacing
from segfcm.io.failures import refusing
from segfcm.io.reading import finish
from segfcm.io.selection import Choice

# For each library, the module and the function that take its objects.
_LIBRARIES = {
    "SimpleITK": ("itk", "from_simpleitk"),
    "nibabel": ("neuroimaging", "from_nibabel"),
    "pydicom": ("dicom.reader", "from_pydicom"),
    "PIL": ("pictures", "from_pillow"),
    "xarray": ("labelled", "from_xarray"),
}


def library_of(given: Any) -> str | None:
    """Name the imaging library that an object, or a list of DICOM data sets, belongs to.

    Parameters
    ----------
    given : object

    Returns
    -------
    str or None
        "SimpleITK", "nibabel", "pydicom", "PIL" or "xarray"; None for anything else.
    """
    listed = isinstance(given, list | tuple) and len(given) > 0
    packages = {
        kind.__module__.partition(".")[0] for kind in type(given[0] if listed else given).__mro__
    }
    return next(
        (name for name in (["pydicom"] if listed else _LIBRARIES) if name in packages), None
    )


def convert(given: Any, library: str, choice: Choice, channel_axis: Any = UNSET) -> Image:
    """The image in an object of `library`, as its adapter gives it."""
    module, function = _LIBRARIES[library]
    adapter = getattr(import_module(f"segfcm.io.{module}"), function)
    extra = [channel_axis] if library == "xarray" else []
    return adapter(given, choice, Path(f"<{library} image>"), *extra)


def from_object(
    given: Any,
    *,
    series: str | int | None = None,
    volume: int | None = None,
    spacing: Sequence[float] | None = None,
    fill_gaps: bool = False,
    channel_axis: int | None = UNSET,
) -> Image:
    """Make an image from an array or from another library's image, as `read` would from its file.

    Parameters
    ----------
    given : object
        A SimpleITK, nibabel or Pillow image, a pydicom data set or a list of them, an xarray
        DataArray, an `Image`, or anything that `from_array` takes.
    series, volume, spacing, fill_gaps
        As for `read`.
    channel_axis : int or None, optional
        As for `from_array`. Only an array needs it.

    Returns
    -------
    Image
        With the object's geometry, palette and channels. The object is not changed.

    Examples
    --------
    >>> import nibabel, numpy as np
    >>> from_object(nibabel.Nifti1Image(np.ones((4, 5, 6)), np.diag([1, 2, 3, 1]))).spacing
    (3.0, 2.0, 1.0)
    """
    if isinstance(given, Image):
        with refusing("the image"):
            return with_spacing(given, spacing)
    if (library := library_of(given)) is None:
        return from_array(given, spacing=spacing, channel_axis=channel_axis)
    choice = Choice(None if series is None else str(series), volume, fill_gaps=fill_gaps)
    with refusing(f"<{library} image>"):
        return finish(convert(given, library, choice, channel_axis), volume, spacing)
