"""Rehearsal and snapshots."""

import asyncio
import statistics

from handrail.store.home import Home
from handrail_tools.changes.land import Lander
from handrail_tools.changes.snapshots import Snapshots
from handrail_tools.changes.store import ChangeStore
from handrail_tools.sandbox.bubblewrap import Sandbox
from handrail_tools.sandbox.listings import DirectoryIndex
from handrail_tools.sandbox.stage import Spare
from handrail_tools.shell.process import run_shell
from handrail_tools.workspace.paths import Workspace
from tests.benchmarks.measuring import run, show, timed, timed_async


async def figures(root, data):
    lander = Lander(Workspace(root), ChangeStore(data))
    sandbox, snapshots = Sandbox(lander, [data], [], []), Snapshots(lander)
    assert await sandbox.probe() is None

    def rehearse():
        return sandbox.rehearse("true", root, 60, print, network=False)

    found = {
        "true, for real": await timed_async(lambda: run_shell("true", root, 60, print), 41),
        "true, rehearsed in a new sandbox": await timed_async(rehearse, 41),
    }
    sandbox.spare, times = Spare(), []
    for _ in range(41):
        times.append(await timed_async(rehearse))
        await asyncio.sleep(0.05)
    await sandbox.spare.close()
    return found | {
        "true, rehearsed in one that was ready": statistics.median(times),
        "Of which, checking the directory index": timed(sandbox.listings.refresh, 11),
        "Building the directory index": timed(DirectoryIndex([root], []).refresh),
        "First snapshot": timed(snapshots.take),
        "Repeat snapshot": timed(snapshots.take, 11),
        "git status --ignored -uall": timed(
            lambda: run("git", "status", "--ignored", "-uall", cwd=root), 11
        ),
    }


def measure(api, projects):
    columns = [asyncio.run(figures(root, Home.find().data)) for root in projects]
    for name in columns[0]:
        show(name, *(column[name] for column in columns))
