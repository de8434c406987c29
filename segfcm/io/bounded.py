"""A file for parsers that trust the lengths in it."""

import io
import os
from pathlib import Path


class BoundedFile(io.BufferedReader):
    """A file whose `read` allocates no more than it holds, whatever length is asked for."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(str(path)))
        self.size = os.fstat(self.fileno()).st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self.size))
