"""The right side of the window: what a conversation has changed, and what is running."""

import html
from collections.abc import Iterator
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QStackedWidget

from handrail.agent.changelog import ChangeLog, Turn
from handrail.agent.engine import Engine
from handrail.agent.events import FileEffect, Step
from handrail.agent.wording import one_line
from handrail.ui.blocks.specs import Block, Header, Prose, Row
from handrail.ui.blocks.view import BlockView
from handrail.ui.chat.rows import UNDO, NoticeRow
from handrail.ui.diff.rows import DiffRow, diff_header
from handrail.ui.panels.running import RunningPanel
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import button, column, row

_LISTED_FILES = 8


class TurnRow(Row):
    def __init__(self, turn: Turn, call_ids: tuple[str, ...]) -> None:
        self._text = one_line(turn.text, 100)
        self.call_ids = call_ids

    def build(self) -> Iterator[Block]:
        status, buttons = ("", (UNDO,)) if self.call_ids else ("undone", ())
        yield Header("chat", self._text, status=status, buttons=buttons, gap=12)

    def source(self) -> str:
        return self._text


class EffectRow(Row):
    """What one command did, in a sentence that opens to a list."""

    def __init__(self, effect: FileEffect, label: str) -> None:
        self._effect = effect
        self._label = label

    def build(self) -> Iterator[Block]:
        effect = self._effect
        verb = "Changed while this ran" if effect.observed else "One command"
        status = self._label or f"{effect.rows:,}"
        yield Header("terminal", verb, "", status, expanded=self.expanded, gap=2)
        yield Prose(html.escape(one_line(effect.headline)), tone="muted", indent=24)
        if self.expanded:
            yield from (diff_header(diff, expanded=None, brief=True) for diff in effect.diffs)
            if more := effect.rows - len(effect.diffs):
                yield Prose(f"and {more:,} more, which Undo lists", tone="faint", indent=24)

    def source(self) -> str:
        return "\n".join([self._effect.headline, *(diff.path for diff in self._effect.diffs)])


class StepRow(Row):
    def __init__(self, step: Step) -> None:
        self._step = step

    def build(self) -> Iterator[Block]:
        text, status = html.escape(one_line(self._step.text, 500)), self._step.status
        marker = {"done": "✓", "doing": "●"}.get(status, "○")
        tone = {"done": "faint", "doing": "accent"}.get(status, "text")
        yield Prose(text, marker, tone=tone, gap=10, indent=24)

    def source(self) -> str:
        return str(self._step)


class ActivityPanel(QFrame):
    undo_chosen = Signal(tuple)

    def __init__(self, engine: Engine, theme: Theme, tasks: Tasks) -> None:
        super().__init__()
        self._shown: tuple[ChangeLog, int] | None = None
        self.changes = BlockView(theme, column_width=4000, follows=False, margin=16)
        self.changes.activated.connect(self._activated)
        self._steps: tuple[Step, ...] | None = None
        self.plan = BlockView(theme, column_width=4000, follows=False, margin=16)
        self.running = RunningPanel(engine, theme, tasks)
        self.running.counted.connect(self._show_count)
        self._pages = QStackedWidget()
        self.tabs = []
        for index, (name, view) in enumerate(
            [("Changes", self.changes), ("Running", self.running), ("Plan", self.plan)]
        ):
            view.setAccessibleName(name)
            self._pages.addWidget(view)
            self.tabs.append(button(name, partial(self._choose_tab, index), "tab"))
            self.tabs[-1].setCheckable(True)
        heading = row(*self.tabs, None, spacing=4)
        heading.setContentsMargins(8, 12, 8, 0)
        self.setLayout(column(heading, self._pages, spacing=0))
        self.setMinimumWidth(260)
        self.tabs[1].clicked.connect(self.running.check_docker)
        self._choose_tab(0)

    def show_changes(self, log: ChangeLog) -> None:
        if self._shown != (log, log.version):
            self._shown = log, log.version
            self.changes.show_rows([*_change_rows(log)] or [NoticeRow("Nothing has changed yet.")])

    def show_plan(self, steps: tuple[Step, ...], *, is_news: bool) -> None:
        if steps != self._steps:
            is_first, self._steps = not self._steps, steps
            nothing = NoticeRow("In work of several steps, the model keeps its checklist here.")
            self.plan.show_rows([*map(StepRow, steps)] or [nothing])
            done = sum(step.status == "done" for step in steps)
            self.tabs[2].setText(f"Plan {done}/{len(steps)}" if steps else "Plan")
            if is_news and steps and (is_first or not done):
                self._choose_tab(2)

    def show_running(self) -> None:
        self._choose_tab(1)

    def _show_count(self, running: int) -> None:
        self.tabs[1].setText(f"Running ({running})" if running else "Running")

    def _choose_tab(self, index: int) -> None:
        self._pages.setCurrentIndex(index)
        for number, tab in enumerate(self.tabs):
            tab.setChecked(number == index)

    def _activated(self, chosen: Row, action: str) -> None:
        if isinstance(chosen, TurnRow) and action == UNDO:
            self.undo_chosen.emit(chosen.call_ids)


def _change_rows(log: ChangeLog) -> Iterator[Row]:
    for turn in (turn for turn in reversed(log.turns) if turn.landings):
        call_ids = log.undoable(turn.number, turn.number + 1)
        yield TurnRow(turn, call_ids)
        for landing in turn.landings:
            label = landing.label if call_ids else ""
            if 0 < landing.effect.rows <= _LISTED_FILES and not landing.observed:
                yield from (DiffRow(diff, label) for diff in landing.effect.diffs)
            else:
                yield EffectRow(landing.effect, label)
