"""The question that the gate asks. The window and the terminal differ only in who answers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from handrail.agent.action import Action
from handrail.agent.events import CallRequested, Decider
from handrail.agent.rules import Rule
from handrail_tools.changes.changeset import ChangeSet
from handrail_tools.changes.review import Review
from handrail_tools.contract.forms import Form
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import Effect
from handrail_tools.contract.words import counted, listed
from handrail_tools.web.hosts import may_be_local

_UNDOABLE = "Nothing is written until you approve, and you can undo it afterwards."
_SEEN_NEXT = "If the command changes any file, you see that next."
_REHEARSED_WITH_NETWORK = (
    "Its changes to files are rehearsed and can be undone; you are asked again if it deletes any."
)
_NETWORK = (
    "What it does on the network, this machine's own ports included, is immediate and permanent. "
    + _REHEARSED_WITH_NETWORK
)
_FETCH = (
    "The host sees the whole address, and the page goes to the model. This conversation will not "
    "ask about this host again."
)
_BACKGROUND = (
    "It runs for real, with your permissions, until it is stopped or Handrail closes. "
    "What it does cannot be undone."
)


@dataclass(frozen=True)
class Question:
    title: str
    """The effect, in plain words."""
    consequence: str
    command: str = ""
    output: str = ""
    """What the command printed in rehearsal."""
    review: Review | None = None
    warnings: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    """What "Always allow" would store. With none, it is not offered."""
    deletes: bool = False
    place: str = ""
    """The container that the command runs in, or where an attached tool comes from."""
    arguments: str = ""
    """An attached tool's, in full."""
    form: Form | None = None
    """Set if a server asks for values, and not for leave."""
    options: tuple[str, ...] | None = None
    """Set if the title is the model's own question. The answer is a note."""
    host: str = ""
    calls: tuple[CallRequested, ...] = ()
    sub_agent: str = ""
    """The prompt of the one that asks, if it is one."""

    @property
    def can_revise(self) -> bool:
        """Edits can be taken in part. A command's changes land whole."""
        return self.review is not None and not self.command


@dataclass(frozen=True)
class Answer:
    approved: bool
    always: bool = False
    note: str = ""
    changes: ChangeSet | None = None
    """What to land in place of the proposed edits."""
    values: dict[str, Any] | None = None
    """For a form."""
    by: Decider = "user"


Approver = Callable[[Question], Awaitable[Answer]]


class SuspendedError(Exception):
    """Ends the turn with a question open, for a program to answer later."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.rehearsal: ToolResult | None = None


@dataclass(frozen=True)
class Evidence:
    """What the gate has found out for the question."""

    review: Review | None = None
    output: str = ""
    protection: str = ""
    """How far a call that runs for real can be undone."""
    remarks: Sequence[str] = ()
    is_redirect: bool = False


def pose(
    actions: Sequence[Action], evidence: Evidence, asking: Rule | None, rules: tuple[str, ...]
) -> Question:
    if evidence.review is not None:
        title, consequence = evidence.review.headline(), _UNDOABLE
    else:
        title, consequence = _before_running(actions[0], evidence.protection)
    linked = [n for a in actions for n in a.written_paths if n not in a.paths and n[0] != "~"]
    asked = actions[0].command or actions[0].arguments
    lines = asked.count("\n") + 1
    warnings = {
        "This reaches outside the project.": any(action.outside for action in actions),
        f"The model asked for {listed(linked)}, which is a link.": bool(linked),
        "A file here has hard links, perhaps outside the project, which change with it.": any(
            action.writes_through_links for action in actions
        ),
        "This file usually holds keys or passwords.": any(a.reads_secret for a in actions),
        "This touches a protected path: what is put there can run programs later.": any(
            action.protected for action in actions
        ),
        "This tool is marked as destructive, or does not say that it is not.": any(
            action.origin and action.declared is Effect.DESTRUCTIVE for action in actions
        ),
        "A page that the model asked for redirects here.": evidence.is_redirect,
        "This address may be on your own machine or network.": any(
            action.host and may_be_local(action.host) for action in actions
        ),
        f"The call has {len(asked):,} characters, in {counted(lines, 'line')}. Read to its end.": (
            lines > 12 or len(asked) > 800
        ),
        f"Your rule {asking and asking.text} asks about this.": asking is not None,
    }
    shown = tuple(text for text, applies in warnings.items() if applies)
    command, deletes = actions[0].command, any(action.deletes for action in actions)
    shown += tuple(evidence.remarks if deletes else ())
    return Question(
        title,
        consequence,
        command,
        evidence.output,
        evidence.review,
        shown,
        rules,
        deletes,
        _place(actions[0]),
        actions[0].arguments,
        host=actions[0].host,
    )


def about_form(form: Form) -> Question:
    consequence = "What you enter goes to that server. Never give it a password."
    return Question(f"{form.asker} needs your input", consequence, form=form)


def about_secrets(names: Sequence[str], action: Action, output: str) -> Question:
    return Question(
        title=f"Let commands in this project read {listed(names, 3)}?",
        consequence=(
            "Secrets files are hidden from the sandbox, and this command seems to need one. If you "
            "approve, it runs again, and what commands print of them goes to the model. Docker's "
            "copy of the project gets them too. You are asked once; the project's menu changes "
            "the answer."
        ),
        command=action.command,
        output=output,
        place=_place(action),
    )


def _place(action: Action) -> str:
    if action.origin:
        return f"From {action.origin}"
    engine = f" on {action.remote_engine}" if action.remote_engine else ""
    return f"In a container of {action.image}{engine}" if action.image else ""


def _before_container(action: Action, place: str, protection: str) -> tuple[str, str]:
    pulls, network, direct = (name in action.grants for name in ("pull", "network", "direct"))
    reach = "and the engine's own ports" if action.host_network else "yours included"
    how = " on the real project" * direct + " with network access" * network
    run = f"run a container{how}{place}" if how else f"rehearse a command in it{place}"
    facts = {
        "The engine downloads the image from its registry, and keeps it.": pulls,
        f"The command can reach any server, {reach}. What it does there is permanent.": network,
        f"The command works on the project itself, .git and secrets included. {protection}": direct,
        _REHEARSED_WITH_NETWORK: network and not direct,
        _SEEN_NEXT: not how,
    }
    title = f"Pull {action.image}, then {run}" if pulls else run[0].upper() + run[1:]
    return title, " ".join(fact for fact, applies in facts.items() if applies)


def _before_running(action: Action, protection: str) -> tuple[str, str]:
    where = ", ".join(action.paths)
    place = "" if where == "." else f" in {where}"
    if action.host:
        return f"Fetch from {action.host}", _FETCH
    if action.image and action.grants:
        return _before_container(action, place, protection)
    if action.grant == "background":
        return f"Start a background command{place}", _BACKGROUND
    if action.is_rehearsed and action.grant:
        return f"Run a command with the network{place}", _NETWORK
    if action.is_rehearsed:
        return f"Rehearse a command{place}", _SEEN_NEXT
    if action.command:
        why = f"There is no sandbox: {action.no_sandbox}. " if action.no_sandbox else ""
        return f"Run a command for real{place}", f"{why}It has your permissions. {protection}"
    if action.declared is Effect.READ_ONLY:
        verb = {"read_file": "Read", "list_dir": "List", "glob": "Search", "grep": "Search"}
        subject = "the project" if where == "." else where or action.tool
        return f"{verb.get(action.tool, 'Run')} {subject}", "What it finds is sent to the model."
    return f"Run {action.tool}", f"It cannot be rehearsed, and acts at once. {protection}"
