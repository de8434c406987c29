"""Time each reader and writer beside its peers, on a volume and a photograph.

    python benchmarks/formats.py [--volume T1.nii.gz] [--series DICOM_FOLDER] [--photo FILE]

Without arguments it enlarges the sample data to a 1 mm head, 200 CT slices and 12 megapixels.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import PIL.Image
import pydicom
import SimpleITK as sitk
import tifffile
from scipy import ndimage

from segfcm import io

SAMPLES = Path(__file__).resolve().parent.parent / "sample_data"


def compare(
    job: str, work: Path, clock: Callable[[], float], **calls: Callable[[], object]
) -> None:
    """Print one row: the best of three runs of each call, the first being ours."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(3):
        for name, call in calls.items():
            start = clock()
            call()
            best[name] = min(best[name], clock() - start)
            for file in (work / "out").iterdir():  # Writing over a file is slower than a new one.
                file.unlink()
    ours = best.pop("segfcm")
    peer = min(best, key=best.__getitem__)
    row = f"{ours * 1e3:.0f} | {peer} | {best[peer] * 1e3:.0f} | {best[peer] / ours:.1f}"
    print(f"| {job} | {row} |", flush=True)


def by_itk(path: Path) -> np.ndarray:
    if not path.is_dir():
        return sitk.GetArrayFromImage(sitk.ReadImage(path))
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path))
    return sitk.GetArrayFromImage(sitk.ReadImage(names))


def by_pydicom(folder: Path) -> np.ndarray:
    slices = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda s: s.ImagePositionPatient[2])
    return np.stack([pydicom.pixels.apply_modality_lut(s.pixel_array, s) for s in slices])


def make_series(
    folder: Path, syntax: pydicom.uid.UID | None = None, sample: str = "head_ct.dcm"
) -> Path:
    folder.mkdir()
    dataset = pydicom.dcmread(SAMPLES / sample)
    if syntax:
        dataset.compress(syntax)
    for at in range(200):
        dataset.ImagePositionPatient[2], dataset.SOPInstanceUID = at, f"2.25.{at + 1}"
        dataset.save_as(folder / f"{at}.dcm")
    return folder


def make_volume(path: Path) -> Path:
    phantom = io.read(SAMPLES / "phantom.nii.gz").array.astype(np.float32) * 8
    head = ndimage.zoom(phantom, np.divide((181, 217, 181), phantom.shape), order=1)
    head += (head > 0) * np.random.default_rng(0).normal(0, 30, head.shape)
    nib.save(nib.Nifti1Image(head.T.astype(np.int16), np.eye(4)), path)
    return path


def memberships_of(values: np.ndarray) -> np.ndarray:
    """Three float32 maps as hard to pack as a real result."""
    inside = values > values.mean()
    centres = np.percentile(values[inside], [15, 50, 85]).reshape(3, *[1] * values.ndim)
    jitter = np.random.default_rng(0).random(values.shape)
    weights = 1 / ((values + jitter - centres) ** 2 + 1)
    return np.ascontiguousarray(weights / weights.sum(0) * inside, np.float32)


def volumes(path: Path, work: Path, clock: Callable[[], float]) -> None:
    values = io.read(path).array
    maps = memberships_of(values)
    vectors = sitk.GetImageFromArray(np.moveaxis(maps, 0, -1), isVector=True)
    for extension in ("nii.gz", "nii", "nrrd", "mha", "tif"):
        file, out = work / f"volume.{extension}", work / f"out/peer.{extension}"
        readers = {"SimpleITK": lambda file=file: by_itk(file)}
        writers = {"SimpleITK": lambda out=out: sitk.WriteImage(vectors, out, True, 1)}
        if extension == "tif":
            tifffile.imwrite(file, values, compression="zlib")
            readers["tifffile"] = lambda file=file: tifffile.imread(file)
            stack = {"data": maps.swapaxes(0, 1), "imagej": True, "metadata": {"axes": "ZCYX"}}
            writers = {"tifffile": partial(tifffile.imwrite, out, **stack)}
        else:
            sitk.WriteImage(sitk.GetImageFromArray(values), file, True)
        if extension == "nrrd":
            readers["pynrrd"] = lambda file=file: nrrd.read(str(file))
        if extension.startswith("nii"):
            readers["nibabel"] = lambda file=file: np.asarray(nib.load(file, mmap=False).dataobj)
            writers["nibabel"] = lambda out=out: nib.save(nib.Nifti1Image(maps.T, np.eye(4)), out)
        compare(
            f"Read .{extension}", work, clock, segfcm=lambda file=file: io.read(file), **readers
        )
        if extension != "nii":
            like = io.read(file)
            compare(
                f"Write {maps.nbytes / 1e6:.0f} MB of memberships as .{extension}",
                work,
                clock,
                segfcm=lambda like=like: io.write_map(
                    work / "out", "m", maps, like, kind="memberships"
                ),
                **writers,
            )
    nib.save(nib.MGHImage(values.T, np.eye(4)), file := work / "volume.mgz")
    compare(
        "Read .mgz",
        work,
        clock,
        segfcm=lambda: io.read(file),
        nibabel=lambda: np.asarray(nib.load(file).dataobj),
    )


def pictures(path: Path | None, work: Path, clock: Callable[[], float]) -> None:
    picture = PIL.Image.open(path or SAMPLES / "photo.jpg").convert("RGB")
    picture = picture if path else picture.resize((4242, 2828))
    for extension in ("jpg", "png", "bmp"):
        picture.save(file := work / f"photo.{extension}")
        compare(
            f"Read .{extension}",
            work,
            clock,
            segfcm=lambda file=file: io.read(file),
            Pillow=lambda file=file: np.asarray(PIL.Image.open(file)),
            SimpleITK=lambda file=file: by_itk(file),
        )
    like, labels = io.read(file), np.asarray(picture.convert("L")) // 52
    compare(
        "Write labels as .png",
        work,
        clock,
        segfcm=lambda: io.write_map(work / "out", "labels", labels, like, kind="labels"),
        Pillow=lambda: PIL.Image.fromarray(labels).save(work / "out/peer.png", compress_level=1),
    )


def series(folder: Path | None, work: Path, clock: Callable[[], float]) -> None:
    folders = {"": folder or make_series(work / "plain")}
    if not folder:
        folders[", JPEG-LS"] = make_series(work / "packed", pydicom.uid.JPEGLSLossless)
        folders[", small slices"] = make_series(work / "small", sample="brain.dcm")
    for name, path in folders.items():
        compare(
            f"Read a DICOM series{name}",
            work,
            clock,
            segfcm=lambda path=path: io.read(path),
            SimpleITK=lambda path=path: by_itk(path),
            pydicom=lambda path=path: by_pydicom(path),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for option in ("--volume", "--series", "--photo"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu else time.perf_counter
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    print("| Job | segfcm, ms | Fastest peer | Its ms | Speed-up |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "out").mkdir()
        series(args.series, work, clock)
        pictures(args.photo, work, clock)
        volumes(args.volume or make_volume(work / "head.nii"), work, clock)


if __name__ == "__main__":
    main()
