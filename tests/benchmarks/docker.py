"""Containers, on an engine of its own."""

import asyncio
import contextlib
import os
import statistics
import subprocess
import time

from tests.benchmarks.measuring import run_in_window, show, stalls, timed
from tests.support.docker_engine import IMAGE, RealEngine, program
from tests.support.fake_api import call

RUNS = 7


async def in_window(api, folder):
    from tests.support.window import Desktop

    await (desktop := Desktop()).launch(folder)
    await asyncio.sleep(3)
    longest = []

    async def turn(command):
        """From Return to the end of the turn, so two requests to the model are counted too."""
        api.reply(call("docker_run", command=command)).reply("Done")
        start = time.perf_counter()
        desktop.say("Go")
        longest.append((await stalls(desktop.idle()))[1])
        assert not api.results()[-1].get("is_error"), api.results()[-1]
        return time.perf_counter() - start

    async def edited():
        (folder / "benchmark.txt").write_text(str(time.time()))
        return await turn("true")

    async def plain(*flags):
        line = [
            program("docker"),
            "run",
            "--rm",
            *flags,
            "-v",
            f"{folder}:/workspace",
            IMAGE,
            "true",
        ]
        return await asyncio.to_thread(timed, lambda: subprocess.run(line, check=True))

    show("First call, which copies the project", await turn("true"))
    kinds = {
        "docker run --rm -v": plain,
        "docker run --rm -v --network none": lambda: plain("--network", "none"),
        "Repeat call": lambda: turn("true"),
        "Repeat call after an edit": edited,
    }
    times = {name: [] for name in kinds}
    for _ in range(RUNS):
        for name, kind in kinds.items():
            times[name].append(await kind())
    (folder / "benchmark.txt").unlink()
    for name, each in times.items():
        show(name, statistics.median(each))
    await turn("seq 10000000")
    show("Longest stall of the window", max(longest))
    await desktop.quit()


def measure(api, projects):
    async def each_project():
        for folder in projects:
            print(folder.name)
            await in_window(api, folder)

    with contextlib.closing(RealEngine()) as engine:
        os.environ["DOCKER_HOST"] = engine.unix
        run_in_window(each_project())
