"""What every benchmark needs."""

import asyncio
import contextlib
import importlib
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.support import fake_api

HANDRAIL = str(Path(sys.executable).with_name("handrail"))


def isolate(home):
    """Use none of this machine's settings, keys or engines. Gives the scripted model."""
    inherited = ("ANTHROPIC_", "OPENAI_", "DOCKER_", "PYTHONDONTWRITEBYTECODE")
    for variable in [each for each in os.environ if each.startswith(inherited)]:
        del os.environ[variable]
    home.mkdir()
    api = fake_api.FakeApi()
    os.environ.update(
        HANDRAIL_HOME=str(home),
        ANTHROPIC_API_KEY=fake_api.KEY,
        ANTHROPIC_BASE_URL=api.url,
        DOCKER_HOST=f"unix://{home}/no.sock",
        PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring",
    )
    return api


def run_part(name, projects, home):
    fake_api.check_request = lambda *_, **__: None  # Its checks take longer than what is measured.
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    with contextlib.closing(isolate(home)) as api:
        importlib.import_module(f"tests.benchmarks.{name}").measure(api, projects)


def show(name, *figures, unit="ms"):
    """Times are given in seconds."""
    scale = 1000 if unit == "ms" else 1
    print(f"{name:<56}{''.join(f'{each * scale:9.1f}' for each in figures)} {unit}", flush=True)


def timed(work, times=1):
    return statistics.median(_once(work) for _ in range(times))


async def timed_async(work, times=1):
    samples = []
    for _ in range(times):
        start = time.perf_counter()
        await work()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def run(*command, **options):
    subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL, **options)


def megabytes(pid):
    """The proportional set size of a process and its descendants, where the system gives it."""
    total, process = 0, psutil.Process(pid)
    for each in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            memory = each.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total / 2**20


async def stalls(work):
    """How late the UI thread was for a 1 ms timer during `work`: 99th percentile and worst."""
    task, delays = asyncio.ensure_future(work), []
    while not task.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        delays.append(time.perf_counter() - start - 0.001)
    await task
    return sorted(delays)[len(delays) * 99 // 100], max(delays)


def run_in_window(work):
    import qasync

    from handrail.cli.main import tune_process
    from handrail.store.home import Home
    from handrail.ui.application import create_application

    Home.find().create()
    tune_process()
    with qasync.QEventLoop(create_application()) as loop:
        loop.run_until_complete(work)


def _once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
