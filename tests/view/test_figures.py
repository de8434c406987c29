import io
import sys
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from matplotlib import pyplot

import segfcm
from segfcm import view
from segfcm.palette import palette

HALVES = np.repeat([[1, 2]], 40, axis=1).repeat(60, axis=0)


@pytest.fixture(autouse=True)
def _closing():
    yield
    pyplot.close("all")


def drawn_at(ax, x, y):
    """The colour on the canvas at a point in data coordinates."""
    ax.figure.canvas.draw()
    column, row = ax.transData.transform((x, y)).astype(int)
    return np.asarray(ax.figure.canvas.buffer_rgba())[-row, column, :3]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["overlay", "contours", "input", "uncertainty", "misfit"])
def test_a_volume_gets_three_marked_planes_at_one_scale(phantom, kind):
    axes = phantom.plot(kind)
    axes[0].figure.canvas.draw()
    assert [ax.get_title().split(",")[0] for ax in axes] == ["axial", "coronal", "sagittal"]
    assert {text.get_text() for text in axes[0].texts} == set("RLAP")
    scales = [ax.transData.get_matrix()[0, 0] for ax in axes]
    assert scales == pytest.approx([scales[0]] * 3, rel=0.02)


def test_it_draws_on_given_axes_in_the_pixels_of_a_picture(result_of):
    _, ax = pyplot.subplots()
    assert result_of(HALVES).plot("labels", ax=ax) is ax
    assert (ax.get_xlim(), ax.get_ylim(), list(ax.texts)) == ((-0.5, 79.5), (59.5, -0.5), [])
    assert np.array_equal([drawn_at(ax, x, 30) for x in (38, 41)], palette()[1:3])
    assert len(pyplot.get_fignums()) == 1


def test_contours_follow_the_border(result_of):
    labels = np.ones((60, 80))
    labels[10:20, 30:50] = 2
    box = result_of(labels).plot("contours").collections[0].get_paths()[0].get_extents()
    assert box.extents == pytest.approx([29.5, 9.5, 49.5, 19.5], abs=0.1)


def test_a_chosen_slice(phantom):
    assert phantom.plot(plane="Coronal", index=-1).get_title() == "coronal, y = 79"
    assert phantom.plot(plane="x").get_title().startswith("sagittal")


def test_memberships_and_maps_show_their_values(result_of):
    result = result_of(HALVES)
    axes = result.plot("memberships")
    assert [ax.images[0].get_array()[0, 0] for ax in axes] == [1, 0]
    named = replace(result, maps={"bias_field": HALVES * 0.9})
    assert named.plot("map", values="bias_field").images[0].get_clim() == (0.9, 1.8)
    assert result.plot("map", values=HALVES == 2).images[0].get_array()[0, -1] == 1


def test_the_histogram_holds_the_mask_and_marks_the_centres(head_ct):
    ax = head_ct.plot("histogram")
    assert [line.get_xdata()[0] for line in ax.lines] == head_ct.centers[:, 0].tolist()
    assert ax.patches[-1].get_data().values.sum() == pytest.approx(100, abs=1.1)
    assert ax.get_xlabel() == "intensity (HU)"


def test_convergence_and_counts(phantom):
    assert tuple(phantom.plot("convergence").lines[0].get_ydata()) == phantom.record.objectives
    scored = replace(phantom, record=replace(phantom.record, count_scores={2: 0.3, 3: 0.1}))
    assert list(scored.plot("counts").lines[0].get_ydata()) == [0.3, 0.1]


def test_stages(samples):
    result = segfcm.segment(
        samples / "phantom.nii.gz", preset="scan", clusters=3, illumination="bias-field"
    )
    axes = result.plot("stages")
    assert [ax.get_title() for ax in axes[0]] == ["input", "denoised", "corrected"]
    assert axes[1, 1].images[0].get_array().std() > 0


def test_compare_shows_one_slice_of_all(phantom):
    shifted = replace(phantom, labels=np.roll(phantom.labels, 12, axis=0))
    axes = view.compare({"a": phantom, r"$\b$": shifted}, "input")
    axes[0].figure.canvas.draw()
    assert [ax.get_title() for ax in axes] == ["a", r"$\b$"]
    assert np.allclose(*(ax.images[0].get_array().astype(int) for ax in axes), atol=20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pie"}, "choose from overlay"),
        ({"plane": "oblique"}, "axial, coronal, sagittal"),
        ({"index": 40}, "0 to 39"),
        ({"channel": 1}, "no channel 1"),
        ({"opacity": 50}, "0 to 1"),
        ({"window": (80, 0)}, "low end first"),
        ({"kind": "map", "values": "bias_field"}, "it has none"),
        ({"kind": "memberships", "clusters": [0]}, "1 to 3"),
        ({"kind": "memberships", "ax": [None]}, "needs 3 axes"),
        ({"kind": "counts"}, "clusters='auto'"),
    ],
)
def test_wrong_options_are_explained_and_leave_no_empty_figure(phantom, options, message):
    with pytest.raises(segfcm.InputError, match=message):
        phantom.plot(**options)
    assert not pyplot.get_fignums()


def test_each_control_of_the_viewer_changes_the_picture(phantom):
    pytest.importorskip("ipywidgets")
    picture, side = phantom.explore().children
    controls = {each.description: each for each in side.children}
    seen, start = {bytes(picture.value)}, controls["slice"].value
    changes = [("plane", "coronal"), ("slice", 60), ("opacity", 1), ("cluster", 2)]
    for name, value in [*changes, ("show", "membership"), ("show", "uncertainty")]:
        controls[name].value = value
        assert bytes(picture.value) not in seen, name
        seen.add(bytes(picture.value))
    assert (controls["slice"].max, controls["slice"].value) == (79, 60)
    controls["plane"].value = "axial"
    assert (controls["slice"].max, controls["slice"].value) == (39, start)
    controls["plane"].value = "coronal"
    assert controls["slice"].value == 60
    width, height = PIL.Image.open(io.BytesIO(picture.value)).size
    assert width / height == pytest.approx(128 / 120, abs=0.01)


def test_the_viewer_names_its_extra(phantom, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with pytest.raises(segfcm.InputError, match="'notebook' extra"):
        phantom.explore()
