"""Seeds and corrections through `segment`, from files, and in a saved result."""

import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest

import segfcm
from segfcm import InputError, segment
from segfcm.palette import palette

Y, X = np.indices((120, 160))
LEFT, RIGHT = np.hypot(Y - 60, X - 45) < 22, np.hypot(Y - 60, X - 115) < 22
IMAGE = (60 + 100 * (LEFT | RIGHT) + np.random.default_rng(0).normal(0, 8, Y.shape)).astype("u1")


def seeds(ground=1, thing=2):
    drawn = np.zeros(IMAGE.shape, np.uint8)
    drawn[59:62, 35:55] = thing
    drawn[20:100, 79:82] = drawn[20:23, 15:80] = drawn[97:100, 15:80] = ground
    return drawn


def correction(label=1):
    drawn = np.zeros(IMAGE.shape, np.uint8)
    drawn[59:62, 102:128] = label
    return drawn


def assert_left_disc(found):
    assert np.mean(found != LEFT) < 0.002


@pytest.fixture
def path(tmp_path):
    PIL.Image.fromarray(IMAGE).save(tmp_path / "discs.png")
    return tmp_path / "discs.png"


@pytest.mark.parametrize(
    "settings",
    [{}, {"clusters": 2}, {"method": "flicm"}, {"denoise": "median"}, {"preset": "texture"}],
)
def test_two_kinds_of_seeds_cut_out_the_marked_object(settings):
    result = segment(IMAGE, seeds=seeds(), **settings)
    assert np.mean((result.labels == 2) != LEFT) < 0.01
    np.testing.assert_allclose(result.memberships.sum(axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(result.centers[:, 0], [60, 160], atol=4)


def test_a_setting_of_the_fit_takes_effect():
    plain, other = (segment(IMAGE, seeds=seeds(), **more) for more in ({}, {"m": 3}))
    assert not np.array_equal(plain.memberships, other.memberships)


@pytest.mark.parametrize(("ground", "thing", "label"), [(2, 1, 1), (128, 255, 2), (255, 1, 1)])
def test_the_object_may_have_either_number(ground, thing, label):
    result = segment(IMAGE, seeds=seeds(ground, thing))
    assert_left_disc(result.labels == label)
    assert (result.seeds == seeds(3 - label, label)).all()


def test_three_clusters_teach_the_classes_everywhere():
    image = IMAGE + 90 * (Y > 108).astype("u1") * 2
    assert (segment(image, seeds=seeds(), clusters=3).labels[RIGHT] == 2).mean() > 0.95


def test_the_ground_may_be_marked_in_the_air_around_a_scan():
    result = segment(IMAGE * (LEFT | RIGHT), seeds=seeds())
    assert_left_disc(result.labels == 2)
    assert result.labels.all()


def test_the_model_of_a_cut_gives_two_intensities(tmp_path):
    model = segment(IMAGE, seeds=seeds()).save_model(tmp_path / "model.json")
    assert np.mean((segment(IMAGE, model=model).labels == 2) != (LEFT | RIGHT)) < 0.005


def test_a_correction_mends_its_patch_and_changes_no_other_membership():
    before = segment(IMAGE, preset="scan", clusters=2)
    after = segment(IMAGE, preset="scan", clusters=2, corrections=correction())
    assert_left_disc(after.labels == 2)
    assert (after.memberships[..., :80] == before.memberships[..., :80]).all()
    assert (after.memberships.argmax(axis=0) + 1 == after.labels).all()
    assert after.clusters[1].count == np.count_nonzero(after.labels == 2)


def test_a_correction_leaves_seeds_alone():
    drawn = np.zeros(IMAGE.shape, np.uint8)
    drawn[50, 35:55] = 1
    result = segment(IMAGE, seeds=seeds(), corrections=drawn)
    assert (result.labels[seeds() == 2] == 2).all() and (result.labels[drawn > 0] == 1).all()


def test_a_correction_of_an_unknown_label_is_refused():
    with pytest.raises(InputError, match="hold 255, but the labels are 1 to 2"):
        segment(IMAGE, clusters=2, corrections=correction(255))


def painted(ground, drawn, colours):
    sheet = ground.resize((640, 480), PIL.Image.Resampling.NEAREST)
    for number, colour in enumerate(colours, 1):
        cover = PIL.Image.fromarray(drawn == number).resize(sheet.size).convert("L")
        sheet.paste(colour, mask=cover.rotate(1))
    return sheet.reduce(4)


@pytest.mark.parametrize("name", ["copy.png", "copy.jpg", "copy.gif", "layer.png", "layer.tif"])
def test_painted_seeds(path, name):
    ground = PIL.Image.open(path).convert("RGB")
    if name.startswith("layer"):
        ground = PIL.Image.new("RGBA", ground.size)
    painted(ground, seeds(), ["blue", "red"]).save(file := path.with_name(name))
    result = segment(path, seeds=file)
    assert_left_disc(result.labels == 2)
    assert any("as 1" in note for note in result.warnings)


def test_seeds_as_an_rgba_array():
    layer = np.array(painted(PIL.Image.new("RGBA", (160, 120)), seeds(), ["black", "white"]))
    assert_left_disc(segment(IMAGE, seeds=layer).labels == 2)


@pytest.mark.parametrize("colour", ["blue", tuple(palette()[1].tolist())])
def test_a_correction_painted_in_its_label_s_colour(path, colour):
    ground = PIL.Image.open(path).convert("RGB")
    painted(ground, correction(), [colour]).save(file := path.with_name("mended.png"))
    result = segment(path, preset="scan", clusters=2, corrections=file)
    assert_left_disc(result.labels == 2)
    assert set(np.unique(result.corrections)) == {0, 1}


def test_a_drawing_of_another_size_is_refused(path):
    PIL.Image.fromarray(seeds()[::2, ::2]).save(file := path.with_name("small.png"))
    with pytest.raises(InputError, match=r"small.png has shape \(60, 80\)"):
        segment(path, seeds=file)


def test_a_saved_result_keeps_its_strokes_and_repeats_in_place(path):
    drawn = np.zeros(IMAGE.shape, np.uint8)
    drawn[58:62, 105:125] = 2
    first = segment(path, seeds=seeds(), corrections=drawn)
    folder = first.save(path.with_name("out"))
    for _ in range(2):
        again = segfcm.segment(path, preset=folder / "result.json")
        np.testing.assert_array_equal(again.memberships, first.memberships)
        again.save(folder)
    assert (segfcm.read(folder / "drawn_corrections.png").array == drawn).all()
