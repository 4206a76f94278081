"""`handrail log` and `handrail report`: what conversations did."""

import argparse
import datetime
import json
from collections.abc import Iterator

import msgspec

from handrail.agent.engine import Engine
from handrail.agent.events import CallRequested
from handrail.agent.folders import open_workspace
from handrail.agent.log import encode, read_events
from handrail.agent.meter import describe_cost, describe_spending
from handrail.agent.narration import describe_decision, narrate
from handrail.agent.services import Services
from handrail.agent.trajectory import Recorder, ToolCall, Trajectory
from handrail.agent.wording import call_title, one_line, visible
from handrail.errors import SetupError
from handrail.store.database import Summary
from handrail_tools.contract.words import counted


def log(engine: Engine, arguments: argparse.Namespace) -> int:
    for line in engine.submit(lambda services: [*_log(services, arguments)]).result():
        print(line)
    return 0


def report(engine: Engine, arguments: argparse.Namespace) -> int:
    def read(services: Services) -> tuple[Summary, Trajectory]:
        about = _find(services, arguments)
        return about, Recorder(about.id).catch_up(services.database)

    about, run = engine.submit(read).result()
    if arguments.json:
        facts = msgspec.to_builtins(run) | {"usage": msgspec.to_builtins(run.usage)}
        print(json.dumps({**facts, "cost": run.cost, "project": str(about.project)}))
    else:
        print("\n".join(_report(about, run)))
    return 0


def _find(services: Services, arguments: argparse.Namespace) -> Summary:
    if arguments.id is not None:
        if found := services.database.conversation(visible(arguments.id)):
            return found
        raise SetupError(f"There is no conversation {arguments.id}. handrail log lists them.")
    project = open_workspace(arguments.folder).root
    if earlier := services.database.conversations(project):
        return earlier[0]
    raise SetupError(f"There is no conversation in {project} yet.")


def _log(services: Services, arguments: argparse.Namespace) -> Iterator[str]:
    if arguments.id is not None:
        for _, event in read_events(services.database, _find(services, arguments).id):
            if line := encode(event).decode() if arguments.json else narrate(event):
                yield line
        return
    for about in services.database.conversations(open_workspace(arguments.folder).root):
        if arguments.json:
            yield json.dumps({"id": about.id, "updated": about.updated, "title": about.title})
        else:
            when = datetime.datetime.fromtimestamp(about.updated)
            yield f"{about.id}  {when:%Y-%m-%d %H:%M}  {one_line(about.title)}"


def _report(about: Summary, run: Trajectory) -> Iterator[str]:
    usage = run.usage
    work = (
        counted(len(run.turns) or run.num_turns, "turn"),
        counted(run.spending.requests, "request"),
    )
    facts = {
        "Id": about.id,
        "Title": about.title,
        "Project": str(about.project),
        "Spec": run.spec_version,
        "Outcome": f"{run.outcome or 'unfinished'}. {run.error}".strip(". "),
        "Pending": run.pending and run.pending.title,
        "Work": f"{', '.join(work)}, {counted(run.total_tool_calls, 'call')}, {run.seconds:,.1f} s",
        "Model": ", ".join(run.models),
        "Tokens": (
            f"{usage.input_tokens:,} in, {usage.cache_read_input_tokens:,} read from the cache, "
            f"{usage.cache_creation_input_tokens:,} written to it, {usage.output_tokens:,} out"
        ),
        "Cost": describe_cost(run.spending),
    }
    yield from (f"{name:<10}{one_line(fact, 1000)}" for name, fact in facts.items() if fact)
    for number, spent in enumerate(run.turns if len(run.turns) > 1 else (), 1):
        yield f"{f'Turn {number}':<10}{describe_spending(spent)}"
    for number, call in enumerate(run.tool_calls, 1):
        yield from [""] * (number == 1)
        yield from _call(number, call)


def _call(number: int, call: ToolCall) -> Iterator[str]:
    title = " ".join(call_title(CallRequested(call.id, call.name, call.input))).strip()
    outcome = "failed" if call.is_error and call.outcome == "done" else call.outcome or "open"
    yield f"{number:>3}. {title}  ({outcome}, {call.seconds:,.2f} s)"
    for decision in dict.fromkeys(call.decisions):
        yield "     " + one_line(describe_decision(decision.allowed, decision.by, decision.note))
    for change in call.changes:
        yield f"     {change}" + "  [undone]" * call.is_undone
