"""Pictures of a result."""

from pathlib import Path
from typing import Any


def write_overlay(path: Path, result: Any) -> None:
    from PIL import Image

    from segfcm.palette import palette

    labels = result.labels
    Image.fromarray(palette()[labels[len(labels) // 2] if labels.ndim == 3 else labels]).save(path)
