from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from segfcm.batch import runner


@pytest.fixture
def picture():
    """Write three noisy grey stripes to a path."""

    def write(path, seed=0, levels=(40, 120, 200)):
        noise = np.random.default_rng(seed).normal(0, 4, (60, 36))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((np.repeat(levels, 36 // len(levels)) + noise).astype(np.uint8)).save(path)
        return path

    return write


@pytest.fixture
def folder(tmp_path, picture):
    for seed, name in enumerate(["a.png", "b.png", "more/c.png"]):
        picture(tmp_path / "in" / name, seed)
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def tasks(monkeypatch):
    """Run tasks in this process, which spares each batch a start-up, and list their arguments."""
    submitted = []

    class InProcess(ThreadPoolExecutor):
        def __init__(self, count):
            super().__init__(1)

        def submit(self, function, *arguments) -> Future:
            submitted.append(arguments)
            return super().submit(function, *arguments)

    monkeypatch.setattr(runner, "LocalExecutor", InProcess)
    return submitted
