"""The dock widget: choose an image, run, paint, and save."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari import layers
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFrame,
    QGridLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

import segfcm
from segfcm.config import request
from segfcm.plugin.form import SettingsForm
from segfcm.plugin.layers import RECORD, ROLE, STROKES
from segfcm.plugin.scene import Scene
from segfcm.plugin.worker import Worker
from segfcm.view.words import amount

_HINTS = {
    "seeds": "Paint a stroke in the object with label 2, and strokes around it with label 1.",
    "corrections": "Paint along the middle of a wrong patch, with the label that it should have.",
}


class Panel(QScrollArea):
    """Segments an image layer, and again after each stroke."""

    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.result: segfcm.Result | None = None
        self.worker, self.form = Worker(self), SettingsForm()
        self.images, self.progress = QComboBox(), QProgressBar()
        self.follow, self.status = QCheckBox("Update after each stroke"), QLabel()
        self.buttons: dict[str, QPushButton] = {}
        self._sources: list[layers.Image] = []
        self._pending, self._saving = QTimer(self), False
        self._lay_out()
        # Undoing a stroke sends no `paint` event, so the strokes are compared after any redraw.
        self._strokes: dict[str, Any] = {}
        self._pending.setSingleShot(True)
        self._pending.timeout.connect(self._follow_strokes)
        self.worker.progressed.connect(self.status.setText)
        self.worker.failed.connect(self._report)
        self.worker.busy_changed.connect(self._show_busy)
        self.images.currentIndexChanged.connect(self._forget)
        self.viewer.layers.events.inserted.connect(self._added)
        self.viewer.layers.events.removed.connect(self._list_images)
        for layer in self.viewer.layers:
            self._watch(layer)
        self._list_images()

    def _lay_out(self) -> None:
        actions: dict[str, Callable[[], Any]] = {
            "Run": self.run,
            "Cancel": self.cancel,
            "Paint seeds": partial(self.paint, "seeds"),
            "Paint corrections": partial(self.paint, "corrections"),
            "Open pipeline…": self._ask_for_pipeline,
            "Save…": self._ask_for_folder,
        }
        grid = QGridLayout()
        for place, (text, action) in enumerate(actions.items()):
            self.buttons[text] = button = QPushButton(text)
            button.clicked.connect(lambda _=False, action=action: action())
            grid.addWidget(button, *divmod(place, 2))
        self.images.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.follow.setChecked(True)
        self.progress.setRange(0, 0)
        # Messages hold the user's file names, which must never be taken for markup.
        self.status.setTextFormat(Qt.TextFormat.PlainText)
        self.status.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.status.setWordWrap(True)
        self.status.setMinimumWidth(1)
        self.setWidget(body := QWidget())
        layout = QVBoxLayout(body)
        layout.addWidget(self.images)
        layout.addLayout(grid)
        for widget in (self.follow, self.progress, self.status, self.form):
            layout.addWidget(widget)
        layout.addStretch()
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setMinimumWidth(grid.minimumSize().width() + 36)

    @property
    def scene(self) -> Scene:
        return Scene(self.viewer, self._sources[self.images.currentIndex()])

    def run(self, folder: Path | None = None) -> None:
        """Segment with the form's settings and the strokes, and save the result to any `folder`."""
        scene, values = self.scene, self.form.values()
        self._strokes = strokes = scene.strokes()
        self._saving = folder is not None

        def job() -> segfcm.Result:
            # A layer of strokes, even an empty one, overrules the file that a pipeline names.
            keywords: Any = {**request(values).chosen, **strokes}
            image = scene.image()
            if image.source:
                keywords |= {"series": image.source.series, "volume": image.source.volume}
            result = segfcm.segment(image, **keywords)
            if folder:
                result.save(folder)
            return result

        self.worker.start(job, partial(self._show, scene, folder))

    def cancel(self) -> None:
        self.worker.cancel()
        self.status.setText("Cancelled.")

    def paint(self, role: str) -> None:
        """Take up the brush on the layer of "seeds" or "corrections"."""
        tissues = [cluster.tissue for cluster in self.result.clusters] if self.result else []
        layer = self.scene.stroke_layer(role, tissues)
        self.viewer.layers.selection.active = layer
        layer.visible, layer.mode = True, "paint"
        if role == "seeds" and not layer.data.any():
            layer.selected_label = 2
        self.status.setText("\n".join([_HINTS[role], *self._table()]))

    def _follow_strokes(self) -> None:
        # A new run would cancel a save, so strokes wait for that.
        if not (self._sources and self.follow.isChecked()) or (self._saving and self.worker.busy):
            return
        strokes: dict[str, Any] = dict.fromkeys(STROKES) | self.scene.strokes()
        before: dict[str, Any] = dict.fromkeys(STROKES) | self._strokes
        changed = [role for role in STROKES if not np.array_equal(strokes[role], before[role])]
        seeds = strokes["seeds"]
        if changed == ["seeds"] and seeds is not None and seeds[seeds > 0].min() == seeds.max():
            self.status.setText(_HINTS["seeds"])  # The other side is still to come.
        elif changed:
            self.run()

    def _show(self, scene: Scene, folder: Path | None, result: segfcm.Result) -> None:
        self.result = result
        scene.show(result)
        # Strokes from a pipeline's files have just become layers.
        self._strokes = {role: getattr(result, role) for role in STROKES} | self._strokes
        self.form.show_used(result.settings)
        lines = [*self._table(), *result.warnings]
        if folder:
            source = result.image.source
            given = str(source.path) if source else "IMAGE"
            command = shlex.join(["segfcm", given, "--preset", str(folder / "result.json")])
            lines.append(f"Saved. To repeat it:\n{command}")
        self.status.setText("\n".join(lines))
        self._stroked()

    def _table(self) -> list[str]:
        clusters = self.result.clusters if self.result else ()
        names = (", ".join(filter(None, [f"label {c.label}", c.tissue])) for c in clusters)
        sizes = (amount(each.count, clusters) for each in clusters)
        return [f"{name}: {size}" for name, size in zip(names, sizes, strict=True)]

    def _report(self, error: Exception) -> None:
        self.status.setText(str(error))
        if not isinstance(error, segfcm.InputError):
            raise error  # napari shows its traceback.

    def _show_busy(self, busy: bool) -> None:
        self.progress.setVisible(busy)
        for text, button in self.buttons.items():
            button.setEnabled(busy if text == "Cancel" else bool(self._sources))

    def _forget(self) -> None:
        self.worker.cancel()
        self.result = None
        self._strokes = self.scene.strokes() if self.images.currentIndex() >= 0 else {}
        self.status.setText("" if self._sources else "Open an image to begin.")

    def _added(self, event: Any) -> None:
        self._watch(event.value)
        self._list_images()

    def _watch(self, layer: layers.Layer) -> None:
        role = layer.metadata.get(ROLE)
        if role in STROKES:
            layer.events.paint.connect(self._stroked)
            layer.events.set_data.connect(self._stroked)
        if role == "labels" and RECORD in layer.metadata:
            self.form.choose_pipeline(layer.metadata[RECORD])

    def _stroked(self) -> None:
        self._pending.start(0)

    def _list_images(self) -> None:
        sources = [
            layer
            for layer in self.viewer.layers
            if isinstance(layer, layers.Image) and ROLE not in layer.metadata
        ]
        if sources != self._sources or not sources:
            before = self.scene.source if self._sources else None
            added = [layer for layer in sources if layer not in self._sources]
            chosen = next((each for each in (*added, before, *sources) if each in sources), None)
            self._sources = sources
            self.images.blockSignals(True)
            self.images.clear()
            self.images.addItems([layer.name for layer in sources])
            self.images.setCurrentIndex(sources.index(chosen) if chosen else -1)
            self.images.blockSignals(False)
            if chosen is not before or chosen is None:
                self._forget()
        self._show_busy(self.worker.busy)

    def _ask_for_pipeline(self) -> None:
        kinds = "Pipelines and results (*.toml *.json)"
        if name := QFileDialog.getOpenFileName(self, "Open a pipeline", filter=kinds)[0]:
            self.form.choose_pipeline(Path(name))

    def _ask_for_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Save the result in this folder"):
            self.run(Path(name))
