"""Make the pictures in this folder from sample_data/ and the Colin 27 head.

apt-get install chromium mricron-data
python docs/images/make.py /usr/share/mricron/templates/ch2.nii.gz

sample_data/README.md gives the origin and the terms of each, which the pictures share.
"""

import io
import shutil
import sys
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
    """A bleed drawn into the cerebellum of the sample CT."""
    image = segfcm.read(SAMPLES / "head_ct.dcm")
    y, x = np.indices(image.shape)
    bleed = ndimage.gaussian_filter(1.0 * (np.hypot((y - 365) / 1.4, x - 210) < 17), 1.5)
    drawn = replace(image, array=image.array + 35 * bleed)
    with tempfile.TemporaryDirectory() as folder:
        segfcm.segment(drawn, lesions=True).save(folder)
        save_small("lesion.png", Path(folder, "overlay.png").read_bytes())


def study(head: Path, folder: Path) -> None:
    """A study of one head in several sizes. One scan lacks its top, and one file is cut off."""
    scan, random = nib.load(head).slicer[::2, ::2, ::2], np.random.default_rng(0)
    for number in range(1, 9):
        part = scan.slicer[:, :, :42] if number == 6 else scan
        size = np.diag([*random.normal(0.92, 0.02, 3), 1])
        file = folder / f"sub-0{number}/anat/sub-0{number}_T1w.nii"
        file.parent.mkdir(parents=True)
        nib.save(nib.Nifti1Image(part.get_fdata(dtype="f4"), size @ part.affine), file)
        if number == 3:
            file.write_bytes(file.read_bytes()[:5000])
    (folder / "dataset_description.json").write_text('{"Name": "Heads", "BIDSVersion": "1.10.0"}')


def screenshots(head: Path, work: Path) -> None:
    """The report of the head, the index of the study, and one of its cases on a phone."""
    segfcm.segment(head, report=True).save(work / "head")
    study(head, work / "study")
    batch.run(work / "study", work / "out", format="bids", report=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 700})
        page.goto((work / "head/report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        page.locator(".stage").first.click(position={"x": 245, "y": 205})
        save_small(
            "report.png", page.screenshot(clip={"x": 0, "y": 0, "width": 1240, "height": 676})
        )

        page.set_viewport_size({"width": 390, "height": 700})
        page.goto((work / "out/index.html").as_uri())
        page.get_by_role("link", name="sub-06").click()
        page.select_option("[name=verdict]", "rejected")
        page.fill("#note", "the top is missing")
        report = page.frame_locator("iframe").locator("body[data-ready]")
        report.locator("#plane").select_option("sagittal")
        report.locator(".chosen .stage").click()
        save_small("review.png", page.screenshot())

        page.click("#back")
        page.set_viewport_size({"width": 1240, "height": 520})
        page.reload(wait_until="networkidle")
        page.mouse.move(0, 0)
        page.evaluate("scrollTo(0, 0)")
        save_small("index.png", page.screenshot())


if __name__ == "__main__":
    overview()
    lesion()
    with tempfile.TemporaryDirectory() as folder:
        screenshots(Path(sys.argv[1]), Path(folder))
