import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import segfcm
from segfcm.api.job import Job
from segfcm.api.result import Result
from segfcm.image import Geometry
from segfcm.partition import Record

matplotlib.use("agg")

SAMPLES = Path(__file__).parents[2] / "sample_data"
QUIET_BROWSER = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="session")
def samples():
    return SAMPLES


@pytest.fixture(scope="session")
def phantom():
    return segfcm.segment(SAMPLES / "phantom.nii.gz", preset="scan", clusters=3)


@pytest.fixture(scope="session")
def head_ct():
    return segfcm.segment(SAMPLES / "head_ct.dcm")


@pytest.fixture(scope="session")
def result_of():
    """Make a crisp result from given labels, so that a picture's right content is known."""

    def make(labels, array=None, affine=None, settings=None, warnings=(), tissues=None, **image):
        labels = np.asarray(labels, np.uint8)
        array = labels * np.float32(10) if array is None else array
        if affine is not None:
            image["geometry"] = Geometry(affine, calibrated=True, oriented=True)
        channels = array.shape[-1] if array.ndim > labels.ndim else 1
        numbers = range(1, max(int(labels.max()), 2) + 1)
        memberships = np.array([labels == number for number in numbers], np.float32)
        usual = array[labels > 0].reshape(-1, channels)[0].astype(float)
        centers = [
            array[labels == n].reshape(-1, channels).mean(0, float) if n in labels else usual
            for n in numbers
        ]
        job = Job(segfcm.Image(array, channels, **image), segfcm.Settings(**settings or {}))
        record = Record((2.0, 1.0), "converged")
        found = labels, memberships, np.array(centers), None, record
        return Result(*found, tissues=tissues, warnings=warnings, job=job)

    return make


@pytest.fixture(scope="session")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip("no Chromium is on PATH; install Debian's chromium package")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_BROWSER.split())


def watched_page(browser, **options):
    """A page that fails its test if it errs, opens a dialog or asks for anything not on disk."""
    page, faults, local = browser.new_page(offline=True, **options), [], ("file:", "data:", "blob:")
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def page(browser):
    yield from watched_page(browser)


@pytest.fixture
def phone(browser):
    yield from watched_page(browser, viewport={"width": 390, "height": 664}, has_touch=True)
