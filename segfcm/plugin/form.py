"""A form with one field for each setting. An empty field leaves the setting to the preset."""

from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QComboBox, QFormLayout, QLineEdit, QVBoxLayout, QWidget
from superqt import QCollapsible

from segfcm import Settings
from segfcm.config.describe import Described, described_groups

_MOST_USED = ("preset", "clusters", "mask")
_LEFT_OUT = ("seeds", "corrections", "series", "volume", "fill_gaps")  # The layers give these.
_SWITCH = {"on": True, "off": False}
_UNSET = "auto"


class SettingsForm(QWidget):
    """The usual settings, and the rest folded away under their groups."""

    def __init__(self) -> None:
        super().__init__()
        self.fields: dict[str, QComboBox | QLineEdit] = {}
        layout, groups = QVBoxLayout(self), described_groups()
        layout.setContentsMargins(0, 0, 0, 0)
        named = {each.name: each for group in groups.values() for each in group}
        layout.addWidget(self._rows([named[name] for name in _MOST_USED]))
        more = QCollapsible("More settings")
        for title, group in groups.items():
            section = QCollapsible(title)
            section.addWidget(
                self._rows([s for s in group if s.name not in _MOST_USED + _LEFT_OUT])
            )
            more.addWidget(section)
        for folded in (more, *more.findChildren(QCollapsible)):
            folded.setDuration(0)
            for each in (folded.layout(), folded.content().layout()):
                each.setContentsMargins(0, 2, 0, 0)
        layout.addWidget(more)

    def _rows(self, settings: list[Described]) -> QWidget:
        rows = QWidget()
        layout = QFormLayout(rows)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapLongRows)
        for setting in settings:
            self.fields[setting.name] = field = _field(setting)
            takes = ", ".join(setting.choices) or setting.value_name or "on, off"
            field.setToolTip(f"{setting.text}\n{setting.flag}: {takes}")
            layout.addRow(setting.name.replace("_", " "), field)
        return rows

    def values(self) -> dict[str, Any]:
        """The settings that are filled in, as text, which `segment` checks like flags."""
        values: dict[str, Any] = {}
        for name, field in self.fields.items():
            if isinstance(field, QComboBox):
                values[name] = field.currentData()
            else:
                values[name] = field.text().strip() or None
        return {name: value for name, value in values.items() if value is not None}

    def choose_pipeline(self, path: Path) -> None:
        """Take a TOML pipeline or a result.json as the preset."""
        presets = self.fields["preset"]
        presets.addItem(f"{path.parent.name}/{path.name}", str(path))
        presets.setCurrentIndex(presets.count() - 1)

    def show_used(self, used: Settings) -> None:
        """Show in each empty field what the last run took."""
        for name, field in self.fields.items():
            value = getattr(used, name)
            if isinstance(field, QComboBox):
                word = {True: "on", False: "off", None: "none"}.get(value, value)
                field.setItemText(0, f"{_UNSET}: {word}")
            elif isinstance(value, str | int | float):
                field.setPlaceholderText(str(value))


def _field(setting: Described) -> QComboBox | QLineEdit:
    if setting.value_name is not None and not (setting.choices and setting.value_name == "NAME"):
        line = QLineEdit()
        line.setPlaceholderText(setting.default or setting.value_name)
        return line
    box = QComboBox()
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    options = {word: word for word in setting.choices} or _SWITCH
    for text, value in {_UNSET: None, **options}.items():
        box.addItem(text, value)
    return box
