"""Generated heads, shared by the tests of channels and lesions."""

import runpy

import pytest
from phantoms import SAMPLES


@pytest.fixture(scope="session")
def generator():
    return runpy.run_path(SAMPLES / "make_study.py")


@pytest.fixture(scope="session")
def head(generator):
    return generator["Head"](seed=2, lesions=3)
