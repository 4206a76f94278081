import socket

import pytest
from PIL import Image

from handrail.agent import events
from handrail.errors import MissingKeyError, SetupError
from handrail.models.messages import Usage
from tests.support.fake_api import REDACTED_THINKING, call, raw_call, thinking

WRITE = call("write_file", path="f", content="x")
SOON = {"retry-after-ms": "1"}


def test_the_first_request_thinks_and_is_cached(api, open_chat):
    api.reply(thinking("Hmm, a greeting."), "Hello there, how can I help?")
    chat = open_chat()
    assert chat.send("Hi").outcome == "completed"
    (request,) = api.requests
    assert request["model"] == "claude-sonnet-5-6"
    assert request["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert request["cache_control"] == request["system"][-1]["cache_control"]
    streamed = [(event.kind, event.text) for event in chat.of(events.ReplyProgress)]
    assert streamed[:2] == [("thinking", "Hmm, a greeting."), ("text", "Hello there, how")]
    assert chat.of(events.ReplyReceived)[0].reply.usage == Usage(10, 7, 0, 90)


def test_request_options_follow_the_models_api(api, open_chat, settings_file):
    settings_file.write_text('effort = "high"')
    able = {"thinking": {"types": {"adaptive": {"supported": True}}}, "effort": {"supported": True}}
    api.models["able"] = {"id": "able", "max_tokens": 9000, "capabilities": able}
    api.models["another"] = {"id": "another"}
    for model in ("able", "unlisted"):
        api.reply("Hi")
        open_chat(model=model).send()
    known, unknown = api.requests
    assert (known["max_tokens"], known["output_config"]) == (9000, {"effort": "high"})
    assert not {"thinking", "output_config"} & set(unknown)


def test_thinking_is_replayed_unchanged_after_a_restart_and_a_change_of_mode(api, open_chat):
    api.reply(thinking("Look."), thinking(""), REDACTED_THINKING, call("list_dir")).reply("Empty")
    first = open_chat()
    first.send()
    api.reply("Still here")
    assert open_chat(conversation_id=first.id, mode="plan").send().outcome == "completed"
    _, earlier, later = api.requests
    assert later["messages"][:3] == earlier["messages"]
    kinds = [block["type"] for block in later["messages"][1]["content"]]
    assert kinds == ["thinking", "thinking", "redacted_thinking", "tool_use"]


def test_refused_thinking_is_dropped_once(api, open_chat):
    stale = 400, "invalid_request_error", "The block is bound to a different conversation"
    api.reply(thinking("Old."), "One").fail(*stale).reply("Two").fail(*stale).fail(*stale)
    chat = open_chat()
    assert [chat.send().outcome for _ in range(3)] == ["completed", "completed", "failed"]
    assert ["Old." in str(request) for request in api.requests[1:3]] == [True, False]


def test_changed_tools_start_a_segment_without_the_old_thinking(api, open_chat):
    api.reply(thinking("Old."), "One").reply("Two")
    chat = open_chat()
    chat.send()
    chat.engine.submit(lambda services: services.tools._tools.pop("bash")).result()
    assert chat.send().outcome == "completed"
    assert "Old." not in str(api.requests[-1])


def test_many_images_and_a_refused_one_do_not_break_the_conversation(api, open_chat, project):
    Image.new("RGB", (8, 8)).save(project / "small.png")
    Image.new("RGB", (2100, 100)).save(project / "wide.png")
    api.reply(*[call("read_file", path="small.png")] * 21, call("read_file", path="wide.png"))
    api.reply("Seen").fail(400, "invalid_request_error", "Could not process image").reply("Fine")
    chat = open_chat()
    assert [chat.send().outcome, chat.send().outcome] == ["completed", "completed"]
    assert [str(request).count("'type': 'image'") for request in api.requests] == [0, 22, 22, 0]


def test_a_passing_fault_does_not_cost_the_images(api, open_chat, project):
    Image.new("RGB", (8, 8)).save(project / "a.png")
    api.reply(call("read_file", path="a.png")).fail(503, "api_error", "Image service is down", SOON)
    api.reply("Seen")
    open_chat().send()
    assert api.requests[1] == api.requests[2]


def test_a_call_cut_off_by_the_output_limit_never_runs(api, open_chat, project):
    api.reply("Writing", raw_call("write_file", '{"path": "f", "content": "ha'), stop="max_tokens")
    api.reply(thinking("Only thinking"), stop="max_tokens").reply("Done")
    assert open_chat(mode="auto").send().outcome == "completed"
    assert not (project / "f").exists()
    assert "output limit" in str(api.requests[1]["messages"][-1])


@pytest.mark.parametrize("stop", ["max_tokens", "pause_turn", "schema_enforcement_failed"])
def test_setbacks_do_not_go_on_for_ever(api, open_chat, project, stop):
    for _ in range(4):
        api.reply("Part", WRITE, stop=stop)
    ending = open_chat(mode="auto").send()
    assert (ending.outcome, len(api.requests)) == ("failed", 4)
    assert stop in ending.message
    assert not (project / "f").exists()


@pytest.mark.parametrize(
    ("blocks", "stop", "outcome", "said"),
    [
        ([], "end_turn", "completed", ""),
        (["  \n"], "end_turn", "completed", ""),
        (["Text"], "stop_sequence", "completed", ""),
        (["Text"], "a_reason_from_the_future", "completed", ""),
        (["Text"], "tool_use", "completed", ""),
        (["Partial", WRITE], "refusal", "failed", "declined (cyber: Looks risky)"),
    ],
)
def test_the_conversation_goes_on_after_any_stop_reason(
    api, open_chat, blocks, stop, outcome, said
):
    api.reply(*blocks, stop=stop, details={"category": "cyber", "explanation": "Looks risky."})
    chat = open_chat()
    ending = chat.send()
    assert (ending.outcome, chat.of(events.CallRequested)) == (outcome, [])
    assert said in ending.message
    api.reply("Next")
    assert chat.send().outcome == "completed"
    assert "Partial" not in str(api.requests)


def test_a_paused_turn_is_sent_back(api, open_chat):
    api.reply("So far", stop="pause_turn").reply("The rest")
    assert open_chat().send().outcome == "completed"
    assert api.requests[1]["messages"][-1]["content"][0]["text"] == "So far"


def test_repeated_call_ids_are_made_unique(api, open_chat):
    same = raw_call("list_dir", "{}", id="call_0")
    api.reply(same, same).reply(same).reply("Done")
    assert open_chat().send().outcome == "completed"
    assert len({result["tool_use_id"] for result in api.results()}) == 3


@pytest.mark.parametrize("fault", ["end", "drop", "overloaded"])
def test_a_broken_stream_is_retried_and_none_of_it_runs(api, open_chat, project, fault):
    api.reply("Void", WRITE, fault=fault).reply("Whole")
    chat = open_chat(mode="auto")
    assert chat.send().outcome == "completed"
    assert api.requests[0] == api.requests[1]
    assert (len(chat.of(events.Retrying)), list(project.iterdir())) == (1, [])


def test_retries_are_announced_and_end(api, open_chat):
    for _ in range(9):
        api.fail(529, "overloaded_error", "Overloaded", SOON)
    chat = open_chat()
    assert "Overloaded" in chat.send().message
    assert [event.attempt for event in chat.of(events.Retrying)] == list(range(2, 10))
    api.reply("Back")
    assert chat.send(None).outcome == "completed"
    assert api.requests[0] == api.requests[-1]


def test_a_long_wait_can_be_stopped(api, open_chat):
    api.fail(429, "rate_limit_error", "Slow down", {"retry-after": "200"})
    chat = open_chat()
    turn = chat.start()
    assert chat.wait_for(events.Retrying).seconds == 200
    chat.stop()
    assert turn.result(30).outcome == "stopped"


@pytest.mark.parametrize(
    ("failure", "extra", "said"),
    [
        (
            (429, "rate_limit_error", "Cap"),
            {"error_code": "enforced_spend_limit_reached"},
            "billing",
        ),
        ((429, "rate_limit_error", "Wait", {"retry-after": "86400"}), {}, "in a while"),
        ((404, "not_found_error", "model: nope"), {}, "Check the model's name"),
        ((200, "", "a captive portal"), {}, "did not answer as the Anthropic Messages API"),
    ],
)
def test_what_waiting_cannot_mend_is_not_retried(api, open_chat, failure, extra, said):
    api.fail(*failure, **extra)
    assert said in open_chat().send().message
    assert len(api.requests) == 1


def test_a_wrong_key(api, open_chat, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "wrong")
    ending = open_chat().send()
    assert ending.needs_key
    assert "did not accept the API key" in ending.message


def test_an_unreachable_endpoint(api, open_chat, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://user:hunter2@{host}")
        assert open_chat().send().message.startswith(f"Cannot reach {host}: Connection refused. ")


def test_a_turn_that_cannot_start_records_nothing(api, open_chat, monkeypatch, settings_file):
    chat = open_chat()
    settings_file.write_text("mode = 'yolo'")
    with pytest.raises(SetupError, match="yolo"):
        chat.send()
    settings_file.unlink()
    with pytest.raises(SetupError, match="empty"):
        chat.send(" \n")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(MissingKeyError):
        chat.send()
    assert chat.events == []
