"""Ways to drive a tool on its own, and a whole conversation."""

import asyncio

from keyring.backend import KeyringBackend

from handrail.agent.approval import Answer
from handrail.agent.changelog import UndoRequest
from handrail.agent.conversation import Conversation
from handrail.agent.engine import Engine, new_conversation_id
from handrail.agent.events import CallFinished
from handrail.agent.options import Options
from handrail.store.home import Home
from handrail_tools.builtin import builtin_tools
from handrail_tools.changes.land import Lander
from handrail_tools.changes.outputs import Outputs
from handrail_tools.changes.review import Review
from handrail_tools.changes.store import ChangeStore
from handrail_tools.changes.undo import UndoPlan
from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.output import OutputLog
from handrail_tools.sandbox.bubblewrap import Sandbox
from handrail_tools.shell.background import Jobs
from handrail_tools.workspace.paths import Workspace
from tests.support.helpers import wait_until

APPROVE = Answer(approved=True)
ALWAYS = Answer(approved=True, always=True)
DENY = Answer(approved=False)
NEVER_ANSWER = object()


class Tools:
    """Runs built-in tools with no gate, and lands whatever they propose."""

    def __init__(self, project, data):
        self.workspace = Workspace(project)
        self.data = data
        self.lander = Lander(self.workspace, ChangeStore(data))
        self.blobs = self.lander.store.blobs
        self.sandbox = self.index = None
        self.shows_secrets = False
        self.seen = {}
        self.registry = builtin_tools()

    def propose(self, name, /, **arguments):
        tool = self.registry.get(name)
        context = ToolContext(
            self.workspace,
            self.blobs,
            self.seen,
            OutputLog(self.data / "out"),
            Jobs(),
            "",
            None,
            self.sandbox,
            index=self.index,
            shows_secrets=self.shows_secrets,
        )
        return asyncio.run(tool.run(tool.validate(arguments), context))

    def land(self, changes):
        self.lander.land(changes)

    def use_sandbox(self, folders=(), variables=()):
        self.sandbox = Sandbox(self.lander, [self.data], folders, variables)
        assert asyncio.run(self.sandbox.probe()) is None
        return self

    def undo(self, *landed):
        plan = UndoPlan(self.workspace, self.lander.store, landed)
        self.land(changes := plan.changes(plan.conflicts))
        return plan, changes

    def diffs(self, changes):
        return [
            item.diff
            for item in Review(changes, self.blobs, Outputs(self.workspace, changes)).items
        ]

    def run(self, name, /, **arguments):
        result = self.propose(name, **arguments)
        if result.changes:
            self.land(result.changes)
        self.seen.update(result.seen)
        return result

    def text(self, name, /, **arguments):
        return self.run(name, **arguments).text

    def edit(self, path, old, new, **more):
        return self.run("edit_file", path=path, old_content=old, new_content=new, **more)


class Chat:
    """A conversation on a real engine. Each question takes the next of `answers`."""

    def __init__(self, project, *answers, conversation_id=None, nobody=False, **options):
        self.engine = Engine(Home.find(), Options(**options))
        self.id = conversation_id or new_conversation_id()
        self.events = []
        self.questions = []
        self.answers = list(answers)
        self.otherwise = None
        approver = None if nobody else self._answer
        self.conversation = self.engine.submit(
            lambda services: Conversation(
                services, self.id, Workspace(project), self.events.append, approver
            )
        ).result()

    def start(self, text="Go"):
        return self.engine.submit(lambda _: self.conversation.send(text))

    def send(self, text="Go"):
        return self.start(text).result(60)

    def stop(self):
        self.engine.submit(lambda _: self.conversation.stop())

    def preview(self, call_ids=None, **request):
        call_ids = self.conversation.log.changes.last_undoable() if call_ids is None else call_ids
        wanted = UndoRequest(call_ids, **request)
        return self.engine.submit(lambda _: self.conversation.preview_undo(wanted)).result(60)

    def undo(self, call_ids=None, **request):
        """Leaves whatever is in conflict."""
        preview = self.preview(call_ids, **request)
        leaving = list(filter(preview.is_conflict, preview.review.items))
        self.engine.submit(lambda _: self.conversation.undo(preview, leaving)).result(60)
        return preview

    def tools(self, work=None):
        """Do something with the project's tools, and see them once none is starting."""

        async def see(services):
            tools = await services.project_tools(self.conversation.workspace)
            if work is not None:
                await work(tools)
            await tools.attached.settle()
            return tools.view()

        return self.engine.submit(see).result(90)

    def results(self):
        return [finished.result for finished in self.of(CallFinished)]

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def last_result(self):
        return self.of(CallFinished)[-1].result

    def wait_for(self, kind):
        return wait_until(lambda: self.of(kind))[-1]

    async def _answer(self, question):
        self.questions.append(question)
        answer = self.answers.pop(0) if self.answers else self.otherwise or DENY
        if answer is NEVER_ANSWER:
            await asyncio.Event().wait()
        return answer() if callable(answer) else answer


class MemoryKeyring(KeyringBackend):
    priority = 1

    def __init__(self):
        super().__init__()
        self.passwords = {}

    def get_password(self, service, username):
        return self.passwords.get((service, username))

    def set_password(self, service, username, password):
        self.passwords[service, username] = password
