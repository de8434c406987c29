"""Zarr and OME-Zarr volumes, which are read and written a block at a time."""

MARKERS = ("zarr.json", ".zarray", ".zgroup")
"""A folder that holds one of these files is a Zarr array or group."""
