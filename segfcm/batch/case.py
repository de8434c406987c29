"""One image of a batch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class Case:
    """What to read, and what goes with it."""

    name: str
    """Its folder under the output folder, with / between the parts."""
    path: Path
    """The file, or the folder that holds a series."""
    slices: tuple[Path, ...] = ()
    """The files of a DICOM series."""
    stack: int = 0
    """Which of the series in the first of `slices`; a multi-frame file may hold several."""
    paired: dict[str, Any] = field(default_factory=dict)
    """The files that the settings, and "truth", name for this case."""
    notes: tuple[str, ...] = ()
    refusal: str | None = None
    """Why it cannot be segmented, where that is known without reading it."""
    sidecars: tuple[Path, ...] | None = None
    """The JSON files of a BIDS scan, the nearest last; None for any other image."""
    study: Path | None = None
    """The BIDS study, if the result is to be written as its derivative."""

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that hold the image."""
        return self.slices or (self.path,)

    @property
    def companions(self) -> list[str]:
        """Every path in `paired`."""
        groups = ([value] if isinstance(value, str) else value for value in self.paired.values())
        return [name for group in groups for name in group]

    @property
    def sources(self) -> list[str]:
        """Every path that its result depends on, as far as is known before reading."""
        return [*map(str, self.files), *map(str, self.sidecars or ()), *self.companions]
