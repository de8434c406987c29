"""Take the screenshot for docs/napari.md: `xvfb-run -s "-screen 0 1600x1000x24" python THIS`."""

from itertools import pairwise
from pathlib import Path

import napari
import PIL.Image
from qtpy.QtTest import QTest

HERE = Path(__file__).parent
SAMPLE = HERE.parents[1] / "sample_data" / "photo.jpg"


def wait(panel):
    QTest.qWait(200)
    while panel.worker.busy:
        QTest.qWait(50)


def stroke(layer, label, *points):
    layer.selected_label = label
    with layer.block_history():
        for start, end in pairwise(points):
            for step in range(101):
                layer.paint(
                    [a + (b - a) * step / 100 for a, b in zip(start, end, strict=True)], label
                )


viewer = napari.Viewer()
viewer.window.resize(1280, 720)
panel = viewer.window.add_plugin_dock_widget("segfcm", "Segment")[1]
viewer.open(SAMPLE, plugin="segfcm")
panel.paint("seeds")
seeds = viewer.layers["seeds"]
stroke(seeds, 2, (250, 110), (330, 180), (350, 290), (270, 420), (170, 450))
stroke(seeds, 2, (45, 250), (140, 290), (250, 280))
stroke(seeds, 2, (90, 408), (150, 398))
stroke(seeds, 1, (30, 130), (180, 30), (330, 70), (385, 190))
stroke(seeds, 1, (30, 460), (200, 550), (330, 490), (390, 400))
wait(panel)
viewer.reset_view()
QTest.qWait(300)
shot = PIL.Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
shot.quantize(256, dither=PIL.Image.Dither.NONE).save(HERE / "napari.png", optimize=True)
viewer.close()
