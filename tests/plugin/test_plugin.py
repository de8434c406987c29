"""The plug-in in a real napari window. Without a screen, run `xvfb-run pytest tests/plugin`."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pytest

import segfcm
from segfcm.progress import stage

napari = pytest.importorskip("napari")
if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    pytest.skip("napari needs a screen", allow_module_level=True)

import npe2  # noqa: E402
from qtpy.QtCore import QPoint, Qt  # noqa: E402
from qtpy.QtTest import QTest  # noqa: E402
from qtpy.QtWidgets import QApplication, QFileDialog  # noqa: E402

SAMPLES = Path(__file__).parents[2] / "sample_data"
Z, Y, X = np.indices((9, 90, 120))
LEFT, RIGHT = (np.sqrt(9 * (Z - 4) ** 2 + (Y - 35) ** 2 + (X - x) ** 2) < 18 for x in (32, 88))
VOLUME = (60 + 100 * (LEFT | RIGHT) + np.random.default_rng(0).normal(0, 6, X.shape)).astype("u1")


@pytest.fixture(autouse=True)
def plugins():
    """Only a window looks for plug-ins by itself."""
    npe2.PluginManager.instance().discover()


@pytest.fixture
def viewer():
    viewer = napari.Viewer()
    viewer.window.resize(1200, 800)
    yield viewer
    viewer.close()


@pytest.fixture
def panel(viewer, monkeypatch):
    # Qt would only print what a slot raises.
    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: raised.append(error))
    yield viewer.window.add_plugin_dock_widget("segfcm", "Segment")[1]
    assert not raised


@pytest.fixture
def picture(tmp_path):
    PIL.Image.fromarray(VOLUME[4]).save(tmp_path / "two discs.png")
    return tmp_path / "two discs.png"


@pytest.fixture
def scan(tmp_path):
    nibabel.save(nibabel.Nifti1Image(VOLUME.T, np.diag([0.5, 0.5, 1.5, 1])), tmp_path / "balls.nii")
    return tmp_path / "balls.nii"


def settle(panel):
    deadline, calm = time.monotonic() + 240, 0
    while calm < 3:
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.01)
        calm = 0 if panel.worker.busy else calm + 1


def press(panel, text):
    QTest.mouseClick(panel.buttons[text], Qt.MouseButton.LeftButton)
    settle(panel)


def drag(viewer, panel, label, *voxels):
    """Paint with the mouse, through voxels of the slice that is shown."""
    layer, canvas = viewer.layers.selection.active, viewer.window._qt_viewer.canvas
    layer.selected_label = label
    camera = viewer.scene.camera
    middle = np.array([canvas.native.height(), canvas.native.width()]) / 2
    world = np.array([layer.data_to_world(voxel)[-2:] for voxel in voxels])
    places = (world - camera.center[-2:]) * camera.zoom + middle
    points = [QPoint(round(x), round(y)) for y, x in places]
    QTest.mousePress(canvas.native, Qt.MouseButton.LeftButton, pos=points[0])
    for point in points[1:]:
        QTest.mouseMove(canvas.native, point)
        QTest.qWait(100)  # napari handles moves at a limited rate.
    QTest.mouseRelease(canvas.native, Qt.MouseButton.LeftButton, pos=points[-1])
    settle(panel)


def differs(viewer, expected):
    return np.mean((viewer.layers["labels"].data == 2) != expected)


def save(panel, folder, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    press(panel, "Save…")


def test_open_run_paint_update_and_save(viewer, panel, scan, tmp_path, monkeypatch):
    (layer,) = viewer.open(scan, plugin="segfcm")
    assert np.abs(layer.scale).tolist() == [1.5, 0.5, 0.5] and str(layer.units[0]) == "millimeter"
    panel.form.fields["clusters"].setText("2")
    panel.form.fields["preset"].setCurrentText("scan")
    press(panel, "Run")
    assert differs(viewer, LEFT | RIGHT) < 0.002
    assert (viewer.layers["membership 2"].data == panel.result.memberships[1]).all()

    press(panel, "Paint corrections")
    drag(viewer, panel, 1, (4, 35, 76), (4, 35, 88), (4, 35, 100))
    assert viewer.layers["corrections"].data[4, 35, 77:100].all()
    assert differs(viewer, LEFT) < 0.002
    assert viewer.layers.selection.active.mode == "paint"

    save(panel, tmp_path / "out", monkeypatch)
    command = shlex.split(panel.status.text().splitlines()[-1])
    subprocess.run([sys.executable, "-m", *command, "-o", tmp_path / "again"], check=True)
    assert (segfcm.read(tmp_path / "again/labels.nii.gz").array == panel.result.labels).all()

    viewer.layers["corrections"].undo()
    settle(panel)
    assert differs(viewer, LEFT | RIGHT) < 0.002


def test_seeds_cut_out_and_a_saved_result_is_taken_up_again(viewer, panel, picture, monkeypatch):
    viewer.open(picture, plugin="segfcm")
    press(panel, "Paint seeds")
    drag(viewer, panel, 2, (35, 24), (35, 40))
    assert panel.result is None and "label 1" in panel.status.text()
    drag(viewer, panel, 1, (8, 10), (8, 60), (70, 60), (70, 10))
    assert differs(viewer, LEFT[4]) < 0.002
    save(panel, folder := picture.with_name("out"), monkeypatch)

    del viewer.layers[1:]
    viewer.open(folder, plugin="segfcm")
    settle(panel)
    assert differs(viewer, LEFT[4]) < 0.002 and viewer.layers["seeds"].data.max() == 2
    press(panel, "Paint seeds")
    drag(viewer, panel, 2, (35, 80), (35, 96))
    assert differs(viewer, (LEFT | RIGHT)[4]) < 0.004
    save(panel, folder, monkeypatch)
    assert "Saved" in panel.status.text() and len(viewer.layers) == 5


@pytest.mark.parametrize("name", ["brain.dcm", "phantom.nii.gz", "photo.jpg"])
def test_a_result_folder_lies_on_its_input(tmp_path, name):
    viewer = napari.components.ViewerModel()
    result = segfcm.segment(SAMPLES / name, preset="scan", clusters=3, maps=["uncertainty"])
    image, *layers = viewer.open([SAMPLES / name, result.save(tmp_path / "out")], plugin="segfcm")
    assert len(layers) == 5
    assert (viewer.layers["labels"].data == result.labels).all()
    np.testing.assert_allclose(viewer.layers["membership 3"].data, result.memberships[2], atol=1e-3)
    for layer in layers:
        np.testing.assert_allclose(
            layer.data_to_world(far := [9] * layer.ndim), image.data_to_world(far)
        )


def test_each_series_of_a_folder_and_the_first_of_several_volumes_are_opened(tmp_path):
    for name in ("brain.dcm", "head_ct.dcm"):
        shutil.copy(SAMPLES / name, tmp_path)
    series = napari.components.ViewerModel().open(tmp_path, plugin="segfcm")
    assert sorted(layer.data.shape for layer in series) == [(256, 256), (512, 512)]
    volumes = np.stack([VOLUME.T, VOLUME.T // 2], axis=-1)
    nibabel.save(nibabel.Nifti1Image(volumes, np.eye(4)), tmp_path / "echoes.nii")
    (first,) = napari.components.ViewerModel().open(tmp_path / "echoes.nii", plugin="segfcm")
    assert (first.data == VOLUME).all()


def test_the_front_is_up_and_the_patient_s_right_is_on_the_left(scan):
    (layer,) = napari.components.ViewerModel().open(scan, plugin="segfcm")
    _, down, rightward = np.subtract(layer.data_to_world((0, 1, 1)), layer.data_to_world((0, 0, 0)))
    assert down < 0 and rightward < 0


def test_a_layer_from_elsewhere_keeps_its_scale_and_its_own_strokes(viewer, panel):
    viewer.add_image(VOLUME[4], name="one", scale=(2, 2), units="um")
    panel.form.fields["clusters"].setText("2")
    press(panel, "Paint corrections")
    drag(viewer, panel, 1, (35, 76), (35, 100))
    np.testing.assert_allclose(panel.result.image.spacing, 0.002)
    viewer.add_image(VOLUME[4], name="other", scale=(2, 2), units="um")
    press(panel, "Run")
    assert panel.result.corrections is None


def test_a_wrong_setting_is_explained_in_the_panel(viewer, panel, picture):
    viewer.open(picture, plugin="segfcm")
    panel.form.fields["clusters"].setText("<b>many")
    press(panel, "Run")
    assert "clusters cannot be '<b>many'" in panel.status.text() and panel.result is None


def test_a_run_shows_its_stage_off_the_gui_thread_and_stops_on_cancel(viewer, panel, monkeypatch):
    go_on, ended, reached = threading.Event(), threading.Event(), []

    def slow(*_, **__):
        try:
            stage("Denoising")
            go_on.wait(60)
            stage("Clustering")
            reached.append(True)
        finally:
            ended.set()

    monkeypatch.setattr(segfcm, "segment", slow)
    viewer.add_image(VOLUME)
    panel.run()
    while panel.status.text() != "Denoising" and not ended.is_set():
        QApplication.processEvents()
    assert panel.progress.isVisible()
    press(panel, "Cancel")
    go_on.set()
    assert ended.wait(60) and not reached
    assert panel.status.text() == "Cancelled." and len(viewer.layers) == 1


def test_the_manifest_is_valid():
    npe2.PluginManifest.from_distribution("segfcm").validate_imports()
