"""Strokes as paint programs save them give the strokes that were meant."""

import io

import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest
from scipy import ndimage
from skimage import data

from segfcm import InputError
from segfcm.strokes import decode_drawing
from segfcm.strokes.drawings import labels_of_colours

PHOTO = data.astronaut()[::2, ::2]
SCAN = data.camera()[::2, ::2, None]
BLUE, GREEN, RED = (0, 0, 255), (0, 200, 0), (255, 0, 0)


def coverage(points, width):
    sheet = PIL.Image.new("L", (1024, 1024))
    PIL.ImageDraw.Draw(sheet).line([(4 * x, 4 * y) for x, y in points], 255, 4 * width)
    return np.array(sheet.reduce(4)) / 255


def covers(width=5):
    return [
        coverage([(10, 20), (60, 60), (20, 110)], width) + coverage([(230, 8), (245, 90)], width),
        coverage([(95, 40), (125, 70), (105, 75)], width),
    ]


def painted(ground, pens=(BLUE, GREEN), *, hard=False, alpha=1, width=5, blur=0):
    sheet = np.broadcast_to(ground, (256, 256, 3)).astype(float)
    for cover, pen in zip(covers(width), pens, strict=True):
        cover = alpha * ndimage.gaussian_filter(cover.round() if hard else cover, blur)[..., None]
        sheet = sheet * (1 - cover) + cover * pen
    return sheet.round().astype(np.uint8)


def jpeg(sheet, quality=75):
    PIL.Image.fromarray(sheet).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.array(PIL.Image.open(file))


def assert_meant(numbers, values=(1, 2), width=5):
    assert set(np.unique(numbers)) == {0, *values}
    for cover, value in zip(covers(width), values, strict=True):
        assert np.mean(numbers[cover > 0.9] == value) > 0.9
        assert not (numbers == value)[~ndimage.binary_dilation(cover > 0, iterations=2)].any()


GROUNDS = {
    "black": (0, PHOTO),
    "white": (255, PHOTO),
    "a photograph": (PHOTO, PHOTO),
    "a grey picture": (SCAN, SCAN),
    "a scan in another window": ((SCAN * 1.5 - 40).clip(0, 255), SCAN * 9.0 - 1000),
}
SAVINGS = {
    "hard": lambda ground: painted(ground, hard=True),
    "smooth": painted,
    "soft": lambda ground: painted(ground, blur=1),
    "translucent": lambda ground: painted(ground, (BLUE, RED), alpha=0.7),
    "JPEG": lambda ground: jpeg(painted(ground)),
    "JPEG in red": lambda ground: jpeg(painted(ground, (BLUE, RED)), 85),
}


@pytest.mark.parametrize("ground", GROUNDS)
@pytest.mark.parametrize("saving", SAVINGS)
def test_colours_on_any_ground(ground, saving):
    under, picture = GROUNDS[ground]
    assert_meant(decode_drawing(SAVINGS[saving](under), picture).numbers)


@pytest.mark.parametrize("pens", [(BLUE, RED), ((0, 0, 0), (255, 255, 255))])
@pytest.mark.parametrize("alpha", [255, 100])
def test_transparent_layer_ends_at_half_its_opacity(pens, alpha):
    one, two = (ndimage.gaussian_filter(cover, 1.5) for cover in covers())
    layer = np.where((two > one)[..., None], pens[1], pens[0]).astype(np.uint8)
    found = decode_drawing(layer, PHOTO, (alpha * (one + two)).round().astype(np.uint8))
    assert_meant(found.numbers)
    assert found.colours.tolist() == [list(pen) for pen in pens]


def test_clean_numbers_are_kept_to_the_pixel():
    numbers = np.zeros((20, 20), np.uint8)
    numbers[3, 3], numbers[10, 2:18], numbers[11:19, 9] = 7, 128, 255
    found = decode_drawing(numbers[..., None], SCAN[:20, :20])
    assert (found.numbers == numbers).all() and found.colours is None


def test_soft_brush_of_small_numbers_leaves_no_outline_of_another_label():
    one, two = covers()
    assert_meant(decode_drawing((one + 2 * two).round().astype(np.uint8)[..., None]).numbers)


@pytest.mark.parametrize("saved", [np.asarray, jpeg])
def test_two_soft_greys_are_two_pens(saved):
    assert_meant(decode_drawing(saved(painted(0, [(128,) * 3, (255,) * 3])), SCAN).numbers)


def test_crossing_strokes_make_no_third_pen():
    cover = coverage([(5, 60), (130, 55)], 5)[..., None]
    sheet = (painted(255) * (1 - cover) + cover * BLUE).astype(np.uint8)
    assert decode_drawing(jpeg(sheet), PHOTO).numbers.max() == 2


@pytest.mark.parametrize("copy", [PHOTO, jpeg(PHOTO)])
def test_untouched_copy_holds_no_stroke(copy):
    assert not decode_drawing(copy, PHOTO).numbers.any()


@pytest.mark.parametrize("other", [painted(PHOTO[::-1]), painted(SCAN[::-1], [(255,) * 3] * 2)])
def test_another_picture_is_refused(other):
    with pytest.raises(InputError, match="nor a copy of this image"):
        decode_drawing(other, PHOTO)


def test_colours_stand_for_the_label_that_they_clearly_resemble():
    palette = np.array([(0, 114, 178), (213, 94, 0), (240, 228, 66)])
    assert labels_of_colours(np.array([RED, BLUE, (255, 255, 0)]), palette).tolist() == [2, 1, 3]
    with pytest.raises(InputError, match=r"#FF00FF.*#0072B2 for 1"):
        labels_of_colours(np.array([(255, 0, 255)]), palette)
