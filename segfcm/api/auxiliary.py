"""Masks, channels, priors and seeds, from files or arrays, brought onto the input's grid."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm import io
from segfcm.api.strokes import Drawn, load_strokes
from segfcm.config import Settings
from segfcm.config.resolve import IN_MEMORY
from segfcm.config.settings import MASK_WORDS
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.kernels import without_cupy
from segfcm.pipeline.auxiliary import AuxiliaryInputs, Channel, all_channels
from segfcm.pipeline.masking import mask_threshold


def split_arrays(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Take arrays, images and models out of `keywords`, leaving names that find them."""
    plain = dict(keywords)
    arrays: dict[str, Any] = {}

    def named(value: Any) -> Any:
        if value is None or isinstance(value, str | os.PathLike):
            return value
        arrays[name := f"{IN_MEMORY}{len(arrays) + 1}"] = without_cupy(value)
        return name

    for key in sorted({"mask", "seeds", "corrections", "model"} & set(plain)):
        plain[key] = named(plain[key])
    for key in sorted({"channel", "priors"} & set(plain)):
        # Priors may come stacked like memberships.
        several = isinstance(plain[key], list | tuple | (np.ndarray if key == "priors" else list))
        plain[key] = [*map(named, plain[key])] if several else named(plain[key])
    return plain, arrays


class AuxiliaryLoader:
    """Loads what the settings name, and notes what it read and what it had to decide."""

    def __init__(self, onto: Image, arrays: Mapping[str, Any]) -> None:
        self.onto, self.arrays = onto, arrays
        self.files: list[Path] = []
        self.notes: list[str] = []
        self._strokes: dict[str, Drawn] = {}

    def load(self, settings: Settings) -> AuxiliaryInputs:
        seeds = self.strokes("seeds", settings.seeds)
        corrections = self.strokes("corrections", settings.corrections)
        return AuxiliaryInputs(
            None if settings.mask in MASK_WORDS else self._mask(settings.mask),
            tuple(each for name in settings.channel for each in self._channels(name, settings)),
            tuple(plane for name in settings.priors for plane in self._planes("prior", name)),
            seeds=seeds.numbers if seeds else None,
            corrections=corrections.numbers if corrections else None,
            correction_colours=corrections.colours if corrections else None,
        )

    def _channels(self, name: str, settings: Settings) -> list[Channel]:
        given = self._read("channel", name)
        if not isinstance(given, Image):
            return [Channel(plane) for plane in self._aligned("channel", given)]
        contrast = given.acquisition.contrast
        if settings.registration == "rigid":  # That needs the mask, so the pipeline does it.
            from segfcm.anatomy.coregistration import can_register

            if can_register(self.onto) and can_register(given):
                scans = (replace(given, array=plane, channels=1) for plane in all_channels(given))
                return [Channel(scan, contrast) for scan in scans]
        return [
            Channel(plane, contrast, resampled=not np.may_share_memory(plane, given.array))
            for plane in self._aligned("channel", given)
        ]

    def _planes(self, role: str, name: str, *, labels: bool = False) -> list[NDArray[Any]]:
        return self._aligned(role, self._read(role, name, labels=labels), labels=labels)

    def _given(self, role: str, name: str) -> Any:
        """What was passed in memory, or else the file's name."""
        if name.startswith(IN_MEMORY) and name not in self.arrays:
            raise InputError(f"the {role} of that run was an array; give it again as a file")
        return self.arrays.get(name, name)

    def _read(self, role: str, name: str, *, labels: bool = False) -> Any:
        if isinstance(given := self._given(role, name), str):
            given = io.read_labels(name) if labels else io.read(name)
        elif io.library_of(given):
            given = io.labels_from_object(given) if labels else io.from_object(given)
        if isinstance(given, Image):
            self.files += given.source.files if given.source else ()
            self.notes += [f"the {role}: {note}" for note in given.notes]
        return given

    def _aligned(self, role: str, given: Any, *, labels: bool = False) -> list[NDArray[Any]]:
        if isinstance(given, Image):
            array = io.align(given, self.onto, nearest=labels, note=self.notes.append)
            return list(np.moveaxis(array, -1, 0)) if given.channels > 1 else [array]
        array = np.asarray(given)
        if array.shape != self.onto.shape or array.dtype.kind not in "buif":
            raise InputError(
                f"the {role} is {array.dtype} of shape {array.shape}, "
                f"but the image needs numbers of shape {self.onto.shape}"
            )
        return [array]

    def _mask(self, name: str) -> NDArray[np.bool_]:
        planes = self._planes("mask", name, labels=True)
        values = planes[0] if len(planes) == 1 else np.max(planes, axis=0)
        threshold, notes = mask_threshold(values)
        self.notes += notes
        return values if values.dtype == bool else values > threshold

    def strokes(self, role: str, name: str | None) -> Drawn | None:
        """The "seeds" or the "corrections", which are read once."""
        if name is not None and role not in self._strokes:
            self._strokes[role] = drawn = load_strokes(role, self._given(role, name), self.onto)
            self.files += drawn.files
            self.notes += drawn.notes
        return self._strokes.get(role)
