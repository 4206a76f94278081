"""An open project: the sidebar, the chat pane, and the sessions behind them."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QWidget

from handrail.agent.changelog import UndoRequest
from handrail.agent.engine import Engine
from handrail.agent.folders import open_workspace
from handrail.agent.wording import one_line, title_for
from handrail.errors import SetupError
from handrail.ui.approval.desk import ApprovalDesk
from handrail.ui.chat.attaching import Attacher
from handrail.ui.chat.editor import Recall
from handrail.ui.chat.pane import ChatPane
from handrail.ui.chat.session import Session
from handrail.ui.chat.sessions import Sessions
from handrail.ui.file_index import FileIndex
from handrail.ui.panels.activity import ActivityPanel
from handrail.ui.panels.file_actions import FileActions
from handrail.ui.panels.panes import Panes
from handrail.ui.panels.sidebar import Sidebar
from handrail.ui.panels.status import StatusBar
from handrail.ui.settings.tools_link import ToolsLink
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import KeyCatcher, column, show_message
from handrail_tools.workspace.paths import Workspace
lazy from handrail.agent.approval import Answer, Question
lazy from handrail.agent.services import Services
lazy from handrail.agent.shelf import recall, require
lazy from handrail.store.database import Summary
lazy from handrail.ui.dialogs import pick
lazy from handrail.ui.panels.conversation_actions import ConversationActions
lazy from handrail.ui.panels.meter import MeterPopup, headline


class ProjectPage(QWidget):
    project_changed = Signal()
    needs_user = Signal(str, str)
    """The title and text of a notification."""

    def __init__(self, engine: Engine, theme: Theme, tasks: Tasks) -> None:
        super().__init__()
        self._engine = engine
        self._tasks = tasks
        self._theme = theme
        self._undoing = False
        self._recall: Recall | None = None
        self._marked: tuple[str, int] | None = None
        self.workspace: Workspace | None = None
        self.summaries: list[Summary] = []
        self.sessions = Sessions(engine, tasks, self._ask)
        self.sidebar = Sidebar(theme, tasks, engine.home)
        self.chat = ChatPane(theme, tasks)
        self.desk = ApprovalDesk(self, theme, tasks, self.chat.composer.editor.keyPressEvent)
        self.activity = ActivityPanel(engine, theme, tasks)
        self.status = StatusBar()
        self.tools = ToolsLink(engine, tasks)
        self.attacher = Attacher(self.chat, engine.home, tasks)
        self.files = FileActions(self, theme, tasks)
        self.panes = Panes(self.sidebar, self.chat, self.activity)
        self.setLayout(layout := column(self.panes, self.status, spacing=0))
        layout.setStretch(0, 1)
        self._connect_chat()
        self._connect_panels()

    def _connect_chat(self) -> None:
        chat, composer, start = self.chat, self.chat.composer, self._tasks.start
        self.sessions.changed.connect(self._update_activity)
        self.sessions.state_changed.connect(self._state_changed)
        self.tools.changed.connect(chat.show_tools)
        self.panes.chat_returned.connect(composer.editor.setFocus)
        chat.summary_chosen.connect(lambda text: start(self._edit_summary(text)))
        chat.undo_chosen.connect(self.undo)
        chat.fork_chosen.connect(
            lambda message: self.act(lambda on: on.fork(message.turn, message.text))
        )
        chat.view.place_chosen.connect(self.files.show_place)
        composer.changed.connect(self.sessions.save_soon)
        composer.browse.connect(lambda: start(self._browse_for_files()))
        composer.editor.pasted.connect(self.attacher.take)
        composer.editor.recalled.connect(lambda by: start(self._recall_message(by)))

    def _connect_panels(self) -> None:
        sidebar, status, start = self.sidebar, self.status, self._tasks.start
        self.tools.changed.connect(status.show_tools)
        self.panes.arranged.connect(
            lambda: status.panel_button.setChecked(not self.activity.isHidden())
        )
        status.panel_button.clicked.connect(self.panes.choose_activity)
        status.meter_button.clicked.connect(self._show_meter)
        status.docker_button.clicked.connect(self._show_docker)
        self.activity.running.docker_checked.connect(status.show_docker)
        self.activity.undo_chosen.connect(lambda ids: self.undo(UndoRequest(tuple(ids))))
        sidebar.secrets_shown.connect(lambda shown: start(self._show_secrets(shown)))
        sidebar.new_chat.connect(self.new_chat)
        sidebar.rule_removed.connect(lambda rule: start(self._remove_rule(rule)))
        sidebar.conversations.opened.connect(lambda *where: start(self.go_to(*where)))
        sidebar.conversations.menu_wanted.connect(lambda *what: start(self._offer_actions(*what)))
        KeyCatcher(
            sidebar.conversations, {Qt.Key.Key_Delete: lambda: self.act(lambda on: on.delete())}
        )
        sidebar.files.file_chosen.connect(self.files.show)
        sidebar.files.menu_wanted.connect(self.files.offer)

    async def open(self, workspace: Workspace, *, fresh: bool, at: str = "") -> None:
        """Show the project with an unsent draft, its latest conversation, or a fresh one."""
        self.workspace, root = workspace, workspace.root
        self.sidebar.show_project(root)
        self.chat.completion.files = FileIndex(self._engine, root)
        self.panes.close_preview()
        self.project_changed.emit()
        earlier = await self._engine.call(partial(_note_opened, workspace))
        if self.workspace is workspace:
            await self._show(
                workspace, at or (earlier if not fresh else "") or self.sessions.blank_id(workspace)
            )
            self._tasks.start(self.check_sandbox())
            self._tasks.start(self.tools.open(workspace))
            self._stop_idle_tools()

    async def go_to(self, root: Path, conversation_id: str, find: str = "") -> Session:
        if (workspace := self.workspace) is not None and workspace.root == root:
            await self._show(workspace, conversation_id)
        else:
            workspace = await asyncio.to_thread(open_workspace, root)
            await self.open(workspace, fresh=False, at=conversation_id)
        if find:
            self.chat.find_bar.open(find)
        return self.sessions.get(workspace, conversation_id)

    def new_chat(self) -> None:
        if (workspace := self.workspace) is not None:
            self._tasks.start(self._show(workspace, self.sessions.blank_id(workspace)))

    async def forget(self, conversation_id: str) -> None:
        if self.workspace and self.chat.session and self.chat.session.id == conversation_id:
            await self._show(self.workspace, self.sessions.blank_id(self.workspace))
        self.sessions.forget(conversation_id)
        self.sidebar.conversations.search.clear()
        self.list_soon()

    def act(self, work: Callable[[ConversationActions], Coroutine[Any, Any, None]]) -> None:
        """On the conversation that is highlighted."""

        async def act(conversation_id: str) -> None:
            await work(await self._actions_on(conversation_id))

        listed = self.sidebar.conversations
        if self.chat.session is not None:
            self._tasks.start(act((listed.hasFocus() and listed.current) or self.chat.session.id))

    def undo(self, request: UndoRequest, draft: str = "", resend: bool = False) -> None:
        self._tasks.start(self._undo(request, draft, resend))

    def catch_up(self) -> None:
        """Show what other processes have added."""
        if self.workspace is not None and self.chat.session is not None:
            self.list_soon()
            self.sidebar.files.catch_up()
            self.chat.session.catch_up()
            self._tasks.start(self.tools.open(self.chat.session.workspace))

    def list_soon(self) -> None:
        self._tasks.start(self._list())

    async def _show(self, workspace: Workspace, conversation_id: str) -> None:
        session = self.sessions.get(workspace, conversation_id)
        session.is_unread = False
        self.panes.show_chat()
        self.chat.show_session(session)
        self._update_activity(session)
        self.desk.note_showing(conversation_id)
        self.list_soon()
        await session.load()

    def _state_changed(self, session: Session, was: str) -> None:
        if was in ("running", "waiting") and not session.running:
            session.is_unread = session is not self.chat.session
            self.activity.running.check_docker()
            self._tasks.start(self._announce(session, "Handrail has finished"))
        self._stop_idle_tools()
        self.list_soon()

    async def _announce(self, session: Session, title: str) -> None:
        origin = await self._origin(session)
        if session.questions or not session.running:
            has_failed = session.transcript.can_retry and not session.running
            self.needs_user.emit("Handrail could not finish" if has_failed else title, origin)

    def _stop_idle_tools(self) -> None:
        if self.workspace is not None:
            in_use = {self.workspace, *(each.workspace for each in self.sessions if each.running)}
            self._engine.submit(lambda services: services.stop_tools(but=in_use))

    async def _list(self) -> None:
        if (workspace := self.workspace) is None:
            return
        root = workspace.root
        busy = [each.id for each in self.sessions if each.state and each.workspace != workspace]
        summaries, elsewhere, drafts, recent, rules, secrets = await self._engine.call(
            lambda services: (
                services.database.conversations(root),
                [*filter(None, map(services.database.conversation, busy))],
                {
                    each: services.database.draft(each).text
                    for each in services.database.unsent(root)
                },
                services.database.recent_projects(),
                services.database.allowed_rules(root),
                bool(services.database.shows_secrets(root)),
            )
        )
        if self.workspace is workspace:
            self.summaries = summaries
            states = {session.id: session.state for session in self.sessions}
            current = self.chat.session.id if self.chat.session else ""
            for each in (
                each for each in self.sessions if each.loaded and each.workspace == workspace
            ):
                is_unsent = each.id != current and not each.transcript.messages
                drafts[each.id] = each.draft * is_unsent
            unsent = [
                Summary(id_, root, title_for(text), time.time())
                for id_, text in drafts.items()
                if text.strip()
            ]
            apart = {"In other projects": elsewhere, "Drafts": unsent}
            self.sidebar.conversations.show_conversations(summaries, apart, current, states)
            self.sidebar.fill_menu([folder for folder in recent if folder != root], rules, secrets)

    async def _actions_on(self, conversation_id: str) -> ConversationActions:
        about = await self._engine.call(lambda s: require(s.database, conversation_id))
        return ConversationActions(self, self._engine, self._tasks, about)

    async def _offer_actions(self, conversation_id: str, at: QPoint) -> None:
        (await self._actions_on(conversation_id)).offer(at)

    async def _browse_for_files(self) -> None:
        assert self.workspace is not None
        self.attacher.add(await pick(self, "Attach", self.workspace.root, "files"))

    async def _recall_message(self, by: int) -> None:
        composer, session = self.chat.composer, self.chat.session
        if by > 0 and not composer.text():
            about = sorted(self.summaries, key=lambda each: not session or each.id != session.id)
            self._recall = Recall(await self._engine.call(lambda s: recall(s.database, about)))
        if (
            self._recall
            and self._recall.is_showing(composer.text())
            and session is self.chat.session
        ):
            composer.set_text(self._recall.step(by))

    async def _remove_rule(self, rule: str) -> None:
        if (workspace := self.workspace) is not None:
            await self._engine.call(lambda s: s.database.forget_rule(workspace.root, rule))
            await self._list()

    async def _ask(self, session: Session, question: Question) -> Answer:
        self._tasks.start(self._announce(session, "Handrail is waiting for you"))
        return await self.desk.ask(question, session.id, await self._origin(session))

    async def _origin(self, session: Session) -> str:
        found = await self._engine.call(lambda services: services.database.conversation(session.id))
        return one_line(f"{session.workspace.root.name}  ·  {found.title if found else ''}", 90)

    async def _undo(self, request: UndoRequest, draft: str, resend: bool) -> None:
        if (session := self.chat.session) is None or self._undoing:
            return
        self._undoing = True
        show_message(self.chat.problem, "")
        try:
            preview, leaving = await session.preview_undo(request), None
            if request.call_ids or preview.review.items:
                leaving = await self.desk.ask_to_undo(
                    preview, session.id, await self._origin(session)
                )
                if leaving is None:
                    return
            await session.undo(preview, leaving or [])
            if resend and session is self.chat.session and not session.running:
                self.chat.offer(draft, send=True)
            else:
                session.give_back(draft)
                self.chat.composer.editor.setFocus()
            self.chat.view.scroll_to_end()
        finally:
            self._undoing = False

    async def _show_secrets(self, shown: bool) -> None:
        if (workspace := self.workspace) is not None:
            await self._engine.call(lambda s: s.database.set_shows_secrets(workspace.root, shown))

    async def check_sandbox(self) -> None:
        if (workspace := self.workspace) is not None:
            if recovered := await self._engine.call(lambda services: services.recover(workspace)):
                show_message(self.chat.problem, recovered)
            reason = await self._engine.call(lambda services: services.why_no_sandbox(workspace))
            if self.workspace is workspace:
                self.status.show_sandbox(reason)
                # Loading Docker's SDK would hold a turn up. Its end brings a check anyway.
                if not (self.chat.session and self.chat.session.running):
                    self.activity.running.check_docker()

    def _update_meter(self, session: Session) -> None:
        spent, gauge = session.transcript.meter.total, session.gauge
        self.status.meter_button.setVisible(bool(gauge and spent.requests))
        if spent.requests:
            self.status.meter_button.setText(headline(gauge, spent) if gauge else "")
            self._tasks.start(session.measure())

    def _show_meter(self) -> None:
        if (session := self.chat.session) is None or session.gauge is None:
            return
        facts, opener = (session.gauge, session.transcript.meter.total), self.status.meter_button
        popup = MeterPopup(self, self._theme, *facts, is_idle=not session.running)
        popup.compact.connect(lambda: self.chat.offer("/compact", send=True))
        popup.adjustSize()
        popup.move(
            opener.mapToGlobal(opener.rect().topRight()) - QPoint(popup.width(), popup.height() + 8)
        )
        popup.show()

    async def _edit_summary(self, shown: str) -> None:
        session = self.chat.session
        if session is None or session.running:
            raise SetupError("The summary can be edited once this turn has ended.")
        if (text := await self.desk.edit_summary(shown)).strip() and text != shown:
            try:
                await session.edit_summary(shown, text)
            except SetupError:
                session.give_back(text)
                raise

    def _show_docker(self) -> None:
        self.panes.choose_activity(True)
        self.activity.show_running()
        self.activity.running.check_docker()

    def _update_activity(self, session: Session) -> None:
        transcript = session.transcript
        started, transcript.started_job = transcript.started_job, False
        if started:
            self.activity.show_running()
        self.activity.running.note_turn(session.id, running=session.running)
        if session is self.chat.session:
            self.activity.show_changes(transcript.changes)
            self.activity.show_plan(transcript.plan, is_news=session.running)
            self._update_meter(session)
            if self._marked != (changes := (session.id, transcript.changes.version)):
                self._marked = changes
                landed = (each for each in transcript.changes.landings() if each.state != "undone")
                self.sidebar.files.marks.show_landed(
                    d.path for each in landed for d in each.effect.diffs
                )
                self.sidebar.files.catch_up()
        if transcript.changes.version or started or (transcript.plan and session.running):
            self.panes.note_news()


def _note_opened(workspace: Workspace, services: Services) -> str:
    """Give the conversation to open on, if any."""
    database, root = services.database, workspace.root
    if not services.is_tour(workspace):
        database.note_opened(root)
    return next(
        iter([*database.unsent(root), *(each.id for each in database.conversations(root))]), ""
    )
