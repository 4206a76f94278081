"""One long conversation through real processes, with faults, stops, kills and changes of setup."""

import json
import os
import random
import signal
import subprocess
import sys
from collections import Counter
from functools import partial

import pytest
from PIL import Image

from tests.support.fake_api import Failure, call, raw_call, reply, thinking
from tests.support.helpers import write_files

STEPS = int(os.environ.get("HANDRAIL_SOAK_STEPS", 100))
SEED = int(os.environ.get("HANDRAIL_SOAK_SEED", 1))
COMMAND = [sys.executable, "-m", "handrail"]
SOON = {"retry-after-ms": "1"}
NOT_LOGGED = {
    *("conversation", "compacting", "reply_progress", "retrying"),
    *("call_waiting", "call_resumed", "call_progress", "call_output"),
}


class Model:
    """No more than two faults come in a row, so every turn ought to get through."""

    def __init__(self):
        self.random = random.Random(SEED)
        self.counts = Counter()
        self.faults_in_a_row = 0

    def __call__(self, request):
        text = json.dumps(request)
        is_summary = "Use at most" in json.dumps(request["messages"][-1])
        if self.faults_in_a_row < 2 and self.random.random() < 0.12:
            self.faults_in_a_row += 1
            self.counts["faults"] += 1
            return self.random.choice(self.passing() + ([] if is_summary else self.harder(text)))
        if is_summary:
            return reply("So far: much was read.")
        self.faults_in_a_row = 0
        self.counts["steps"] += 1
        if self.random.random() < (0.4 if "You are a sub-agent" in text else 0.05):
            return reply("Done.")
        calls = [self.any_call() for _ in range(self.random.choice([1, 1, 1, 2, 8]))]
        return reply(*[thinking("Hmm.")] * self.random.randrange(2), "Next.", *calls)

    def passing(self):
        broken = [reply("Void", self.any_call(), fault=f) for f in ("end", "drop", "overloaded")]
        return [
            *broken,
            *(Failure(status, "api_error", "Busy", SOON) for status in (429, 500, 529)),
        ]

    def harder(self, text):
        def refusal(message):
            return Failure(400, "invalid_request_error", message)

        return [
            reply("Long", raw_call("write_file", '{"path": "f", "con'), stop="max_tokens"),
            reply(raw_call("read_file", "[1")),
            reply("Full", stop="model_context_window_exceeded"),
            reply("No", stop="refusal"),
            reply(),
            refusal("messages.3: unexpected"),
            *[refusal("bound to a different conversation")] * ('"signature"' in text),
            *[refusal("Could not process image")] * ("image/png" in text),
        ]

    def any_call(self):
        number, name = self.random.randrange(10**9), f"{self.random.randrange(5)}.txt"
        choices = {
            "read": call("read_file", path=name, limit=self.random.choice([5, 20, 2000])),
            "write": call("write_file", path=f"made/{number}", content=str(number)),
            "shell": call("bash", command=f"echo {number} > ran-{number}"),
            "image": call("read_file", path="a.png"),
            "plan": call("update_plan", steps=[{"text": str(number), "status": "doing"}]),
            "task": call("task", prompt=f"Job {number}"),
        }
        return self.random.choices([*choices.values()], [8, 4, 2, 1, 1, 1])[0]


def take_turn(project, arguments, interruption=None, after=0):
    command = [*COMMAND, "run", "--json", *arguments]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell's background job, such as this test may be, passes on an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=project, preexec_fn=heed, **pipes) as process:
        seen = []
        for line in process.stdout:
            if line.endswith(b"\n"):
                seen.append(json.loads(line))
            if interruption and len(seen) == after:
                process.send_signal(interruption)
        assert b"Traceback" not in process.stderr.read()
    return seen, process.returncode


@pytest.mark.timeout(120 + STEPS)
def test_a_long_conversation_never_breaks(api, local, project):
    write_files(project, {f"{n}.txt": f"file {n} {'words ' * 12}\n" * 200 for n in range(5)})
    Image.new("RGB", (8, 8)).save(project / "a.png")
    model, choose, announced, resume = Model(), random.Random(SEED), [], []
    for server, window in ((api, 40_000), (local, 16_000)):
        server.count_tokens(window)
        server.respond = model
    while model.counts["steps"] < STEPS:
        write_files(project, {"AGENTS.md": f"Rule {choose.randrange(3)}"})
        mode = choose.choice(["auto", "auto", "ask", "plan"])
        name = choose.choice(["claude-sonnet-5-6", "other", "llamacpp:small"])
        prompt = "/compact" if resume and choose.random() < 0.1 else "Work"
        interruption = choose.choice([None, signal.SIGINT, signal.SIGKILL]) if resume else None
        arguments = [*resume, "--mode", mode, "--model", name, prompt]
        seen, code = take_turn(project, arguments, interruption, choose.randrange(2, 300))
        resume = ["--resume", seen[0]["id"]]
        announced += [event for event in seen if event["type"] not in NOT_LOGGED]
        model.counts[{-signal.SIGKILL: "kills", 130: "stops"}.get(code, "whole turns")] += 1
        assert code in (0, 130, -(interruption or 0)) or "declined" in seen[-1]["message"]
        for server in (api, local):
            assert not server.refusals
            server.requests.clear()
    api.respond = lambda _: reply("The end.")
    assert take_turn(project, [*resume, "--model", "other", "Last"])[1] == 0

    printed = subprocess.check_output([*COMMAND, "log", "--json", resume[1]], cwd=project)
    log = [json.loads(line) for line in printed.splitlines()]
    rest = iter(log)
    assert all(event in rest for event in announced)
    inner = [event.get("event", event) for event in log]
    ends = {event["call_id"]: event for event in inner if event["type"] == "call_finished"}
    for asked in (event for event in inner if event["type"] == "call_requested"):
        end = ends[asked["call_id"]]
        if asked["name"] == "write_file" and end["outcome"] != "unknown":
            assert (project / asked["input"]["path"]).exists() == bool(end["landed"])
    kinds = Counter(event["type"] for event in inner)
    assert kinds["compacted"]
    totals = {"overflows": api.overflows + local.overflows, "summaries": kinds["compacted"]}
    print({**model.counts, **totals, "events": len(log)})
