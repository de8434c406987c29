import base64
import io
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

import segfcm
from segfcm import view
from segfcm.palette import LESION_COLOUR, palette, ramp, structure_palette
from segfcm.parallel import limit_threads
from segfcm.view import voxels
from segfcm.view.slicer import Slicer

SCRIPT = "<script>alert(1)<∕script><img src=x onerror=alert(2)>"  # noqa: RUF001
HALVES = np.repeat([[1, 2]], 40, axis=1).repeat(60, axis=0)


@pytest.fixture
def show(tmp_path):
    def show(page, result):
        view.write_report(tmp_path / "report.html", result)
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    return show


def canvas(page, number):
    """RGBA. Plane k has its input on canvas 2k, and its overlay on 2k + 1."""
    url = page.locator("canvas").nth(number).evaluate("canvas => canvas.toDataURL()")
    return np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))).astype(int)


def painted(page, number, colour):
    return (canvas(page, number) == (*colour, 255)).all(axis=2)


def spot(page, number=0, x=0.5, y=0.5):
    box = page.locator(".stage").nth(number).bounding_box()
    return round(box["x"] + x * box["width"]), round(box["y"] + y * box["height"])


def readout(page):
    texts = "all => Object.fromEntries(all.map(each => [each.dataset.read, each.textContent]))"
    return page.locator("[data-read]").evaluate_all(texts)


def voxel(page):
    """The array index that the readout names."""
    return tuple(map(int, readout(page)["voxel"].split(",")))[::-1]


def turn_wheel(page, distance, times=1):
    for _ in range(times):
        page.mouse.wheel(0, distance)
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def test_the_numbers_of_a_voxel_are_the_saved_ones(page, show, result_of):
    random = np.random.default_rng(0)
    memberships = np.moveaxis(random.dirichlet(np.ones(7), (12, 14, 16)), -1, 0).astype("f4")
    values = random.integers(-1000, 70_000, (12, 14, 16))
    result = result_of(memberships.argmax(axis=0) + 1, values, np.diag([2.0, 3, 4, 1]))
    show(page, result := replace(result, memberships=memberships))
    for number, x, y in zip([0, 1, 2] * 3, *random.uniform(0.3, 0.7, (2, 9)), strict=True):
        page.mouse.move(*spot(page, number, x, y))
        at, shown = voxel(page), readout(page)
        assert float(shown["value"]) == values[at]
        assert shown["world"] == f"{2 * at[2]}.0, {3 * at[1]}.0, {4 * at[0]}.0"
        assert shown["label"] == f"cluster {result.labels[at]}"
        assert float(shown["uncertainty"]) == pytest.approx(result.uncertainty()[at], abs=0.01)
        numbers = [float(shown[str(label)]) for label in range(1, 8)]
        assert numbers == pytest.approx(memberships[:, *at], abs=0.01)


def test_a_value_that_is_not_held_as_a_number_says_so(page, show, result_of, monkeypatch):
    monkeypatch.setattr(voxels, "_EXACT_EVERYWHERE", 0)
    labels, values = HALVES.copy(), np.where(HALVES == 1, 0.123, 0.3)
    labels[:20], values[:20] = 0, 0.2
    show(page, result_of(labels, values))
    page.mouse.move(*spot(page, 1, 0.3, 0.7))
    assert readout(page)["value"].strip() == "0.123"
    page.mouse.move(*spot(page, 1, 0.3, 0.15))
    assert (readout(page)["value"].strip(), readout(page)["1"]) == ("≈ 0.2", "\N{EN DASH}")
    monkeypatch.setattr(voxels, "_MOST_BYTES", 0)
    show(page, result_of(labels, values)).mouse.move(*spot(page, 1, 0.3, 0.7))
    assert readout(page)["value"].strip() == "≲ 0.12"


def test_one_clusters_membership_is_a_map(page, show, result_of):
    second = np.where(HALVES == 1, 0.2, 1).astype("f4")
    show(page, replace(result_of(HALVES), memberships=np.array([1 - second, second])))
    page.get_by_label("Opacity").fill("1")
    page.select_option("#mode", label="cluster 2")
    left, right = (painted(page, 3, ramp()[level]).sum() for level in (50, 255))
    assert left == pytest.approx(right, rel=0.01) and left > 50_000


def test_the_page_draws_what_python_draws(page, show, result_of):
    blocks = np.random.default_rng(0).integers(1, 4, (4, 5, 6))
    affine = np.array([[0, 0, -2, 0], [1, 0, 0, 0], [-0.3, -1.5, 0, 0], [0, 0, 0, 1]])
    names = ("white matter", "grey matter", "CSF")
    result = result_of(np.kron(blocks, np.ones((6, 6, 6))), affine=affine, tissues=names)
    show(page, result).get_by_label("Opacity").fill("1")
    slicer = Slicer(result)
    for number, plane in enumerate(slicer.planes):
        under, over = canvas(page, 2 * number), canvas(page, 2 * number + 1)
        rows, columns = np.nonzero(over[..., 3])
        box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        at, size = (plane, slicer.middle(plane), 10), over[box].shape[1::-1]
        labels, grey = (draw(*at).resize(size, 0) for draw in (slicer.labels, slicer.input))
        assert (over[box][..., :3] == palette(names)[labels]).mean() > 0.95
        assert np.abs(under[box][..., 0] - grey).mean() < 6


def test_zoom_keeps_the_voxel_under_the_pointer_and_a_drag_pans(page, show, phantom):
    show(page, phantom)
    x, y = spot(page, 0, 0.4, 0.4)
    page.mouse.move(x, y)
    before = voxel(page)
    page.keyboard.down("Control")
    turn_wheel(page, -120, 6)
    page.keyboard.up("Control")
    assert float(page.inner_text("#zoom")[:-1]) > 4
    assert voxel(page) == before
    page.mouse.down()
    page.mouse.move(x + 90, y + 60, steps=2)
    page.mouse.up()
    assert voxel(page) == before
    page.mouse.move(x, y)
    assert voxel(page) != before
    page.keyboard.press("0")
    assert voxel(page) == before


def test_the_readout_follows_the_wheel_and_a_trackpad_moves_gently(page, show, phantom):
    show(page, phantom)
    page.mouse.move(*spot(page))
    start = voxel(page)[0]
    turn_wheel(page, 120)
    assert voxel(page)[0] == start + 1
    turn_wheel(page, -4, 15)
    assert voxel(page)[0] == start
    page.get_by_label("axial slice").fill("38")
    turn_wheel(page, 120)
    assert (voxel(page)[0], readout(page)["label"]) == (39, "outside the mask")
    assert page.evaluate("scrollY") == 0


def test_a_click_puts_one_crosshair_in_all_planes(page, show, phantom):
    show(page, phantom)
    assert page.locator(".crosshair:not([hidden])").count() == 0
    page.mouse.click(*spot(page, 0, 0.25, 0.4))
    at = voxel(page)
    assert at[2] > 40  # The left of the axial picture is the patient's right, where x is large.
    assert tuple(map(int, page.locator("figcaption output").all_inner_texts())) == at
    boxes = "all => all.map(each => each.getBoundingClientRect()).map(box => [box.x, box.y])"
    places = page.locator(".crosshair:not([hidden])").evaluate_all(boxes)
    assert len(places) == 3
    for place in places:
        page.mouse.move(*map(round, place))
        assert voxel(page) == at


def test_outlines_are_bold_and_go_with_their_tick(page, show, result_of):
    show(page, result_of(HALVES)).select_option("#mode", "outlines")
    first, second = (painted(page, 3, colour) for colour in palette()[1:3])
    middle = np.s_[len(first) // 2, first.shape[1] // 4 : -first.shape[1] // 4]
    assert (first | second)[middle].sum() == 4
    page.uncheck("#show-2")
    assert np.array_equal(canvas(page, 3)[..., 3] > 0, first)


def test_o_toggles_the_overlay_and_nothing_else(page, show, phantom):
    show(page, phantom)
    page.keyboard.press("Shift+O")
    assert not page.is_checked("#overlay") and not canvas(page, 1).any()
    page.focus("#mode")
    page.keyboard.press("o")
    assert page.is_checked("#overlay") and canvas(page, 1).any()
    assert page.input_value("#mode") == "labels"


def test_the_keyboard_alone_reads_a_voxel(page, show, phantom):
    show(page, phantom).focus("#zoom-in")
    for key in ("Tab", "ArrowUp"):
        page.keyboard.press(key)
    z, y, x = voxel(page)
    for key in ("ArrowLeft", "Shift+ArrowUp", "PageDown"):
        page.keyboard.press(key)
    assert voxel(page) == (z + 1, y + 10, x + 1)
    assert readout(page)["label"] == f"cluster {phantom.labels[voxel(page)]}"


@pytest.mark.parametrize("width", [390, 640])
def test_a_narrow_window_shows_all_together_and_still_scrolls(phone, show, phantom, width):
    phone.set_viewport_size({"width": width, "height": 664})
    show(phone, replace(phantom, warnings=("A warning. " * 9,)))
    phone.touchscreen.tap(*spot(phone))
    assert readout(phone)["label"] == f"cluster {phantom.labels[voxel(phone)]}"
    for part in ("#tools", ".chosen .stage", "#legend", "#readout"):
        box = phone.locator(part).bounding_box()
        assert box["y"] >= 0 and box["y"] + box["height"] <= 664
    assert phone.locator(".chosen .stage").bounding_box()["height"] > 240
    overflowing = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert phone.locator("html, #readout dd, .scroll").evaluate_all(overflowing) == 0
    phone.select_option("#plane", "sagittal")
    assert phone.get_by_label("sagittal slice").is_visible()
    phone.mouse.move(*spot(phone, 2))
    turn_wheel(phone, 120)
    phone.wait_for_function("scrollY > 0")


def test_two_fingers_zoom_and_one_scrolls_the_page(phone, show, phantom):
    x, y = spot(show(phone, phantom))
    screen = phone.context.new_cdp_session(phone)

    def touch(*frames):
        kinds = ["touchStart", *["touchMove"] * (len(frames) - 1), "touchEnd"]
        for kind, fingers in zip(kinds, [*frames, []], strict=True):
            points = [{"x": x + dx, "y": y + dy} for dx, dy in fingers]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch(*([(-apart, 0), (apart, 0)] for apart in (30, 60, 90)))
    assert float(phone.inner_text("#zoom")[:-1]) == pytest.approx(3, abs=0.2)
    phone.tap("#zoom")
    touch(*([(0, down)] for down in (60, 20, -20, -60)))
    phone.wait_for_function("scrollY > 0")


def test_structures_lesions_and_objects_are_drawn_and_read(page, show, result_of):
    objects = np.zeros(HALVES.shape, "u4")
    objects[10:50, 45:75] = 70_000
    lesions = np.where(HALVES == 1, 0.5001, 0.5).astype("f4")
    maps = {"structures": np.where(HALVES == 1, 17, 53), "lesions": lesions, "objects": objects}
    show(page, replace(result_of(HALVES), maps=maps)).get_by_label("Opacity").fill("1")
    drawn = (canvas(page, 3)[..., 3] > 0).sum()
    assert painted(page, 3, LESION_COLOUR).sum() / drawn == pytest.approx(0.5, abs=0.01)
    assert 0 < painted(page, 3, (255, 255, 255)).sum() / drawn < 0.01
    page.mouse.move(*spot(page, 1, 0.7))
    assert readout(page)["label"] == "cluster 2, Right-Hippocampus, object 70000"
    assert readout(page)["lesions"] == "0.50"
    for mark in ("lesions", "objects"):
        page.uncheck(f"#show-{mark}")
    page.select_option("#mode", "structures")
    assert painted(page, 3, structure_palette()[17]).sum() == drawn


def test_strokes_are_drawn_until_they_are_unticked(page, show, result_of):
    seeds = np.zeros(HALVES.shape, "u1")
    seeds[10:20, 10:20] = 2
    show(page, replace(result_of(HALVES), seeds=seeds))
    assert painted(page, 3, palette()[2]).any()
    page.uncheck("#show-strokes")
    assert not painted(page, 3, palette()[2]).any()


def test_a_further_channel_can_be_shown_and_read(page, show):
    first, second = np.where(HALVES == 1, 10.0, 20), np.where(HALVES == 1, 700.0, 300)
    show(page, segfcm.segment(first, channel=[second], clusters=2, mask="none"))
    page.mouse.move(*spot(page, 0, 0.3))
    before = canvas(page, 0)[100, 100, 0]
    assert readout(page)["value"].strip() == "10"
    page.keyboard.press("c")
    assert readout(page)["value"].strip() == "700"
    assert canvas(page, 0)[100, 100, 0] > before + 150


def test_a_large_volume_is_thinned_but_keeps_its_slice_numbers(page, show, result_of, monkeypatch):
    monkeypatch.setattr(voxels, "_MOST_VOXELS", 20**3)
    show(page, result_of(np.indices((40, 40, 40))[0] + 1)).get_by_label("z slice").fill("7")
    page.mouse.move(*spot(page))
    assert page.locator("output").first.inner_text() == "14"
    assert (voxel(page)[0], readout(page)["label"]) == (14, "cluster 15")
    assert "thinned" in page.inner_text("footer")


def test_a_colour_picture_with_its_table_warnings_and_settings(page, show, result_of):
    array = np.array([(0, 0, 0), (200, 30, 0), (0, 90, 250)], np.uint8)[HALVES]
    result = result_of(HALVES, array, colour=True, settings={"m": 1.7}, warnings=(SCRIPT,))
    show(page, result).mouse.move(*spot(page, 0, 0.3))
    assert painted(page, 0, (200, 30, 0)).any()
    assert readout(page)["value"].strip() == "200 / 30 / 0"
    row = page.locator("#clusters tbody tr").first.locator("td").all_inner_texts()
    assert [cell.strip() for cell in row] == ["cluster 1", "1", "200 / 30 / 0", "2,400", "50.0%"]
    assert page.inner_text("#warnings") == SCRIPT
    assert "m\t1.7" in page.inner_text("#settings")
    assert "<script" not in result._repr_html_()


def test_the_report_is_the_same_on_any_number_of_threads(phantom, tmp_path, monkeypatch):
    monkeypatch.setattr(voxels, "_EXACT_EVERYWHERE", 0)
    for threads in (1, 3):
        with limit_threads(threads):
            view.write_report(tmp_path / str(threads), phantom)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()
