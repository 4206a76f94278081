"""The chat pane: one session's transcript above the composer."""

from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QGuiApplication, QKeyEvent, QShortcut
from PySide6.QtWidgets import QMenu, QStackedWidget, QWidget

from handrail.agent.changelog import UndoRequest
from handrail.errors import MissingKeyError, SetupError
from handrail.store.settings import Effort, Mode, Settings
from handrail.ui.blocks.find_bar import FindBar
from handrail.ui.blocks.specs import MORE, Row
from handrail.ui.blocks.view import BlockView
from handrail.ui.chat import rows
from handrail.ui.chat.call_rows import CallRow
from handrail.ui.chat.completion import Completion
from handrail.ui.chat.composer import Composer
from handrail.ui.chat.session import Session
from handrail.ui.chat.waiting import WaitingList
from handrail.ui.tasks import Tasks
from handrail.ui.theme import COLUMN_WIDTH, Theme
from handrail.ui.widgets import (
    ElidedLabel,
    IconButton,
    banner,
    button,
    centred,
    column,
    label,
    message_label,
    show_message,
)
lazy from handrail.agent.tools_view import ToolsView

_TOUR = "This is the tour. A script plays the model. The tools, approvals and undo are real."


class ChatPane(QWidget):
    key_needed = Signal()
    trust_needed = Signal()
    summary_chosen = Signal(str)
    sending = Signal()
    undo_chosen = Signal(object, str, bool)
    """A request, the text that comes back once it is done, and whether to send that again."""
    fork_chosen = Signal(object)
    tour_left = Signal()

    def __init__(self, theme: Theme, tasks: Tasks) -> None:
        super().__init__()
        self._tasks = tasks
        self.session: Session | None = None
        self.settings = Settings()
        self._picked: list[str] = []
        self.view = BlockView(theme, column_width=COLUMN_WIDTH, follows=True)
        self.view.setAccessibleName("Conversation")
        self.view.activated.connect(self._activated)
        self.latest_button = IconButton(
            theme, "down", "Go to the latest", self.view.scroll_to_end, "round"
        )
        self.latest_button.setParent(self.view)
        self.latest_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.view.moved.connect(self._place_latest_button)
        self.find_bar = FindBar(self.view, theme, tasks, from_end=True)
        self.rewind_menu = QMenu(self)
        self._greeting, self._advice = label(kind="display"), label(kind="muted")
        for text in (self._greeting, self._advice):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        empty = QWidget()
        empty.setLayout(column(None, self._greeting, self._advice, None))
        self._pages = QStackedWidget()
        self._pages.addWidget(empty)
        self._pages.addWidget(self.view)
        self.activity = ElidedLabel(kind="muted")
        self.problem = message_label("error")
        self.composer = Composer(theme)
        self.composer.changed.connect(self._note_draft)
        self.find_bar.closed.connect(self.composer.editor.setFocus)
        self.composer.submitted.connect(self.submit)
        self.composer.editor.queued.connect(lambda: self.submit(steers=False))
        self.composer.model_chosen.connect(self.choose_model)
        self.composer.stopped.connect(self.stop)
        self.composer.mode_chosen.connect(self.choose_mode)
        self._put_off: set[str] = set()
        self._offered = ""
        self.review_button = button("Review", self.trust_needed.emit)
        self.later_button = button("Not now", self._put_trust_off, "tab")
        offer = "This project has tools of its own. They are off until you trust them."
        self.trust_banner = banner(offer, self.later_button, self.review_button)
        self.plan_in_auto = button("Approve, in Auto", partial(self._approve_plan, "auto"))
        self.plan_in_ask = button("Approve", partial(self._approve_plan, "ask"), "primary")
        offer = "Carry out this plan? Or reply to change it."
        self.plan_banner = banner(offer, self.plan_in_auto, self.plan_in_ask)
        self.waiting = WaitingList()
        self.waiting.edit.connect(partial(self._change_waiting, "edit"))
        self.waiting.remove.connect(partial(self._change_waiting, "remove"))
        self.waiting.switch.connect(partial(self._change_waiting, "switch"))
        self.leave_button = button("Leave the tour", self.tour_left.emit)
        self.tour_banner = banner(_TOUR, self.leave_button)
        banners = self.tour_banner, self.trust_banner, self.plan_banner, self.waiting
        parts = self.activity, self.problem, *banners, self.composer
        bottom = centred(column(*parts), COLUMN_WIDTH)
        bottom.setContentsMargins(24, 0, 24, 16)
        self.setLayout(layout := column(self.find_bar, self._pages, bottom, spacing=4))
        layout.setStretch(1, 1)
        self.setMinimumWidth(440)
        self.completion = Completion(self, self.composer, theme, tasks)
        QShortcut(Qt.Key.Key_Escape, self).activated.connect(self._escape)
        self._countdown = QTimer(self, singleShot=True, interval=500)
        self._countdown.timeout.connect(self.refresh)

    def show_session(self, session: Session) -> None:
        if self.session is not None:
            self.session.changed.disconnect(self.refresh)
            self.session.draft_replaced.disconnect(self._show_draft)
        else:
            session.draft = self.composer.text()  # Typed while the window was starting.
        self.session = session
        session.changed.connect(self.refresh)
        session.draft_replaced.connect(self._show_draft)
        self._show_draft()
        self.find_bar.dismiss()
        show_message(self.problem, "")
        self.refresh()
        self.composer.editor.setFocus()

    def refresh(self) -> None:
        if (session := self.session) is None:
            return
        transcript = session.transcript
        if self.view.position.rows is transcript.rows:
            self.view.refresh()
        else:
            self.view.show_rows(transcript.rows)
        self._pages.setCurrentIndex(bool(transcript.rows) or session.running)
        self._greeting.setText("What shall we work on?" if session.loaded else "")
        project = session.workspace.root.name or "this folder"
        advice = f"Handrail can read, search, edit and run {project}."
        advice = "Send the message below to begin." if session.is_tour else advice
        self._advice.setText(advice if session.loaded else "Opening…")
        self.activity.setText(transcript.activity() if session.running else "")
        self.composer.show_state(
            ready=session.loaded,
            running=session.running,
            mode=session.mode or self.settings.mode,
        )
        usual = [self.settings.model, *transcript.models, *self._picked]
        if session.is_tour:
            self.composer.show_script()
        else:
            self.composer.show_model(session.using(self.settings), usual)
        self.tour_banner.setVisible(session.is_tour)
        self.waiting.show_waiting(session.waiting)
        self.plan_banner.setVisible(transcript.has_plan_to_approve and not session.running)
        if session.running:
            self._countdown.start()

    def show_tools(self, view: ToolsView) -> None:
        self._offered = view.digest
        self.trust_banner.setVisible(view.awaits_trust and view.digest not in self._put_off)
        self.composer.show_tools(view)
        self.completion.show_tools(view)

    def submit(self, *, steers: bool = True) -> None:
        session, text = self.session, self.composer.text()
        if session is None or not text.strip():
            return
        if not session.running:
            self._start_turn(text)
            return
        self.composer.set_text("")
        session.hold(text, steers=steers and text.split()[0] != "/compact")

    def choose_model(self, model: str, effort: Effort | None) -> None:
        self._picked.append(model)
        if self.session is not None and self.session.loaded:
            self.session.choose(model, effort)

    def offer(self, prompt: str, *, send: bool) -> None:
        if send:
            self._start_turn(prompt)
        elif self.session is not None:
            self.session.give_back(prompt)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Typing after a click on the transcript still goes to the composer."""
        if event.text().isprintable() and event.text() and self.view.hasFocus():
            self.composer.editor.setFocus()
            self.composer.editor.insertPlainText(event.text())

    def _put_trust_off(self) -> None:
        self._put_off.add(self._offered)
        self.trust_banner.hide()

    def _change_waiting(self, how: str, text: str) -> None:
        session = self.session
        assert session is not None
        steered = (text, True) in session.waiting
        if not session.take_back(text):
            return
        if how == "switch":
            session.hold(text, steers=not steered)
        elif how == "edit":
            session.give_back(text)
            self.composer.editor.setFocus()

    def _approve_plan(self, mode: Mode) -> None:
        self.choose_mode(mode)
        self._start_turn("The plan is approved. Carry it out.")

    def _start_turn(self, text: str | None, session: Session | None = None) -> None:
        session = session or self.session
        if session is None or session.running or not session.loaded:
            return
        session.running = True
        if session is self.session:
            if text == self.composer.text():
                self.composer.set_text("")
            show_message(self.problem, "")
            self.view.scroll_to_end()
        session.changed.emit()
        self.sending.emit()
        self._tasks.start(self._run_turn(session, text))

    async def _run_turn(self, session: Session, text: str | None) -> None:
        accepted_before, outcome, was_refused = session.transcript.accepted, "", False
        try:
            outcome = (await session.send(text)).outcome
            if session is self.session:
                show_message(self.problem, "")
        except MissingKeyError:
            was_refused = True
            self.key_needed.emit()
        except SetupError as error:
            was_refused = True
            show_message(self.problem, str(error))
        finally:
            waiting = [each for each, _ in session.waiting]
            if outcome == "completed" and waiting and session.take_back(waiting[0]):
                self._start_turn(waiting[0], session)
            else:
                # They were written for a turn that went well.
                is_unsent = was_refused or session.transcript.accepted == accepted_before
                unsent = [text] if text and is_unsent else []
                unsent += filter(session.take_back, waiting)
                # In front, it would take all the rest for its argument.
                unsent.sort(key=lambda each: each.lstrip().startswith("/compact"))
                session.give_back("\n\n".join(unsent))

    def _show_draft(self) -> None:
        assert self.session is not None
        self.composer.set_text(self.session.draft)

    def _note_draft(self) -> None:
        if self.session is not None:
            self.session.draft = self.composer.text()

    def _escape(self) -> None:
        if self.find_bar.isVisible():
            self.find_bar.dismiss()
        else:
            self.stop()

    def _place_latest_button(self) -> None:
        self.latest_button.setVisible(not self.view.position.following)
        self.latest_button.move(self.view.width() // 2 - 16, self.view.height() - 40)

    def _activated(self, row: Row, name: str) -> None:
        if name in (rows.RETRY, rows.CONTINUE):
            self.retry()
        elif name == rows.EDIT_SUMMARY and isinstance(row, rows.SummaryRow):
            self.summary_chosen.emit(row.text)
        elif name == rows.CHANGE_KEY:
            self.key_needed.emit()
        elif name == rows.UNDO and isinstance(row, CallRow):
            self.undo_chosen.emit(UndoRequest((row.request.call_id,)), "", False)
        elif name == rows.REDO:
            self.undo_chosen.emit(UndoRequest(redo=True), "", False)
        elif name == MORE and isinstance(row, rows.UserRow):
            self._offer_going_back(row)

    def go_back(self, message: rows.UserRow, *, resend: bool) -> None:
        """Take files and conversation back to before it, then edit it or send it again."""
        assert self.session is not None
        calls = self.session.transcript.changes.undoable(message.turn)
        self.undo_chosen.emit(UndoRequest(calls, message.turn), message.text, resend)

    def _offer_going_back(self, message: rows.UserRow) -> None:
        assert self.session is not None
        calls = self.session.transcript.changes.undoable(message.turn)
        (menu := self.rewind_menu).clear()
        menu.addAction("Edit and resend", partial(self.go_back, message, resend=False))
        menu.addAction("Retry from here", partial(self.go_back, message, resend=True))
        for title, request, text in (
            ("Take only the files back", UndoRequest(calls), ""),
            ("Take only the conversation back", UndoRequest((), message.turn), message.text),
        ):
            action = menu.addAction(title, partial(self.undo_chosen.emit, request, text, False))
            action.setEnabled(bool(calls or text))
        for action in menu.actions() if self.session.running else ():
            action.setEnabled(False)
        menu.addSeparator()
        menu.addAction("Fork from here", partial(self.fork_chosen.emit, message))
        menu.addAction("Copy", partial(QGuiApplication.clipboard().setText, message.text))
        menu.popup(self.view.pressed_at)

    def retry(self) -> None:
        if self.session is not None and self.session.transcript.can_retry:
            self._start_turn(None)

    def stop(self) -> None:
        if self.session is not None:
            self.session.stop()

    def choose_mode(self, mode: Mode) -> None:
        if self.session is not None:
            self.session.set_mode(mode)
