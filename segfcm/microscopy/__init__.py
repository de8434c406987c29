"""Stages for pictures of cells and of stained tissue."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(
    __name__,
    cells="object_contrast",
    field="field_of_view",
    recognition="is_stained_tissue recognise_objects",
    density="optical_density",
    stains="separate_stains",
)
