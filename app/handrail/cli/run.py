"""`handrail run`: one turn in the terminal."""

import argparse
import asyncio
import contextlib
import os
import queue
import sys
from concurrent.futures import Future
from pathlib import Path
from typing import TextIO

from handrail.agent import events
from handrail.agent.approval import Answer, Question
from handrail.agent.conversation import Conversation
from handrail.agent.engine import Engine, new_conversation_id
from handrail.agent.folders import open_workspace
from handrail.agent.opening import MESSAGE_LIMIT
from handrail.agent.services import Services
from handrail.agent.wording import one_line, visible
from handrail.cli.printing import JsonPrinter, TextPrinter
from handrail.cli.questions import ask_on_terminal, has_terminal
from handrail.errors import SetupError
from handrail_tools.errors import ToolError
from handrail_tools.workspace.text import TextFile

_EXIT_CODES = {"completed": 0, "failed": 1, "paused": 1, "stopped": 130}
_Asked = tuple[Question, Future[Answer]]


def run(engine: Engine, arguments: argparse.Namespace) -> int:
    out = sys.stdout
    # What a Python tool prints must not get into the reply, or between lines of JSON.
    with contextlib.redirect_stdout(sys.stderr):
        return _EXIT_CODES[_run_turn(engine, arguments, out).outcome]


def _run_turn(engine: Engine, arguments: argparse.Namespace, out: TextIO) -> events.TurnEnded:
    prompt = _read_stdin() if arguments.prompt == "-" else arguments.prompt
    # Questions come to this thread, where an interrupt can end the wait for an answer.
    questions: queue.SimpleQueue[_Asked | None] = queue.SimpleQueue()

    async def approve(question: Question) -> Answer:
        answer: Future[Answer] = Future()
        questions.put((question, answer))
        return await asyncio.wrap_future(answer)

    async def converse(services: Services) -> events.TurnEnded:
        conversation_id, folder = _choose(services, arguments)
        conversation = Conversation(
            services,
            conversation_id,
            open_workspace(folder),
            lambda event: None,
            approve if has_terminal() else None,
        )
        printer = (JsonPrinter if arguments.json else TextPrinter)(conversation_id, out)
        tools = await services.project_tools(conversation.workspace, hold_back=True)

        def show(event: events.Event) -> None:
            if tools.attached.holds_back and isinstance(event, events.ReplyProgress):
                tools.attached.release()
            try:
                printer.show(event)
            except OSError:
                # Whoever was reading has gone, as after `| head`.
                os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())
                conversation.stop()

        conversation.log.listener = show
        if tools.view().awaits_trust:
            _warn("This project's own tools are off until it is trusted. See: handrail tools")
        try:
            return await conversation.send(prompt)
        finally:
            for fault in tools.view().faults:
                _warn(fault)

    turn = engine.submit(converse)
    turn.add_done_callback(lambda _: questions.put(None))
    while True:
        try:
            # Windows delivers no interrupt during a wait that has no timeout.
            asked = questions.get(timeout=0.2)
        except queue.Empty:
            continue
        if asked is None:
            return turn.result()
        if asked[1].set_running_or_notify_cancel():
            asked[1].set_result(ask_on_terminal(asked[0]))


def _warn(text: str) -> None:
    print(f"handrail: {one_line(text, 2000)}", file=sys.stderr)


def _choose(services: Services, arguments: argparse.Namespace) -> tuple[str, Path]:
    """The conversation's id and its project."""
    if arguments.resume is not None:
        found = services.database.conversation(visible(arguments.resume))
        if found is None:
            raise SetupError(f"There is no conversation {arguments.resume}. Try --continue.")
        if arguments.folder and open_workspace(arguments.folder).root != found.project:
            raise SetupError(f"That conversation belongs to {found.project}. Leave out -C.")
        return found.id, found.project
    project = open_workspace(arguments.folder or ".").root
    if not arguments.latest:
        return new_conversation_id(), project
    if earlier := services.database.conversations(project):
        return earlier[0].id, project
    raise SetupError(f"There is no conversation in {project} yet. Leave out --continue.")


def _read_stdin() -> str:
    try:
        return TextFile(sys.stdin.buffer.read(4 * MESSAGE_LIMIT + 8)).view
    except ToolError:
        raise SetupError("The prompt on stdin is not text.") from None
