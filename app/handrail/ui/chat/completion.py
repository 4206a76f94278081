"""The list that opens over the composer at an @ or a /."""

import re
from collections.abc import Sequence

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QWidget

from handrail.agent.wording import mention
from handrail.ui.chat.composer import COMPACT, Composer
from handrail.ui.choices import Choice, ChoiceList
from handrail.ui.file_index import FileIndex
from handrail.ui.fuzzy import Fuzzy
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import KeyCatcher, float_above
lazy from handrail.agent.tools_view import ToolsView

_WORD = re.compile(r'(?<![^\s(])@[^\s"]*$')
_COMMAND = re.compile(r"/[^\s/]*")
_LONGEST = 300
_ROWS = 8


class Completion(ChoiceList):
    def __init__(self, pane: QWidget, composer: Composer, theme: Theme, tasks: Tasks) -> None:
        super().__init__(theme, "Suggestions")
        self.setParent(pane)
        float_above(self)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.files: FileIndex | None = None
        self._pane, self._composer, self._editor, self._tasks = (
            pane,
            composer,
            composer.editor,
            tasks,
        )
        self._word = ""
        self._commands = [Choice(COMPACT[0], COMPACT[0], COMPACT[1], "command")]
        self._resources: list[Choice] = []
        self.chosen.connect(self._complete)
        self._editor.typed.connect(self._follow)
        self._editor.cursorPositionChanged.connect(self._check_cursor)
        self._editor.left.connect(self.dismiss)
        self.steer_from(self._editor, self._is_offering)
        keys = {Qt.Key.Key_Tab: self.choose_current, Qt.Key.Key_Escape: self.dismiss}
        KeyCatcher(self._editor, keys, self._is_offering)
        # A word that is already whole has nothing to complete, so Enter sends it.
        keys = {Qt.Key.Key_Return: self._editor.submitted.emit}
        KeyCatcher(self._editor, keys, lambda: self._is_offering() and self.current == self._word)

    def show_tools(self, view: ToolsView) -> None:
        prompts = (line for server in view.servers for line in server.prompts)
        self._commands[1:] = [
            Choice(w, w, about, "command") for w, about in (*view.commands, *prompts)
        ]
        resources = (line for server in view.servers for line in server.resources)
        self._resources = [Choice(word[1:], word, about, "plug") for word, about in resources]

    def dismiss(self) -> None:
        self._word = ""
        self.hide()

    def _is_offering(self) -> bool:
        return self.isVisible() and not self._editor.is_composing

    def _word_at_cursor(self) -> str:
        cursor = self._editor.textCursor()
        if cursor.hasSelection():
            return ""
        cursor.setPosition(max(cursor.position() - _LONGEST, 0), QTextCursor.MoveMode.KeepAnchor)
        before = cursor.selectedText()
        found = (cursor.atStart() and _COMMAND.fullmatch(before)) or _WORD.search(before)
        return found[0] if found else ""

    def _check_cursor(self) -> None:
        if self._word and not self._editor.is_typing and self._word_at_cursor() != self._word:
            self.dismiss()

    def _follow(self) -> None:
        earlier, self._word = self._word, self._word_at_cursor()
        if self._word[:1] == "@" != earlier[:1] and self.files is not None:
            self._tasks.start(self.files.read(lambda: self._tasks.start(self._offer(self._word))))
        if self._word:
            self._tasks.start(self._offer(self._word))
        else:
            self.hide()

    async def _offer(self, word: str) -> None:
        known = self._commands if word[:1] == "/" else self._resources
        choices = [
            known[at] for at in Fuzzy([each.title.lstrip("/") for each in known]).best(word[1:])
        ]
        if word[:1] == "@" and self.files is not None:
            files = await self.files.find(word[1:], folders=True)
            choices[:0] = (each._replace(value=mention(each.value)) for each in files)
        if word and word == self._word:
            self._show(sorted(choices, key=lambda each: each.value != word))

    def _show(self, choices: Sequence[Choice]) -> None:
        if choices != self.choices or self.isHidden():
            self.show_choices(choices)
            self.setCurrentRow(0)
        corner = self._composer.mapTo(self._pane, QPoint())
        height = min(self.height_for(_ROWS) + 10, corner.y() - 8)
        self.setGeometry(corner.x(), corner.y() - height - 4, self._composer.width(), height)
        self.setVisible(bool(choices))
        self.raise_()

    def _complete(self, word: str) -> None:
        cursor = self._editor.textCursor()
        length = len(self._word_at_cursor().encode("utf-16-le", "replace")) // 2
        cursor.setPosition(cursor.position() - length, QTextCursor.MoveMode.KeepAnchor)
        self.dismiss()
        cursor.insertText(f"{word} ")
