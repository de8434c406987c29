"""Make the pictures in this folder from sample_data/. The screenshots need Chromium on PATH.

python docs/images/make.py
"""

import io
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import PIL.Image
from matplotlib import pyplot
from playwright.sync_api import sync_playwright
from scipy import ndimage

import segfcm
from segfcm import batch

HERE = Path(__file__).resolve().parent
SAMPLES = HERE.parents[1] / "sample_data"
PAPER = "#16181d"


def save_small(name: str, png: bytes) -> None:
    picture = PIL.Image.open(io.BytesIO(png)).convert("RGB")
    colours = picture.quantize(256, PIL.Image.Quantize.MAXCOVERAGE, kmeans=20)
    picture.quantize(palette=colours).save(HERE / name, optimize=True)


def overview() -> None:
    """Three inputs with their labels, and what a hard segmentation does not give."""
    mr, ct = (segfcm.segment(SAMPLES / name) for name in ("brain.dcm", "head_ct.dcm"))
    photo = segfcm.segment(SAMPLES / "photo.jpg")
    with pyplot.style.context(["dark_background", {"font.size": 11}]):
        ratios = {"width_ratios": (0.75, 0.75, 0.86, 1.5), "wspace": 0.02}
        figure, axes = pyplot.subplots(
            2, 4, figsize=(13, 8.4), facecolor=PAPER, layout="compressed", gridspec_kw=ratios
        )
        for column, result, title in (
            (0, mr, "T1 MR"),
            (2, ct, "Head CT"),
            (3, photo, "Photograph"),
        ):
            result.plot("input", ax=axes[0, column]).set_title(title)
            result.plot(ax=axes[1, column], legend=result is not photo).set_title("Labels")
        mr.plot("memberships", ax=axes[0, 1], clusters=[2], legend=False)
        axes[0, 1].set_title("Grey matter membership")
        mr.plot("uncertainty", ax=axes[1, 1], legend=False).set_title("Uncertainty")
        for ax, ratio in zip(axes.flat, ratios["width_ratios"] * 2, strict=True):
            ax.title.set_fontsize(12)
            middle, height = np.mean(ax.get_xlim()), np.ptp(ax.get_ylim())
            ax.set_xlim(middle - ratio * height / 2, middle + ratio * height / 2)
        figure.savefig(png := io.BytesIO(), dpi=115, bbox_inches="tight", pad_inches=0.15)
    save_small("overview.png", png.getvalue())


def lesion() -> None:
    """The example of docs/brain.md: a bleed drawn into the sample CT."""
    image = segfcm.read(SAMPLES / "head_ct.dcm")
    y, x = np.indices(image.shape)
    bleed = ndimage.gaussian_filter(1.0 * (np.hypot((y - 250) / 1.4, x - 190) < 17), 1.5)
    drawn = replace(image, array=image.array + 35 * bleed)
    with tempfile.TemporaryDirectory() as folder:
        segfcm.segment(drawn, clusters=4, ranges={4: (52, 90)}).save(folder)
        save_small("lesion.png", Path(folder, "overlay.png").read_bytes())


def study(folder: Path) -> None:
    """Phantoms of several sizes: one lacks its top, and one file is cut off."""
    folder.mkdir()
    phantom, random = nib.load(SAMPLES / "phantom.nii.gz"), np.random.default_rng(0)
    for number in range(12):
        values = np.asarray(phantom.dataobj).copy()
        values[:, :, 22:] *= number != 6
        size = np.diag([*random.normal(1, 0.02, 3), 1])
        nib.save(nib.Nifti1Image(values, phantom.affine @ size), folder / f"case-{number:02}.nii")
    (folder / "case-03.nii").write_bytes((folder / "case-03.nii").read_bytes()[:5000])


def screenshots(work: Path) -> None:
    study(work / "study")
    rows = batch.run(work / "study", work / "out", clusters=3, report=True)
    if len(errors := [row["error"] for row in rows if row["error"]]) != 1:
        raise SystemExit(f"only the cut file should fail, but the errors are {errors}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 500})
        page.goto((work / "out/index.html").as_uri(), wait_until="networkidle")
        save_small("index.png", page.screenshot())
        page.set_viewport_size({"width": 1240, "height": 800})
        page.goto((work / "out/case-00.nii/report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        save_small("report.png", page.screenshot(full_page=True))


if __name__ == "__main__":
    overview()
    lesion()
    with tempfile.TemporaryDirectory() as folder:
        screenshots(Path(folder))
