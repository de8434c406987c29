import struct

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile

from segfcm import InputError, io

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)


@pytest.mark.parametrize("extension", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(extension, orientation, tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(RGB).save(path := tmp_path / f"a.{extension}", exif=exif)
    with PIL.Image.open(path) as picture:
        expected = np.asarray(PIL.ImageOps.exif_transpose(picture))
    np.testing.assert_allclose(io.read(path).array, expected, atol=1)


@pytest.mark.parametrize("extension", ["jpg", "tif"])
def test_cmyk_becomes_rgb(extension, tmp_path):
    PIL.Image.new("CMYK", (8, 8), (0, 255, 100, 51)).save(path := tmp_path / f"a.{extension}")
    np.testing.assert_allclose(io.read(path).array[0, 0], [204, 0, 124], atol=2)


def test_a_phone_jpeg_gives_its_first_picture(tmp_path):
    first, depth = PIL.Image.new("RGB", (64, 48), "red"), PIL.Image.new("RGB", (8, 8))
    first.save(path := tmp_path / "a.jpg", "MPO", save_all=True, append_images=[depth])
    assert io.read(path).array.shape == (48, 64, 3)


def test_sixteen_bit_colour_and_transparency(tmp_path):
    rgba = np.dstack([RGB.astype("u2") * 251, RGB[..., 0] // 128]).astype("u2")
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(rgba))
    tifffile.imwrite(tmp_path / "a.tif", rgba, photometric="rgb", extrasamples=["unassalpha"])
    for image in (
        io.read(tmp_path / "a.png"),
        io.read(tmp_path / "a.tif"),
        io.from_array(rgba, channel_axis=2),
    ):
        np.testing.assert_array_equal(image.array, rgba[..., :3])
        np.testing.assert_array_equal(image.valid, rgba[..., 3] > 0)
        assert image.colour


@pytest.mark.parametrize("extension", ["png", "bmp", "tif"])
def test_a_palette_is_colour_except_in_labels(extension, tmp_path):
    indices = RGB[..., 0] % 6
    picture = PIL.Image.fromarray(indices)
    picture.putpalette(RGB[:, 0].tobytes())
    picture.save(path := tmp_path / f"a.{extension}")
    np.testing.assert_array_equal(io.read(path).array, RGB[indices, 0])
    np.testing.assert_array_equal(io.read_labels(path).array, indices)


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        ([[0, 0, 0], [7, 7, 7], [2, 2, 2]], [0, 7, 2]),
        ([[0, 0, 0], [255, 0, 0], [0, 255, 0]], [0, 2, 1]),
        ([[9, 9, 9, 0], [255, 255, 255, 255], [0, 0, 0, 255]], [0, 255, 0]),
        ([[0, 0, 0, 0], [0, 0, 0, 255], [0, 0, 0, 0]], [0, 1, 0]),
    ],
)
def test_labels_saved_by_a_paint_program(pixels, expected, tmp_path):
    PIL.Image.fromarray(np.array([pixels], np.uint8)).save(path := tmp_path / "a.png")
    np.testing.assert_array_equal(io.read_labels(path).array, [expected])


def test_pillows_size_guard_does_not_apply(tmp_path, monkeypatch):
    PIL.Image.fromarray(RGB).save(path := tmp_path / "a.jpg")
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 10)
    assert io.read(path).shape == (6, 9)


def test_a_jpeg_that_claims_more_than_it_holds(tmp_path):
    PIL.Image.fromarray(RGB).save(path := tmp_path / "a.jpg")
    size, claim = struct.pack(">BHH", 8, 6, 9), struct.pack(">BHH", 8, 30000, 30000)
    path.write_bytes(path.read_bytes().replace(size, claim))
    with pytest.raises(InputError, match="cannot hold"):
        io.read(path)


def test_an_animation_gives_one_frame_and_says_so(tmp_path):
    first, second = (PIL.Image.new("RGB", (8, 6), colour) for colour in ("red", "blue"))
    first.save(path := tmp_path / "a.gif", save_all=True, append_images=[second])
    assert "frame 0" in io.read(path).notes[0]
    assert io.read(path, volume=1).array[0, 0].tolist() == [0, 0, 255]


def test_a_transparent_palette_entry_is_left_out(tmp_path):
    picture = PIL.Image.fromarray(indices := RGB[..., 0] % 6)
    picture.putpalette(RGB[:, 0].tobytes())
    picture.save(path := tmp_path / "a.gif", transparency=2)
    np.testing.assert_array_equal(io.read(path).valid, indices != 2)


def test_a_cutout_keeps_no_hidden_ground(tmp_path):
    opacity = np.tile([0, 0.5, 1], (6, 3))
    path = io.write_cutout(tmp_path, "cutout", opacity, io.from_array(RGB, channel_axis=-1))
    with PIL.Image.open(path) as picture:
        saved = np.asarray(picture)
    assert saved[0, :3, 3].tolist() == [0, 128, 255]
    np.testing.assert_array_equal(saved[..., :3], RGB * (opacity > 0)[..., None])


@pytest.mark.parametrize("channels", [1, 3])
def test_twelve_bits_keep_their_values(channels, tmp_path):
    values = RGB[..., :channels].astype("u2") * 16
    magic = b"P5" if channels == 1 else b"P6"
    (tmp_path / "a.pnm").write_bytes(magic + b" 9 6 4095\n" + values.astype(">u2").tobytes())
    packed = imagecodecs.jpeg2k_encode(values.squeeze(), bitspersample=12, reversible=True)
    (tmp_path / "a.jp2").write_bytes(packed)
    for name in ("a.pnm", "a.jp2"):
        np.testing.assert_array_equal(io.read(tmp_path / name).array, values.squeeze())


def bitmap(colours, header_size, top_down=False, stated_length=None):
    height, width, _ = colours.shape
    rows = np.zeros((height, (3 * width + 3) // 4 * 4), np.uint8)
    rows[:, : 3 * width] = colours[:: 1 if top_down else -1, :, ::-1].reshape(height, -1)
    layout = "<IHHHH" if header_size == 12 else "<IiiHH"
    header = struct.pack(layout, header_size, width, -height if top_down else height, 1, 24)
    offset = 14 + header_size
    start = b"BM" + struct.pack("<I4xI", stated_length or offset + rows.size, offset)
    return start + header.ljust(header_size, b"\0") + rows.tobytes()


@pytest.mark.parametrize("options", [(12,), (40,), (124,), (40, True), (40, False, 10**6)])
def test_every_kind_of_bmp_header_gives_the_same_colours(tmp_path, options):
    colours = np.random.default_rng(0).integers(0, 255, (7, 5, 3), np.uint8)
    (path := tmp_path / "a.bmp").write_bytes(data := bitmap(colours, *options))
    np.testing.assert_array_equal(io.read(path).array, colours)
    path.write_bytes(data[:-20])
    with pytest.raises(InputError):
        io.read(path)
