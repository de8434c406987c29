"""Whole jobs, too large for the simulator, on CPU kernels behind the card's array type."""

import numpy as np
import pytest
from heads import head
from kinds_phantoms import TRUNK_SPACING, trunk
from skimage import data

import segfcm
from segfcm.kernels import cpu, cuda
from segfcm.kernels.cuda.memory import DeviceArray


def on_host(array):
    return array.flat.reshape(array.shape) if isinstance(array, DeviceArray) else array


def on_card(array):
    return array if isinstance(array, DeviceArray) else DeviceArray(array.flatten(), array.shape)


def disguised(kernel):
    def run(*arguments, **keywords):
        found = kernel(*map(on_host, arguments), **{k: on_host(v) for k, v in keywords.items()})
        return on_card(found) if kernel in (cpu.zeros, cpu.mrf_iterations) else found

    return run


@pytest.fixture(autouse=True)
def card(monkeypatch):
    for name in cuda.__all__:
        monkeypatch.setattr(cuda, name, disguised(getattr(cpu, name)))
    monkeypatch.setattr(cuda, "upload", on_card)
    monkeypatch.setattr(cuda, "download", lambda array: on_host(array).copy())


def seeded_coin():
    seeds = np.zeros(data.coins().shape, np.uint8)
    seeds[2:5], seeds[50:58, 40:48] = 1, 2
    return data.coins(), {"seeds": seeds}


JOBS = {
    "brain": lambda: (head().image, {}),
    "two contrasts": lambda: (head().image, {"channel": [head("T2").image]}),
    "body CT": lambda: (trunk()[0], {"spacing": TRUNK_SPACING}),
    "cells": lambda: (data.coins(), {"preset": "cells"}),
    "photograph": lambda: (data.astronaut()[::2, ::2], {"channel_axis": -1}),
    "seeds": seeded_coin,
}


@pytest.mark.parametrize("job", JOBS)
def test_no_step_takes_a_device_array_for_a_numpy_array(job):
    image, settings = JOBS[job]()
    ours, theirs = (segfcm.segment(image, device=d, **settings) for d in ("cpu", "cuda"))
    assert np.mean(ours.labels == theirs.labels) > 0.999
