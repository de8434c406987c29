"""What holds for every format."""

import gzip
import os
import subprocess
import sys
import time
import tracemalloc
import zlib
from dataclasses import replace

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile

from segfcm import InputError, io
from segfcm.parallel import limit_threads


def mark(image):
    values = image.array.sum(-1) if image.colour else image.array
    return values == values.max()


def write_all(folder, image):
    folder.mkdir()
    marked = mark(image)
    maps = {
        "labels": marked + 1,
        "memberships": np.stack([~marked, marked]),
        "structures": marked * np.uint16(2035),
        "regions": marked * 70_000,
        "scalar": marked / 4,
    }
    kinds = {name: name for name in maps} | {"structures": "labels"}
    return {name: io.write_map(folder, name, maps[name], image, kind=kinds[name]) for name in maps}


def brightest(array):
    return tuple(int(at) for at in np.unravel_index(array.argmax(), array.shape))


def test_values_are_read_as_written(any_input, volume):
    image = io.read(any_input)
    lossy = any_input.name in ("a.jpg", "a.avif", "JPEGExtended12Bit.dcm")
    expected = volume if image.ndim == 3 else volume[3]
    if image.colour:  # Some formats have no grey.
        expected = np.dstack([expected] * 3)
    np.testing.assert_allclose(image.array, expected, atol=2 if lossy else 0)
    flags = image.array.flags
    assert flags.c_contiguous and flags.writeable and image.array.dtype.isnative


def test_marked_voxel_keeps_its_world_position(any_input, oblique, tmp_path):
    image = io.read(any_input)
    affine = nib.load(any_input).affine if any_input.suffix == ".PAR" else oblique
    expected = (affine @ [11, 2, 3, 1])[:3]
    for kind, path in write_all(tmp_path / "out", image).items():
        last = kind == "memberships"  # The last cluster holds the mark.
        if path.suffix == ".gz":
            saved = nib.load(path)
            index = brightest(saved.get_fdata()[..., -1] if last else saved.get_fdata())
            np.testing.assert_allclose((saved.affine @ [*index, 1])[:3], expected, atol=1e-3)
            np.testing.assert_allclose(sitk.ReadImage(path).GetSpacing()[:2], (0.8, 0.5), 1e-5)
        elif path.suffix in (".nrrd", ".mha"):
            saved = sitk.ReadImage(path)
            values = sitk.GetArrayFromImage(saved)
            index = brightest(values[..., -1] if last else values)[::-1]
            lps = saved.TransformIndexToPhysicalPoint(index)
            np.testing.assert_allclose(np.multiply(lps, [-1, -1, 1]), expected, atol=1e-3)
        else:
            load = {".npy": np.load, ".tif": tifffile.imread, ".png": PIL.Image.open}[path.suffix]
            values = np.asarray(load(path))
            values = values.take(-1, -3 if path.suffix == ".tif" else 0) if last else values
            assert brightest(values) == (3, 2, 11)[-image.ndim :]


def test_labels_and_regions_read_back(any_input, tmp_path):
    image = io.read(any_input)
    written, marked = write_all(tmp_path / "out", image), mark(image)
    for kind, expected in (
        ("labels", marked + 1),
        ("structures", marked * 2035),
        ("regions", marked * 70_000),
    ):
        saved = io.read(written[kind])
        np.testing.assert_array_equal(saved.array, expected)
        np.testing.assert_allclose(saved.affine, image.affine, atol=1e-4)
        assert (saved.spacing is None) == (image.spacing is None)


def test_given_spacing_reaches_the_outputs(any_input, tmp_path):
    spacing = (7.0, 3.0, 0.25)[-io.read(any_input).ndim :]
    image = io.read(any_input, spacing=spacing)
    assert image.spacing == pytest.approx(spacing)
    if image.source.format != "npy":
        saved = write_all(tmp_path / "out", image)["scalar"]
        assert io.read(saved).spacing == pytest.approx(spacing, rel=1e-5)


def test_outputs_hold_no_name_id_or_date(any_input, tmp_path):
    for path in write_all(tmp_path / "out", io.read(any_input)).values():
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for secret in (b"Zebedee", b"8675309", b"19470312", b"20190704"):
            assert secret not in data


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha", "a.tif"])
def test_large_maps_give_the_same_bytes_on_any_thread_count(name, make, tmp_path):
    maps = np.random.default_rng(0).integers(0, 9, (2, 5, 500, 600)).astype(np.float32)
    like = replace(io.read(make(name)), array=maps[0])
    written = set()
    for threads in (1, 2, 5):
        with limit_threads(threads):
            path = io.write_map(tmp_path, "m", maps, like, kind="memberships")
        written.add(path.read_bytes())
    assert len(written) == 1
    if name == "a.nii":  # One gzip member, since some viewers read no further than the first.
        assert zlib.decompress(written.pop(), 31)[352:] == maps.tobytes()
    elif name != "a.tif":
        values = sitk.GetArrayFromImage(sitk.ReadImage(path))
        np.testing.assert_array_equal(np.moveaxis(values, -1, 0), maps)


def test_name_makes_no_difference(any_input):
    expected = io.read(any_input)
    if any_input.is_file() and len(expected.source.files) > 1:
        pytest.skip("The header names its data file.")
    if any_input.name == "a.tga":
        pytest.skip("Its first bytes do not tell the format.")
    names = [f"Schädel 头部 (1){''.join(any_input.suffixes).upper()}", "no extension", "x.png"]
    for name in names + [os.fsdecode(b"caf\xe9")] * (sys.platform == "linux"):
        any_input = any_input.rename(any_input.with_name(name))
        np.testing.assert_array_equal(io.read(any_input).array, expected.array)
        assert any_input.is_dir() or io.sniff(any_input) == expected.source.format


def test_a_half_copied_file_is_refused(any_input):
    files = [file for file in io.read(any_input).source.files if file.suffix != ".PAR"]
    file = max(files, key=lambda file: file.stat().st_size)
    whole = file.read_bytes()
    # An ImageJ stack has all its pixels in the first two thirds, and a TGA ends in a footer.
    for share in (0.1, 0.5) if file.name in ("a.tif", "a.tga") else (0.1, 0.5, 0.75, 0.9):
        file.write_bytes(whole[: int(len(whole) * share)])
        with pytest.raises(InputError) as caught:
            io.read(any_input)
        assert str(caught.value).startswith(str(any_input)) and "\n" not in str(caught.value)


def test_damage_gives_an_input_error_or_a_valid_image(any_input, capfd):
    rng = np.random.default_rng(int(os.environ.get("SEGFCM_FUZZ_SEED", 0)))
    files = io.read(any_input).source.files
    tracemalloc.start()
    try:
        for _ in range(int(os.environ.get("SEGFCM_FUZZ_ROUNDS", 60))):
            file = files[rng.integers(len(files))]
            data = bytearray(whole := file.read_bytes())
            reach = min(len(data), rng.choice([64, 400, 1000, 10**6]))
            for at in rng.integers(reach, size=rng.integers(1, 5)):
                data[at] = rng.choice([0, 0x7F, 0xFF, ord("9"), rng.integers(256)])
            file.write_bytes(data[: rng.integers(len(data))] if rng.random() < 0.2 else data)
            start = time.process_time()
            try:
                image = io.read(any_input)
            except InputError as error:
                assert "\n" not in str(error)
            else:
                assert image.ndim in (2, 3) and image.array.size
                assert image.array.dtype.kind in "iuf" and np.isfinite(image.affine).all()
                assert image.valid is None or image.valid.shape == image.shape
            assert time.process_time() - start < 10, "a hang"
            assert tracemalloc.get_traced_memory()[1] < 2**28
            file.write_bytes(whole)
    finally:
        tracemalloc.stop()
    assert capfd.readouterr() == ("", "")


def test_missing_empty_and_foreign_files_have_their_own_messages(tmp_path):
    (tmp_path / "empty.nii").touch()
    (tmp_path / "notes.txt").write_text("BMI 23")
    (tmp_path / "folder").mkdir()
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic")
    causes = {
        "a.heic": "HEIF",
        "gone.png": "not exist",
        "empty.nii": "empty",
        "notes.txt": "not in a recognised",
    }
    for name, cause in (causes | {"folder": "no DICOM"}).items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            io.read(tmp_path / name)


def test_sniff_passes_over_what_is_no_image(tmp_path):
    files = {"a.txt": b"text", "._a.png": b"\0\x05\x16\x07" + bytes(99), "a.gz": gzip.compress(b"")}
    files |= {"broken.JPG": b"<html>", "empty.dcm": b""}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert [io.sniff(tmp_path / name) for name in files] == [None, None, None, "jpeg", "dicom"]
    assert io.sniff(tmp_path) is None


def test_only_the_needed_libraries_are_loaded(samples, tmp_path):
    script = """
import sys
from segfcm import io
assert not {"pydicom", "nibabel", "PIL", "tifffile", "isal"} & set(sys.modules)
image = io.read(sys.argv[1])
io.write_map(sys.argv[2], "labels", io.align(image, image, nearest=True) > 0, image, kind="labels")
assert not {"SimpleITK", "imagecodecs", "highdicom", "scipy.io", "h5py", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, samples / "head_ct.dcm", tmp_path], check=True)
