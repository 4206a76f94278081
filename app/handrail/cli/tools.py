"""`handrail tools`: start the servers and Python tools of a project, and say how each did."""

import argparse

from handrail.agent.engine import Engine
from handrail.agent.folders import open_workspace
from handrail.agent.services import Services
from handrail.agent.tools_view import ServerView, ToolsView
from handrail.agent.wording import as_displayed, one_line
from handrail.errors import SetupError
from handrail_tools.contract.words import counted

_PATIENCE_SECONDS = 300
_OUTPUT_LINES = 10


def tools(engine: Engine, arguments: argparse.Namespace) -> int:
    view = engine.submit(lambda services: _start(services, arguments)).result()
    for source in (*view.servers, *view.files):
        size = f", {counted(len(source.tools), 'tool')}" * (source.state == "ready")
        print(one_line(f"{source.name}: {source.state}{size}. {source.problem}".rstrip(" ."), 2000))
        for name, effect, about in source.tools:
            print(f"  {name} ({effect})  {one_line(about, 70)}")
        if isinstance(source, ServerView):
            for name, about in (*source.prompts, *source.resources):
                print(f"  {one_line(name)}  {one_line(about, 70)}")
            for line in as_displayed(source.output).splitlines()[-_OUTPUT_LINES:] * bool(
                source.problem
            ):
                print(f"  | {line[:500]}")
    for problem in view.problems:
        print(one_line(problem, 2000))
    if view.awaits_trust:
        print("This project's own tools are off. handrail tools --trust lets it do this:")
        for name, does in view.offered:
            print(f"  {one_line(name)}: {one_line(does, len(does))}")
    elif not (view.servers or view.files or view.problems):
        print(f"There are none. Add servers to {engine.home.servers_file},")
        print(f"or Python files to {engine.home.tools_folder}.")
    return 1 if view.faults else 0


async def _start(services: Services, arguments: argparse.Namespace) -> ToolsView:
    tools = await services.project_tools(open_workspace(arguments.folder))
    if arguments.untrust:
        await tools.trust("")
    if (name := arguments.sign_in) is not None:
        if name not in tools.attached.servers:
            raise SetupError(f"There is no server called {name}. handrail tools lists them.")
        if not await services.keys.has_keyring():
            raise SetupError("There is no keyring to keep a sign-in. Sign in from the window.")
        await tools.restart(name, sign_in=True)
    await tools.attached.settle(_PATIENCE_SECONDS)
    return tools.view()
