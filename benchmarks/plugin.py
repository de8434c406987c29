"""From the end of a stroke on a 1-megapixel picture to the new labels on napari's canvas.

xvfb-run python benchmarks/plugin.py
"""

import time

import napari
import numpy as np
from measure import duration, heading, row
from qtpy.QtCore import QEventLoop
from skimage import data, transform

viewer = napari.Viewer()
panel = viewer.window.add_plugin_dock_widget("segfcm", "Segment")[1]
viewer.add_image((255 * transform.resize(data.astronaut(), (1000, 1000))).astype(np.uint8))
loop = QEventLoop()
panel.worker.busy_changed.connect(lambda busy: busy or loop.quit())
panel.run()
loop.exec()
panel.paint("corrections")
times = []
for y in range(200, 800, 100):
    label = panel.result.labels[y, 500] % len(panel.result.clusters) + 1
    viewer.layers["corrections"].data[:] = 0
    viewer.layers["corrections"].paint_polygon([(y, 460), (y, 540), (y + 5, 540)], label)
    start = time.perf_counter()
    loop.exec()
    viewer.window._qt_window.repaint()
    times.append(time.perf_counter() - start)
    assert panel.result.labels[y, 500] == label
heading("The napari plug-in", "Job", "Median time")
row("A correction on 1 megapixel, until it is drawn", duration(np.median(times)))
viewer.close()
