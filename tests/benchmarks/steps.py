"""Each tool through the command line, the window and the library, as the model sees its time."""

import shutil
import statistics
import sys
import threading
import time
from collections import defaultdict
from itertools import pairwise

from tests.benchmarks import inputs
from tests.benchmarks.measuring import HANDRAIL, run, show, timed
from tests.benchmarks.start import running
from tests.support.fake_api import call, reply
from tests.support.helpers import write_files

ROUNDS = 7
_LIBRARY = """
from handrail import Agent, ToolGroup
Agent(tools=ToolGroup.ALL, folder=__import__("sys").argv[1], approval_selectors=()).completion("Go")
"""
FACES = {
    "run": lambda folder: [HANDRAIL, "run", "-C", folder, "--mode", "auto", "Go"],
    "window": lambda folder: [HANDRAIL, folder, "--mode", "auto", "--prompt", "Go"],
    "library": lambda folder: [sys.executable, "-c", _LIBRARY, folder],
}


def job(folder, lines):
    """Named steps. The file that is read and edited grows with the project."""
    shutil.rmtree(folder / "timed", ignore_errors=True)
    for n in range(ROUNDS):
        path = f"timed/file_{n}.py"
        write_files(folder, {path: f"{inputs.code(lines)}needle_{n} = 1\n"})
        yield "read_file", call("read_file", path=path)
        yield "list_dir", call("list_dir", depth=2)
        yield "glob", call("glob", pattern=f"**/*_{n}.py")
        yield "grep, one match", call("grep", pattern=f"needle_{n} ")
        yield "grep, matches everywhere", call("grep", pattern=r"\(\d?[0-9]\)")
        old, new = f"needle_{n} = 1", f"needle_{n} = 2"
        yield "edit_file", call("edit_file", path=path, old_content=old, new_content=new)
        yield "write_file", call("write_file", path=f"timed/new_{n}.py", content=inputs.code(20))
        yield "bash, which reads", call("bash", command=f"tail -n 1 {path}")
        yield "bash, which writes", call("bash", command=f"echo '# {n}' >> {path}")
        yield "update_plan", call("update_plan", steps=[{"text": f"{n}", "status": "done"}])


def play(api, command, steps):
    """Each step's seconds, from the request that it answers to the next request."""
    asked, finished = [], threading.Event()

    def respond(request):
        asked.append(time.perf_counter())
        api.requests.clear()
        last = request["messages"][-1]["content"][0]
        assert not last.get("is_error"), last
        if len(asked) > len(steps):
            finished.set()
            return reply("Done")
        return reply(steps[len(asked) - 1][1])

    api.respond = respond
    with running(*command) as process:
        while not finished.wait(0.2):
            assert process.poll() is None, "it ended before its job did"
        time.sleep(0.3)
    return [later - earlier for earlier, later in pairwise(asked)]


def measure(api, projects):
    for face, command in FACES.items():
        table = defaultdict(list)
        for folder, lines in zip(projects, (100, 1_000, 10_000), strict=False):
            steps, times = [*job(folder, lines)], defaultdict(list)
            for (name, _), seconds in zip(steps, play(api, command(folder), steps), strict=True):
                times[name].append(seconds)
            for name, each in times.items():
                table[name].append(statistics.median(each))
            for name in ("log", "report", "undo", "redo") * (face == "run"):
                table[f"handrail {name}"].append(timed(lambda: run(HANDRAIL, name, cwd=folder)))  # noqa: B023
        for name, figures in table.items():
            show(f"{face}: {name}", *figures)
