"""An A2A agent on the official SDK, which shouts back, or asks first when told to."""

import socket

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette


class Shouter(AgentExecutor):
    async def execute(self, context, event_queue):
        said = context.get_user_input()
        if said != "ask me" and context.current_task is None:
            await event_queue.enqueue_event(new_text_message(said.upper()))
            return
        task = context.current_task or new_task_from_user_message(context.message)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        if context.current_task is None:
            await event_queue.enqueue_event(task)
            await updater.requires_input(updater.new_agent_message([new_text_part("Which?")]))
        else:
            await updater.add_artifact([new_text_part(f"You chose {said}")])
            await updater.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


listener = socket.create_server(("127.0.0.1", 0))
address = f"http://127.0.0.1:{listener.getsockname()[1]}"
interface = AgentInterface(url=f"{address}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
card = AgentCard(
    name="shouter",
    description="Shouts.",
    version="1",
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="shout", name="Shout", description="Shouts.", tags=["loud"])],
    supported_interfaces=[interface],
    capabilities=AgentCapabilities(),
)
handler = DefaultRequestHandler(Shouter(), InMemoryTaskStore(), card)
app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])
print(address, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
