import io
import shutil

import numpy as np
import PIL.Image
import pydicom
import pytest

import segfcm
from segfcm import view
from segfcm.palette import palette
from segfcm.parallel import limit_threads
from segfcm.view import report
from segfcm.view.privacy import without_names
from segfcm.view.slicer import Slicer

SCRIPT = "<script>alert(1)<∕script><img src=x onerror=alert(2)>"  # noqa: RUF001
HALVES = np.repeat([[1, 2]], 40, axis=1).repeat(60, axis=0)


def opened(page, result, folder):
    view.write_report(folder / "report.html", result)
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("body[data-ready]")


def canvas(page, number):
    url = page.locator("canvas").nth(number).evaluate("canvas => canvas.toDataURL()")
    content = page.evaluate("url => [...atob(url.split(',')[1])].map(c => c.charCodeAt(0))", url)
    return np.asarray(PIL.Image.open(io.BytesIO(bytes(content))).convert("RGB")).astype(int)


def look(page, number=0):
    return page.locator(".stage").nth(number).screenshot()


def test_the_controls_change_the_picture(page, phantom, tmp_path):
    opened(page, phantom, tmp_path)
    seen = [look(page)]
    for act in (
        lambda: page.get_by_label("axial slice").fill("8"),
        lambda: page.get_by_label("Opacity").fill("1"),
        lambda: page.get_by_label("cluster 2").uncheck(),
        lambda: page.select_option("#mode", "outlines"),
        lambda: page.select_option("#mode", "uncertainty"),
        lambda: page.uncheck("#overlay"),
    ):
        act()
        seen.append(look(page))
        assert len(set(seen)) == len(seen)
    assert page.locator("figcaption").first.inner_text().strip() == "axial, z = 8"
    # The left of the axial picture is the patient's right, where this volume's x is large.
    stage = page.locator(".stage").first
    box = stage.bounding_box()
    stage.click(position={"x": box["width"] / 4, "y": box["height"] / 2})
    assert int(page.get_by_label("sagittal slice").input_value()) == pytest.approx(48, abs=1)


def test_the_page_draws_what_python_draws(page, result_of, tmp_path):
    blocks = np.random.default_rng(0).integers(1, 4, (4, 5, 6))
    affine = np.array([[0, 0, -2, 0], [1, 0, 0, 0], [-0.3, -1.5, 0, 0], [0, 0, 0, 1]])
    result = result_of(np.kron(blocks, np.ones((6, 6, 6))), affine=affine)
    opened(page, result, tmp_path)
    slicer = Slicer(result)
    for number, plane in enumerate(slicer.planes):
        at = plane, slicer.middle(plane), slicer.scale(720, 720)
        assert (canvas(page, 2 * number + 1) == palette()[slicer.labels(*at)]).mean() > 0.99
        assert np.abs(canvas(page, 2 * number)[..., 0] - slicer.input(*at)).mean() < 2


def test_a_large_volume_is_thinned_but_keeps_its_slice_numbers(
    page, result_of, tmp_path, monkeypatch
):
    monkeypatch.setattr(report, "_MOST_VOXELS", 20**3)
    opened(page, result_of(np.indices((40, 40, 40))[0] + 1), tmp_path)
    page.get_by_label("z slice").fill("7")
    assert page.locator("output").first.inner_text() == "14"
    assert (canvas(page, 1) == palette()[15]).all()
    assert "thinned" in page.inner_text("footer")


def test_a_colour_picture_with_its_table_warnings_and_settings(page, result_of, tmp_path):
    array = np.array([(0, 0, 0), (200, 30, 0), (0, 90, 250)], np.uint8)[HALVES]
    result = result_of(HALVES, array, colour=True, settings={"m": 1.7}, warnings=(SCRIPT,))
    opened(page, result, tmp_path)
    assert canvas(page, 0)[100, 100].tolist() == [200, 30, 0]
    row = page.locator("#clusters tbody tr").first.locator("td").all_inner_texts()
    assert [cell.strip() for cell in row] == ["cluster 1", "1", "200 / 30 / 0", "2,400", "50.0%"]
    assert page.inner_text("#warnings") == SCRIPT
    assert "m\t1.7" in page.inner_text("#settings")
    assert "<script" not in result._repr_html_()


def test_the_report_is_the_same_on_any_number_of_threads(phantom, tmp_path):
    for threads in (1, 3):
        with limit_threads(threads):
            view.write_report(tmp_path / str(threads), phantom)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


def test_no_name_from_a_header_a_path_or_a_warning_gets_in(samples, tmp_path):
    (folder := tmp_path / "Quux, Jane").mkdir()
    header = pydicom.dcmread(samples / "head_ct.dcm")
    header.PatientName, header.PatientID, header.SeriesDescription = "Quux^Jane", "Quux-1", "Quux"
    header.save_as(folder / "Quux Jane.dcm")
    (folder / "Quux Jane 2").write_bytes((samples / "brain.dcm").read_bytes()[:200])
    segfcm.segment(folder / "Quux Jane.dcm").save(tmp_path / "first")
    mask = shutil.copy(tmp_path / "first/labels.nii.gz", tmp_path / "Quux mask.nii.gz")
    choice = {"series": header.SeriesInstanceUID, "deep_model": folder}
    result = segfcm.segment(folder, mask=mask, report=True, **choice)
    with pytest.raises(segfcm.InputError, match="Quux Jane 2") as refusal:
        segfcm.read(folder)
    assert without_names(str(refusal.value)).startswith("its file (file) is ")
    assert any("Quux" in warning for warning in result.warnings)
    for text in ((result.save(tmp_path / "out") / "report.html").read_text(), result._repr_html_()):
        words = " ".join(word for word in text.split() if len(word) < 500)  # not the base 64
        assert "damaged" in words
        assert not any(name in words for name in ("Quux", "Jane", header.SeriesInstanceUID))


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("/data/Doe, Jane 10:30/T1 a.nii.gz: is empty; copy it", "is empty; copy it"),
        (r"C:\Users\Jane Doe\IM1: is empty", "is empty"),
        ("Jane Doe/scans: is empty", "is empty"),
        (
            "/a/Jane Doe/m.nii does not overlap /a/Jane Doe/b.nii in world",
            "* does not overlap * in world",
        ),
        ("/a/Jane Doe does not overlap /a/Jane Doe; register", "* does not overlap *; register"),
        ("/a/b: its file Jane Doe is damaged; copy it", "its file * is damaged; copy it"),
        ("Jane Doe 1 is damaged and was left out.", "* is damaged and was left out."),
        ("slices 3 and 4 (Doe 3 and Doe 5), where others", "slices 3 and 4 (*), where others"),
        ("needs its data file 'Jane Doe.raw'; put it", "needs its data file *; put it"),
        ("is cut (Jane Doe.raw holds fewer than 9 bytes)", "is cut (* holds fewer than 9 bytes)"),
        (
            "a.nii: is cut (it holds fewer voxels); copy it",
            "is cut (it holds fewer voxels); copy it",
        ),
        ("unexpected KeyError in run.py:54: 3", "unexpected KeyError in run.py:54: 3"),
        ("DOE_JANE.MR.0001.IMA was read", "* was read"),
        ("37 slices are 4.5 mm apart. Use --volume.", "37 slices are 4.5 mm apart. Use --volume."),
    ],
)
def test_messages_lose_their_names_and_keep_their_cause(message, shown):
    assert without_names(message) == shown.replace("*", "(file)")
