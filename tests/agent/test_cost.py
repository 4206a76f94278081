import pytest

from handrail.agent import events
from handrail.agent.meter import describe_cost
from tests.support.fake_api import call, thinking
from tests.support.helpers import write_files


def test_two_hundred_steps_are_read_from_the_cache_across_restarts(api, open_chat, project):
    write_files(project, {"a.txt": "line\n" * 20})
    api.count_tokens()
    conversation_id = None
    for turn in range(10):
        write_files(project, {"AGENTS.md": f"Rule {turn // 4}"})
        for step in range(19):
            reads = [call("read_file", path="a.txt", limit=step + 1)] * (25 if step == 9 else 1)
            api.reply(*[thinking("Hmm.")] * (step == 9), "Reading.", *reads)
        api.reply("Done")
        chat = open_chat(conversation_id=conversation_id, mode=("ask", "plan")[turn % 2])
        assert chat.send().outcome == "completed"
        conversation_id = chat.id
    total = chat.conversation.log.meter.total
    assert (total.requests, total.cache_share >= 0.95) == (200, True)
    usages = [event.reply.usage for event in chat.of(events.ReplyReceived)]
    read = [usage.cache_read_input_tokens for usage in usages[1:]]
    assert read == [usage.prompt_tokens for usage in usages[:-1]]


def test_each_turn_is_priced_with_the_requests_that_broke(api, open_chat):
    api.reply("One").reply("Void", fault="end").reply("Two").reply("Three")
    meter = (chat := open_chat(model="claude-haiku-4-5")).conversation.log.meter
    chat.send()
    # Dollars for a million tokens: 1 in, 0.1 from the cache, 5 out.
    assert meter.total.cost == pytest.approx((10 * 1 + 90 * 0.1 + 7 * 5) / 1e6)
    chat.send()
    assert (meter.last_turn.requests, meter.total.requests) == (2, 3)
    chat.conversation.choice = "unheard-of", None
    chat.send()
    assert describe_cost(meter.last_turn) == "cost unknown"
    assert describe_cost(meter.total).startswith("at least $")


@pytest.mark.parametrize(
    ("settings", "steps", "said"),
    [
        ("[limits]\nsteps = 3", 3, "taken 3 steps;"),
        ("model = 'claude-haiku-4-5'\n[limits]\ncost = 0.0001", 2, "your limit is $0.0001"),
        ("model = 'unheard-of'\n[limits]\ncost = 5", 1, "price is unknown"),
    ],
)
def test_a_limit_pauses_the_turn(api, open_chat, settings_file, settings, steps, said):
    settings_file.write_text(settings)
    for _ in range(steps):
        api.reply(call("list_dir"))
    ending = (chat := open_chat()).send()
    assert (ending.outcome, said in ending.message) == ("paused", True)
    api.reply("Done")
    assert chat.send(None).outcome == "completed"
    assert len(api.results()) == steps


def test_a_call_that_keeps_failing_pauses_the_turn_unless_files_change(api, open_chat):
    failing = call("read_file", path="missing")
    for number in range(6):
        api.reply(failing).reply(call("write_file", path=f"{number}", content="x"))
    for _ in range(5):
        api.reply(failing)
    ending = open_chat(mode="auto").send()
    assert ending.message == "The model keeps making a call that fails: Read missing"
    assert (ending.outcome, len(api.requests)) == ("paused", 17)
