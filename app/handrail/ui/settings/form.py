"""The controls of a settings section. Each saves its value as soon as it is set."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QStyledItemDelegate,
    QWidget,
)

from handrail.store.settings import Settings
from handrail.ui.widgets import button, column, empty, frame, label, row

Save = Callable[[str, object], None]
"""Takes a setting's dotted name. None removes it, and a function changes its value."""
Entry = tuple[str, str, Callable[[], object] | None]
"""A title, a detail, and what its button does."""
_CONTROL_WIDTH = 240


class Picker(QComboBox):
    def __init__(self, name: str, titles: Sequence[str]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.addItems(titles)
        self.setItemDelegate(QStyledItemDelegate(self))  # The usual one ignores the style sheet.
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Scrolling past it must not change a setting.


class Listing(QWidget):
    """Things that can each be acted on."""

    def __init__(self, verb: str, when_empty: str) -> None:
        super().__init__()
        self._verb, self._when_empty = verb, when_empty
        self._shown: list[tuple[str, str]] | None = None
        self.buttons: dict[str, QPushButton] = {}
        self._lines = column(spacing=0)
        self.setLayout(self._lines)

    def show_entries(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        if (shown := [entry[:2] for entry in entries]) == self._shown:
            return
        self._shown, self.buttons = shown, {}
        empty(self._lines)
        for index, (title, detail, act) in enumerate(entries):
            self.buttons[title] = control = button(self._verb, partial(self._act, index))
            control.setAccessibleName(f"{self._verb} {title}")
            self._lines.addWidget(line(title, detail, control))
            control.setVisible(act is not None)
        if self._when_empty and not entries:
            self._lines.addWidget(
                frame("line", row(label(self._when_empty, "muted")), (0, 12, 0, 12))
            )
        # Qt puts a new widget last in the order of Tab.
        for earlier, later in pairwise([self, *self.buttons.values()]):
            _follow(earlier, later)

    def _act(self, index: int) -> None:
        if (act := self._entries[index][2]) is not None:
            act()


class Form(QScrollArea):
    def __init__(self, title: str, about: str, save: Save) -> None:
        super().__init__(widgetResizable=True)
        self.setObjectName("form")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.title = title
        self.controls: dict[str, Any] = {}
        self._save = save
        self._shows: list[Callable[[Settings], object]] = []
        heading = column(label(title, "title"), label(about, "muted"), spacing=4)
        heading.setContentsMargins(0, 0, 0, 16)
        self._lines = column(heading, spacing=0)
        self.setWidget(frame("", column(self._lines, None), (0, 0, 8, 0)))

    def show_settings(self, settings: Settings) -> None:
        for show in self._shows:
            show(settings)

    def add(self, widget: QWidget) -> None:
        self._lines.addWidget(widget)

    def heading(self, title: str, about: str) -> None:
        self.add(
            frame(
                "", column(label(title, "strong"), label(about, "muted"), spacing=4), (0, 24, 0, 12)
            )
        )

    def action(self, title: str, about: str, verb: str, act: Callable[[], object]) -> None:
        self.controls[title] = control = button(verb, act)
        control.setAccessibleName(f"{title}: {verb}")
        self.add(line(title, about, control))

    def listing(self, name: str, verb: str, when_empty: str) -> Listing:
        self.controls[name] = listing = Listing(verb, when_empty)
        self.add(listing)
        return listing

    def choice(self, name: str, title: str, about: str, options: Mapping[Any, str]) -> None:
        picker, values = Picker(title, [*options.values()]), [*options]
        picker.activated.connect(lambda index: self._save(name, values[index]))
        self._add(
            name, title, about, picker, lambda value: picker.setCurrentIndex(values.index(value))
        )

    def switch(self, name: str, title: str, about: str) -> None:
        box = QCheckBox("Off")
        box.toggled.connect(lambda is_on: box.setText("On" if is_on else "Off"))
        box.clicked.connect(lambda checked: self._save(name, checked))
        self._add(name, title, about, box, box.setChecked)

    def text(
        self, name: str, title: str, about: str, hint: str, *, is_number: bool = False
    ) -> None:
        field = QLineEdit(placeholderText=hint)

        def save() -> None:
            if field.isModified():
                field.setModified(False)
                text = field.text().strip()
                self._save(name, (_number(text) if is_number else text) if text else None)

        def show(value: object) -> None:
            if not field.isModified():
                field.setText("" if value is None else str(value).removesuffix(".0" * is_number))

        field.editingFinished.connect(save)
        self._add(name, title, about, field, show)

    def texts(self, name: str, title: str, about: str, hint: str) -> None:
        def show(settings: Settings) -> None:
            values = value_of(settings, name)
            listing.show_entries([(each, "", partial(without, each)) for each in values])
            if field.text().strip() in values:
                field.clear()

        def add() -> None:
            if text := field.text().strip():
                self._save(name, lambda values: [*dict.fromkeys([*values, text])])

        def without(value: str) -> None:
            self._save(name, lambda values: [each for each in values if each != value])

        self.heading(title, about)
        listing = self.listing(name, "Remove", "")
        self._shows.append(show)
        field = self.controls[f"{name}+"] = QLineEdit(placeholderText=hint)
        field.setAccessibleName(f"Add to: {title}")
        adding = button("Add", add)
        field.returnPressed.connect(adding.click)
        self.add(frame("", row(field, adding), (0, 0, 0, 0)))

    def _add(
        self, name: str, title: str, about: str, control: QWidget, show: Callable[[Any], None]
    ) -> None:
        control.setAccessibleName(title)
        control.setAccessibleDescription(about)
        if not isinstance(control, QCheckBox):
            control.setFixedWidth(_CONTROL_WIDTH)
        self.controls[name] = control
        self._shows.append(lambda settings: show(value_of(settings, name)))
        self.add(line(title, about, control))


def line(title: str, about: str, control: QWidget) -> QWidget:
    words = column(label(title), *[label(about, "muted")] * bool(about), spacing=2)
    (layout := row(words, control, spacing=24)).setStretch(0, 1)
    return frame("line", layout, (0, 10, 0, 10))


def _follow(earlier: QWidget, later: QWidget) -> None:
    policy = earlier.focusPolicy()
    earlier.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    QWidget.setTabOrder(earlier, later)
    earlier.setFocusPolicy(policy)


def value_of(settings: Settings, name: str) -> Any:
    return reduce(getattr, name.split("."), settings)


def _number(text: str) -> object:
    """Anything else is left for the check of the settings to refuse."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text
