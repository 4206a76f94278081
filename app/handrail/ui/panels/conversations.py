"""The list of a project's conversations, and the search of every project's."""

import asyncio
import datetime
from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QAction, QContextMenuEvent, QFocusEvent
from PySide6.QtWidgets import QLineEdit

from handrail.store.home import Home
from handrail.ui.choices import Choice, ChoiceList
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import KeyCatcher
lazy from handrail.agent import finding
lazy from handrail.store.database import Summary

_MOST_LISTED = 300
_GROUPS = "Pinned", "Today", "Yesterday", "This week", "Earlier"
_BADGES = {
    "": ("chat", "faint", ""),
    "running": ("dot", "accent", "Running"),
    "waiting": ("alert", "warning", "Waiting for you"),
    "unread": ("done", "accent", "Finished since you looked"),
}


class ConversationList(ChoiceList):
    opened = Signal(object, str, str)
    """A project, a conversation's id, and text to find in it."""
    menu_wanted = Signal(str, QPoint)

    def __init__(self, theme: Theme, tasks: Tasks, home: Home) -> None:
        super().__init__(theme, "Conversations")
        self._tasks, self._home = tasks, home
        self._listed: list[Choice] = []
        self._projects: dict[str, Path] = {}
        self._on_screen = self._query = ""
        self.search = QLineEdit(placeholderText="Search conversations")
        self.search.setAccessibleName("Search all conversations")
        self._icon = QAction(self.search)
        self.search.addAction(self._icon, QLineEdit.ActionPosition.LeadingPosition)
        self.search.textChanged.connect(self._search_soon)
        self.steer_from(self.search)
        KeyCatcher(self.search, {Qt.Key.Key_Escape: self.search.clear})
        self.chosen.connect(lambda id_: self.opened.emit(self._projects[id_], id_, self._query))
        theme.changed.connect(self._restyle)
        self._restyle()

    def show_conversations(
        self,
        summaries: Sequence[Summary],
        apart: Mapping[str, Sequence[Summary]],
        current: str,
        states: Mapping[str, str],
    ) -> None:
        """`apart` are groups that come first."""
        shown = sorted(summaries, key=lambda each: not each.pinned)[:_MOST_LISTED]
        self._listed = []
        for group, members in chain(
            (each for each in apart.items() if each[1]), groupby(shown, _group_of)
        ):
            self._listed.append(Choice(group))
            self._listed += (self._choice(each, states.get(each.id, "")) for each in members)
        if more := len(summaries) - len(shown):
            self._listed.append(Choice(f"Search finds {more:,} more"))
        browsing = self.current if self.hasFocus() and current == self._on_screen else None
        self._on_screen = current
        if not self._query:
            self.show_choices(self._listed or [Choice("No conversations yet")])
            self.select(browsing or current)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() == QContextMenuEvent.Reason.Mouse and not self.itemAt(event.pos()):
            return
        if self.current is not None:
            self.menu_wanted.emit(self.current, event.globalPos())

    def focusOutEvent(self, event: QFocusEvent) -> None:
        """Without the focus, a highlight must mean the conversation on screen."""
        super().focusOutEvent(event)
        if not self._query:
            self.select(self._on_screen)

    def _choice(self, about: Summary, state: str) -> Choice:
        self._projects[about.id] = about.project
        icon, tone, words = _BADGES[state]
        when = f"{datetime.datetime.fromtimestamp(about.updated):%Y-%m-%d %H:%M}"
        facts = " · ".join(filter(None, [words, about.project.name, when, about.id]))
        return Choice(about.title, about.id, "", icon, tone, tip=f"{about.title}\n{facts}")

    def _search_soon(self, text: str) -> None:
        self._query = text.strip()
        if self._query:
            self._tasks.start(self._search(self._query))
        else:
            self.show_choices(self._listed or [Choice("No conversations yet")])
            self.select(self._on_screen)

    async def _search(self, query: str) -> None:
        hits = await asyncio.to_thread(
            lambda: finding.search(self._home, query, lambda: query == self._query)
        )
        if query != self._query:
            return
        by_project: dict[Path, list[Choice]] = {}
        for hit in hits:
            excerpt = "" if hit.excerpt == hit.about.title else hit.excerpt
            choice = self._choice(hit.about, "")._replace(below=excerpt, icon="")
            by_project.setdefault(hit.about.project, [Choice(hit.about.project.name)]).append(
                choice
            )
        found = [choice for group in by_project.values() for choice in group]
        self.show_choices(found or [Choice("Nothing found")])
        self.setCurrentRow(-1)
        self.step(1)

    def _restyle(self) -> None:
        self._icon.setIcon(self.theme.icon("search", "faint"))


def _group_of(about: Summary) -> str:
    days = max((datetime.date.today() - datetime.date.fromtimestamp(about.updated)).days, 0)
    return _GROUPS[0 if about.pinned else 1 + days if days < 2 else 3 if days < 7 else 4]
