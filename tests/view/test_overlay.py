import io
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from segfcm import view
from segfcm.image import Acquisition
from segfcm.palette import LESION_COLOUR, palette, ramp, structure_palette
from segfcm.view.overlay import LABELLED_BOX
from segfcm.view.slicer import OPACITY, Slicer
from segfcm.view.words import amount, counted, legend_of, number

HALVES = np.repeat([[1, 2]], 40, axis=1).repeat(60, axis=0)


def png(result):
    view.write_overlay(content := io.BytesIO(), result)
    return content


def panels(result):
    """The input and the labelled panel of a 2-D overlay, as arrays."""
    picture = PIL.Image.open(png(result))
    left, top, width, height = map(int, picture.info[LABELLED_BOX].split())
    rows = np.asarray(picture)[top : top + height].astype(int)
    return rows[:, 12 : 12 + width], rows[:, left : left + width]


def test_labels_lie_over_the_input_in_the_palette(result_of):
    plain, labelled = panels(result_of(HALVES))
    assert plain.shape[1] / plain.shape[0] == pytest.approx(80 / 60, abs=0.01)
    for column, label in ((5, 1), (-5, 2)):
        blend = (1 - OPACITY) * plain[50, column] + OPACITY * palette()[label]
        assert np.allclose(labelled[50, column], blend, atol=1.5)


def test_a_tissue_keeps_its_colour_whatever_its_number(result_of):
    names = ("CSF", "white matter")
    array = np.where(np.arange(60)[:, None] < 30, 10.0, 20.0) + 0 * HALVES
    _, first = panels(result_of(HALVES, array, tissues=names))
    _, second = panels(result_of(3 - HALVES, array, tissues=names[::-1]))
    assert np.array_equal(first, second)
    assert len(np.unique(palette([None, "white matter", "CSF", "unheard of"]), axis=0)) == 256


def test_lesions_objects_and_structures_are_drawn(result_of):
    lesions, objects = np.full(HALVES.shape, 0.5, "f4"), np.zeros(HALVES.shape, "u4")
    lesions[:30, :20], objects[40:50, 10:20], objects[40:50, 20:30] = 0.51, 70_000, 70_001
    maps = {"lesions": lesions, "objects": objects, "structures": HALVES * 17 % 34}
    result = replace(result_of(HALVES), maps=maps)
    _, labelled = panels(result)
    assert (labelled == LESION_COLOUR).all(axis=2).mean() == pytest.approx(1 / 8, abs=0.005)
    across_objects = (labelled[round(45 / 60 * len(labelled))] == 255).all(axis=1)
    assert across_objects.sum() == 3
    sheet = np.asarray(PIL.Image.open(png(result)))
    assert np.allclose(sheet[100, 12 + 2 * 518 + 50], OPACITY * structure_palette()[17], atol=1.5)


def test_strokes_are_solid_and_a_correction_lies_over_a_seed(result_of):
    seeds, corrections = np.zeros((2, *HALVES.shape), "u1")
    seeds[:30, :20], corrections[:15, :20] = 1, 2
    _, labelled = panels(replace(result_of(HALVES), seeds=seeds, corrections=corrections))
    assert np.array_equal(labelled[[20, 80], 20], palette()[[2, 1]])


def test_every_plane_meets_the_lesion(result_of):
    lesions = np.zeros((30, 40, 50), "f4")
    lesions[3, 33, 44] = 1
    slicer = Slicer(replace(result_of(np.ones(lesions.shape)), maps={"lesions": lesions}))
    assert [slicer.middle(plane) for plane in slicer.planes] == [3, 33, 44]


def test_the_same_result_gives_the_same_bytes(phantom):
    assert png(phantom).getvalue() == png(replace(phantom)).getvalue()


def test_monochrome1_is_inverted(result_of):
    usual, _ = panels(result_of(HALVES))
    inverted, _ = panels(result_of(HALVES, acquisition=Acquisition(inverted=True)))
    assert usual[50, 5, 0] == 0
    assert np.allclose(usual + inverted, 255, atol=1)


@pytest.mark.parametrize("inverted", [False, True])
def test_nan_and_padding_are_black_and_leave_the_window_alone(result_of, inverted):
    labels, array = HALVES.copy(), HALVES * 10.0
    labels[:30], array[:10], array[10:20], array[20:30] = 0, np.nan, np.inf, -3000
    valid = (np.arange(60) >= 10)[:, None] <= (labels > 0)
    result = result_of(labels, array, valid=valid, acquisition=Acquisition(inverted=inverted))
    assert not panels(result)[0][:80].any()
    assert Slicer(result).window == pytest.approx((9.25, 21), abs=0.8)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("u1", 3, 9),
        ("u2", 100, 60000),
        ("i2", -32768, 32767),
        ("f4", 1e-9, 3e-9),
        (bool, 0, 1),
        ("f8", 1e12, 1e12 + 1),
        ("i8", -5, 2**40),
        (">i2", 5, 900),
        ("f2", 0, 60000),
    ],
)
def test_every_type_and_range_shows_its_contrast(result_of, dtype, low, high):
    plain, _ = panels(result_of(HALVES, np.where(HALVES == 1, low, high).astype(dtype)))
    assert plain[50, 5, 0] < 40
    assert plain[50, -5, 0] > 210


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("u2", 4095), ("f4", 1)])
def test_colour_keeps_its_colour(result_of, dtype, white):
    array = (np.array([(0, 0, 0), (1, 0.2, 0), (0, 0.4, 1)])[HALVES] * white).astype(dtype)
    plain, _ = panels(result_of(HALVES, array, colour=True))
    assert np.allclose(plain[50, [5, -5]], [(255, 51, 0), (0, 102, 255)], atol=1)


def test_several_channels_show_the_first(result_of):
    result = result_of(HALVES, np.dstack([HALVES, -HALVES, -HALVES, -HALVES]))
    plain, _ = panels(result)
    assert plain[50, 5, 0] < plain[50, -5, 0]
    assert Slicer(result).window_note().startswith("channel 0")


def test_a_ct_gets_the_usual_window(head_ct, result_of):
    assert Slicer(result_of(HALVES, tissues=("lung", "soft tissue"))).window == (-160, 240)
    assert Slicer(head_ct).window_note() == "window 0 to 80 HU"


@pytest.mark.parametrize("shape", [(1, 2), (1, 9000), (9000, 2), (2, 300, 300), (400, 1, 2)])
def test_tiny_and_thin_images_stay_visible(result_of, shape):
    labels = 1 + (np.arange(np.prod(shape)) >= np.prod(shape) / 2).reshape(shape)
    picture = PIL.Image.open(png(result_of(labels)))
    assert min(map(int, picture.info[LABELLED_BOX].split()[2:])) >= 12
    assert max(picture.size) < 1100


@pytest.mark.parametrize("shape", [(10_000, 20_000), (600, 600, 600)])
def test_a_huge_image_is_never_copied(result_of, shape):
    small = result_of(HALVES)
    labels = np.broadcast_to(np.arange(shape[-1], dtype=np.uint16).clip(1, 2).astype("u1"), shape)
    job = replace(small.job, image=replace(small.image, array=labels))
    huge = replace(small, labels=labels, job=job)
    vars(huge)["clusters"] = small.clusters
    tracemalloc.start()
    png(huge)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < labels.size / 10


@pytest.mark.parametrize("blobs", [[(3, 70, 11)], [(5, 5, 5), (90, 90, 90)]])
def test_every_plane_meets_a_small_or_split_mask(result_of, blobs):
    labels = np.zeros((101, 101, 101), np.uint8)
    for blob in blobs:
        labels[blob] = 1
    slicer = Slicer(result_of(labels))
    assert all(labels.take(slicer.middle(plane), plane.axis).any() for plane in slicer.planes)


def test_255_clusters_have_their_own_colours_and_a_short_legend(result_of):
    result = result_of(np.minimum(np.arange(1, 301), 255).reshape(15, 20))
    listed, rest = legend_of(result.clusters)
    assert len(np.unique(palette(), axis=0)) == 256
    assert (len(listed), listed[-1].label, rest) == (15, 255, "and 240 smaller")
    assert PIL.Image.open(png(result)).height < 400


def test_lightness_rises_along_the_ramp_and_the_first_three_labels():
    luma = (0.2126, 0.7152, 0.0722)
    assert (np.diff(ramp()[::4] @ luma) > 0).all()
    assert (np.diff(palette()[:4] @ luma) > 15).all()


def test_sizes_and_numbers(result_of):
    flat, solid = result_of(HALVES), result_of([HALVES] * 2, affine=np.diag([1, 2, 3, 1]))
    assert amount(flat.clusters[0].count, flat.clusters) == "50.0%"
    assert amount(solid.clusters[0].count, solid.clusters) == "28.8 mL"
    assert [counted(n, "iteration") for n in (1, 2)] == ["1 iteration", "2 iterations"]
    assert [number(n) for n in (1234.5, 0.01234, 3e-9, 0)] == ["1,234", "0.0123", "3e-09", "0"]
    assert [number(n, 80) for n in (-0.001, 100, 33.33)] == ["0", "100", "33.3"]


def test_the_overlay_loads_no_heavy_library():
    code = (
        "import sys, segfcm.view; assert not {'numpy', 'PIL'} & set(sys.modules);"
        "segfcm.view.write_overlay;"
        "assert not {'matplotlib', 'scipy', 'nibabel', 'jinja2', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
