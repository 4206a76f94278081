"""The widget that scrolls, paints and selects blocks."""

from collections.abc import Sequence
from functools import lru_cache

from PySide6.QtCore import QEvent, QPoint, QPointF, Qt, QTimer, QUrl, Signal
from PySide6.QtGui import (
    QAccessible,
    QAccessibleAnnouncementEvent,
    QContextMenuEvent,
    QDesktopServices,
    QFocusEvent,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QTextCursor,
    QWheelEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QAbstractSlider, QFrame, QToolTip
from shiboken6 import isValid

from handrail.ui.blocks.highlight import Highlighter
from handrail.ui.blocks.layouts import BannerLayout, HeaderLayout, Layout, ProseLayout
from handrail.ui.blocks.links import describe, link_up, place_in
from handrail.ui.blocks.panel_layout import PanelLayout
from handrail.ui.blocks.picture_layout import PictureLayout
from handrail.ui.blocks.selection import END, Point, Selection
from handrail.ui.blocks.specs import COPY, TOGGLE, Banner, Block, Header, Panel, Picture, Prose, Row
from handrail.ui.blocks.targets import Target, spoken, targets_in
from handrail.ui.blocks.viewport import Place, Viewport
from handrail.ui.theme import Theme
from handrail.ui.widgets import popup_menu, tooltip

_LINE_STEP = 32
_Action = QAbstractSlider.SliderAction
_BY_KEYBOARD = Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason
_PRESSING = Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter


class BlockView(QAbstractScrollArea):
    activated = Signal(object, str)
    """A row, and the action in it that was clicked."""
    place_chosen = Signal(str, int)
    """A path and a line. Only a view that follows has such links."""
    moved = Signal()

    def __init__(self, theme: Theme, *, column_width: int, follows: bool, margin: int = 24) -> None:
        super().__init__()
        self._margin = margin
        self._theme = theme
        self._column_width = column_width
        self._follows = follows
        self._highlighter = Highlighter(self._lay_out_afresh)
        self._layouts = lru_cache(maxsize=300)(self._lay_out)
        self.position = Viewport([], self._measure, follows)
        self.shown: list[tuple[Place, Block, int]] = []
        """What is on screen, each with its top."""
        self._selection: Selection | None = None
        self._found = ""
        self.ring: Target | None = None
        """What Space and Enter would press."""
        self.has_ring = True
        self.pressed_at = QPoint()
        self._pointer: QPointF | None = None
        self._pressed: tuple[Place, str] | None = None
        self._dragging = QTimer(self, interval=30)
        self._dragging.timeout.connect(self._drag)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().actionTriggered.connect(self._scroll_bar_used)
        self.verticalScrollBar().sliderReleased.connect(self.refresh)
        self.viewport().setMouseTracking(True)
        theme.changed.connect(self._lay_out_afresh)
        self.destroyed.connect(self._highlighter.cancel)
        # Left to the garbage collector, Qt's documents might be freed on the engine's thread.
        self.destroyed.connect(lambda _=None, layouts=self._layouts: layouts.cache_clear())

    def show_rows(self, rows: Sequence[Row]) -> None:
        """The view keeps `rows`. Call `refresh` after changing them."""
        self.position = Viewport(rows, self._measure, self._follows)
        self._selection = self.ring = None
        self.refresh()

    def refresh(self) -> None:
        height = self.viewport().height()
        places = self.position.settle(height)
        self.shown = [(place, self.position.block(place), top) for place, top in places]
        bar = self.verticalScrollBar()
        if not bar.isSliderDown():
            above, total = self.position.extent()
            bar.setRange(0, max(total - height, 0))
            bar.setPageStep(height)
            bar.setValue(above)
        self.viewport().update()
        self.moved.emit()

    def scroll_by(self, pixels: int) -> None:
        self.position.scroll_by(pixels)
        self.refresh()

    def scroll_to_end(self) -> None:
        self.position.following = True
        self.refresh()

    def mark(self, text: str) -> None:
        """Highlight it wherever it shows."""
        self._found = text
        self._select(None)

    def reveal(self, place: Place, start: int = 0, end: int = 0) -> None:
        """Select a span, and scroll only if it is out of sight."""
        box = self.layout_of(self.position.block(place)).box_of(start, end)
        self._selection = Selection(Point(place, start), Point(place, end))
        self.position.following = False
        top = next((top for each, _, top in self.shown if each == place), None)
        if top is None or not 0 <= top + box.top() <= self.viewport().height() - box.height():
            self.position.go_to(place, int(box.top()) - self.viewport().height() // 3)
        self.refresh()

    def layout_of(self, block: Block) -> Layout:
        return self._layouts(block, self._width())

    def origin(self, top: int) -> QPointF:
        """Where the block with this top starts."""
        return QPointF(max((self.width() - self._width()) // 2, 0), top)

    def selected_text(self) -> str:
        return self._selection.text(self.position.rows, self.layout_of) if self._selection else ""

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.fillRect(event.rect(), self._theme.colour("canvas"))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for place, block, top in self.shown:
                layout, hover = self.layout_of(block), None
                if self._pointer is not None and top <= self._pointer.y() < top + layout.height:
                    hover = layout.action_at(self._pointer - self.origin(top))
                painter.resetTransform()
                painter.translate(self.origin(top))
                marks = [(*span, "found") for span in layout.find(self._found)]
                if selected := self._selection and self._selection.within(place):
                    marks.append(
                        (*selected, "found_now" if (*selected, "found") in marks else "selection")
                    )
                ring = self.ring if self.ring and self.ring.place == place else None
                layout.paint(painter, marks, ring.name if ring else hover)
                if ring is not None:
                    painter.setPen(QPen(self._theme.colour("accent"), 2))
                    painter.drawRoundedRect(ring.box.adjusted(1, 1, -1, -1), 6, 6)

    def focusInEvent(self, event: QFocusEvent) -> None:
        if self._follows and event.reason() in _BY_KEYBOARD and self.ring is None:
            self.ring = next(reversed(self._targets()), None)
            self.viewport().update()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        if event.reason() != Qt.FocusReason.PopupFocusReason:
            self.ring = None
            self.viewport().update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.scroll_by(-(event.pixelDelta().y() or event.angleDelta().y() * 3 * _LINE_STEP // 120))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        actions: dict[int, _Action] = {
            Qt.Key.Key_Up: _Action.SliderSingleStepSub,
            Qt.Key.Key_Down: _Action.SliderSingleStepAdd,
            Qt.Key.Key_PageUp: _Action.SliderPageStepSub,
            Qt.Key.Key_PageDown: _Action.SliderPageStepAdd,
            Qt.Key.Key_Home: _Action.SliderToMinimum,
            Qt.Key.Key_End: _Action.SliderToMaximum,
        }
        if event.matches(QKeySequence.StandardKey.Copy):
            _copy(self.selected_text())
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            last = Place(len(self.position.rows), 0)
            self._select(Selection(Point(Place(0, 0), 0), Point(last, END)))
        elif event.key() in _PRESSING and self.ring in self._targets():
            assert self.ring is not None
            top = next(top for place, _, top in self.shown if place == self.ring.place)
            self._act(self.ring.place, self.ring.name, self.origin(top) + self.ring.box.center())
        elif event.key() in actions:
            is_arrow = event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down)
            if not (
                is_arrow
                and self.has_ring
                and self._move_ring(forward=event.key() == Qt.Key.Key_Down)
            ):
                self.verticalScrollBar().triggerAction(actions[event.key()])
        else:
            event.ignore()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton or not self.shown:
            return
        self._pointer, self.ring = event.position(), None
        place, block, local = self._under(self._pointer)
        layout = self.layout_of(block)
        self._pressed = place, layout.action_at(local) or layout.link_at(local)
        point = Point(place, layout.position_at(local))
        extends = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        self._select(
            Selection(self._selection.anchor if extends and self._selection else point, point)
        )
        self._dragging.start()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)
        if self._pressed and not self._pressed[1] and self._selection:
            self._dragging.stop()
            place, position = self._selection.head
            word = self.layout_of(self.position.block(place)).cursor(position, position)
            word.select(QTextCursor.SelectionType.WordUnderCursor)
            self._select(Selection(Point(place, word.anchor()), Point(place, word.position())))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position()
        if self._dragging.isActive():
            self._extend_selection()
        elif self.shown:
            _, block, local = self._under(self._pointer)
            link = self.layout_of(block).link_at(local)
            clickable = link or self.layout_of(block).action_at(local)
            shape = Qt.CursorShape.PointingHandCursor if clickable else Qt.CursorShape.IBeamCursor
            self.viewport().setCursor(shape)
            self.viewport().setToolTip(link and tooltip(describe(link)))
            self.viewport().update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._dragging.stop()
        pressed, self._pressed = self._pressed, None
        if pressed is None or not pressed[1] or not self.shown:
            return
        place, block, local = self._under(event.position())
        layout = self.layout_of(block)
        if pressed == (place, layout.action_at(local)):
            self._select(None)
            self._act(place, pressed[1], event.position())
        elif pressed == (place, layout.link_at(local)) and not self.selected_text():
            self._act(place, pressed[1], event.position())

    def leaveEvent(self, event: QEvent) -> None:
        if not self._dragging.isActive():
            self._pointer = None
            self.viewport().update()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if not self.shown:
            return
        row = self.position.rows[self._under(QPointF(event.pos()))[0].row]
        selected = self.selected_text()
        menu = popup_menu(self)
        menu.addAction("Copy", lambda: _copy(selected)).setEnabled(bool(selected))
        menu.addAction("Copy all of this item", lambda: _copy(row.source()))
        menu.popup(event.globalPos())

    def _act(self, place: Place, name: str, point: QPointF) -> None:
        block, row = self.position.block(place), self.position.rows[place.row].owner(place.part)
        self.pressed_at = self.viewport().mapToGlobal(point).toPoint()
        if name not in self.layout_of(block).actions:
            if (found := place_in(name)) is None:
                QDesktopServices.openUrl(QUrl(name))
            else:
                self.place_chosen.emit(*found)
            return
        if name == TOGGLE:
            # The header stays under the pointer, even at the end of the view.
            self.position.following = False
            row.toggle()
            self.refresh()
        elif name == COPY and isinstance(block, Panel):
            _copy(block.source)
            QToolTip.showText(self.pressed_at, "Copied")
        self.activated.emit(row, name)

    def _targets(self) -> list[Target]:
        height = self.viewport().height()
        found = (
            target
            for place, block, top in self.shown
            for target in targets_in(place, self.layout_of(block))
            if top + target.box.top() >= 0 and top + target.box.bottom() <= height
        )
        return sorted(found, key=lambda target: target[:4])

    def _move_ring(self, *, forward: bool) -> bool:
        """False if there is nothing further on screen."""
        targets, now = self._targets()[:: 1 if forward else -1], self.ring
        if now is not None and any(place == now.place for place, _, _ in self.shown):
            targets = [t for t in targets if t[:4] != now[:4] and (t[:4] > now[:4]) == forward]
        if targets:
            self.ring = targets[0]
            words = spoken(self.position.block(self.ring.place), self.ring.name)
            QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, words))
            self.viewport().update()
        return bool(targets)

    def _under(self, pointer: QPointF) -> tuple[Place, Block, QPointF]:
        above = (item for item in reversed(self.shown) if item[2] <= pointer.y())
        place, block, top = next(above, self.shown[0])
        return place, block, pointer - self.origin(top)

    def _drag(self) -> None:
        y = self._pointer.y() if self._pointer is not None else 0
        if beyond := min(y, 0) + max(y - self.viewport().height(), 0):
            self.scroll_by(int(beyond))
            self._extend_selection()

    def _extend_selection(self) -> None:
        if self._selection and self._pointer is not None and self.shown:
            place, block, local = self._under(self._pointer)
            head = Point(place, self.layout_of(block).position_at(local))
            self._select(Selection(self._selection.anchor, head))

    def _select(self, selection: Selection | None) -> None:
        self._selection = selection
        self.viewport().update()

    def _scroll_bar_used(self, action: int) -> None:
        bar, page = self.verticalScrollBar(), self.viewport().height() - _LINE_STEP
        steps = {
            _Action.SliderSingleStepAdd: _LINE_STEP,
            _Action.SliderSingleStepSub: -_LINE_STEP,
            _Action.SliderPageStepAdd: page,
            _Action.SliderPageStepSub: -page,
        }
        if _Action(action) in steps:
            self.scroll_by(steps[_Action(action)])
        elif bar.sliderPosition() >= bar.maximum():
            self.scroll_to_end()
        else:
            self.position.scroll_to(bar.sliderPosition())
            self.refresh()

    def _width(self) -> int:
        return min(self.width() - 2 * self._margin, self._column_width)

    def _measure(self, block: Block) -> int:
        return self.layout_of(block).height

    def _lay_out(self, block: Block, width: int) -> Layout:
        layout = self._bare_layout(block, width)
        is_code = isinstance(block, Panel) and bool(block.language or block.lines[0].mark)
        if self._follows and not is_code:
            link_up(layout)
        return layout

    def _bare_layout(self, block: Block, width: int) -> Layout:
        match block:
            case Picture():
                return PictureLayout(block, width, self._theme, self._repaint_if_alive)
            case Prose():
                return ProseLayout(block, width, self._theme)
            case Panel():
                return PanelLayout(block, width, self._theme, self._highlighter)
            case Header():
                return HeaderLayout(block, width, self._theme)
            case Banner():
                return BannerLayout(block, width, self._theme)
        raise TypeError(block)

    def _repaint_if_alive(self) -> None:
        if isValid(self):
            self.viewport().update()

    def _lay_out_afresh(self) -> None:
        self._layouts.cache_clear()
        self.refresh()


def _copy(text: str) -> None:
    if text:
        QGuiApplication.clipboard().setText(text)
