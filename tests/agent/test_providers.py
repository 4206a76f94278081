import json

import pytest
from PIL import Image

from handrail.agent import events
from handrail.agent.providers import endpoints, split_model
from handrail.errors import MissingKeyError, SetupError
from handrail.models.faults import describe_refusal
from handrail.store.settings import Settings
from tests.support.fake_api import KEY, call, raw_call, thinking
from tests.support.fake_chat import raw_delta

LOCAL = "llamacpp:qwen3:8b"


def test_a_local_model_calls_tools_with_no_key(api, local, open_chat, project):
    Image.new("RGB", (8, 8)).save(project / "a.png")
    write = call("write_file", path="é.txt", content="naïve\n" * 9)
    local.reply(thinking("Hmm."), "Here.", write, call("read_file", path="a.png")).reply("Done")
    chat = open_chat(model=LOCAL, mode="auto")
    assert chat.send().outcome == "completed"
    assert (project / "é.txt").read_text("utf-8") == "naïve\n" * 9
    *_, asked, wrote, _, image = local.requests[1]["messages"]
    assert (asked["reasoning_content"], wrote["role"]) == ("Hmm.", "tool")
    assert image["content"][1]["image_url"]["url"].startswith("data:image/png")
    assert local.requests[0]["model"] == "qwen3:8b"
    assert (chat.conversation.log.meter.total.cost, api.headers) == (0, [])


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_no_key_goes_to_another_providers_address(
    api, local, open_chat, settings_file, monkeypatch, kind
):
    address = local.url + "/v1" * (kind == "openai")
    settings_file.write_text(
        f"[providers.openai]\napi = '{kind}'\nbase_url = '{address}'\n"
        f"[providers.mine]\napi = '{kind}'\nbase_url = '{address}'\nkey_variable = 'MY_KEY'\n"
    )
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "theirs-0123456789")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Token: theirs-0123456789")
    monkeypatch.setenv("MY_KEY", "mine-0123456789")
    for model, signed in {"openai:m": None, "mine:m": "Bearer mine-0123456789"}.items():
        local.reply("Hi")
        assert open_chat(model=model).send().outcome == "completed"
        assert local.headers[-1]["authorization"] == signed
    sent = "".join(map(str, local.headers))
    assert "theirs" not in sent and KEY not in sent


def test_the_presets_need_a_key_unless_they_are_local():
    found = endpoints(Settings())
    keyless = [name for name, endpoint in found.items() if not endpoint.needs_key]
    assert keyless == ["ollama", "lmstudio", "llamacpp", "vllm", "custom"]
    assert all(each.base_url.startswith("https://") for each in found.values() if each.needs_key)


def test_a_provider_that_cannot_be_used_is_named_and_nothing_is_sent(
    api, open_chat, settings_file, monkeypatch
):
    monkeypatch.delenv("GROQ_API_KEY", raising=False)
    with pytest.raises(MissingKeyError, match="GROQ_API_KEY"):
        open_chat(model="groq:m").send()
    with pytest.raises(SetupError, match="no address"):
        open_chat(model="custom:m").send()
    assert api.headers == []


def test_switching_provider_keeps_the_history_and_lasts(api, local, open_chat):
    api.reply(thinking("Theirs."), call("list_dir")).reply("One").reply("Four")
    odd = raw_call("list_dir", "{}", id="functions.list_dir:0")
    local.reply(thinking("Ours."), odd).reply("Two").reply("Three")
    chat = open_chat()
    chat.send()
    chat.conversation.choice = LOCAL, "low"
    chat.send()
    again = open_chat(conversation_id=chat.id)
    again.send()
    assert local.requests[-1]["reasoning_effort"] == "low"
    assert "One" in str(local.requests[-1]) and "Theirs." not in str(local.requests)
    again.conversation.choice = "claude-sonnet-5-6", None
    assert again.send().outcome == "completed"
    assert "Three" in str(api.requests[-1]) and "Ours." not in str(api.requests[-1])


def test_a_local_conversation_stays_local_when_the_default_changes(
    api, local, open_chat, settings_file
):
    providers = settings_file.read_text()
    settings_file.write_text(f"model = '{LOCAL}'\n{providers}")
    local.reply("One").reply("Two")
    (chat := open_chat()).send()
    settings_file.write_text(providers)
    assert (chat.send().outcome, api.headers) == ("completed", [])


@pytest.mark.parametrize("fault", ["end", "drop", "overloaded"])
def test_a_broken_chat_stream_is_retried_and_none_of_it_runs(local, open_chat, project, fault):
    local.reply(call("write_file", path="f", content="x"), fault=fault).reply("Whole")
    assert open_chat(model=LOCAL, mode="auto").send().outcome == "completed"
    assert (local.requests[0], [*project.iterdir()]) == (local.requests[1], [])


def test_cut_off_and_malformed_chat_calls_never_run(local, open_chat, project):
    half = raw_call("write_file", '{"path": "f", "content": "ha')
    local.reply(half, stop="max_tokens").reply(half).reply("Done")
    assert open_chat(model=LOCAL, mode="auto").send().outcome == "completed"
    assert "not a JSON object" in local.requests[-1]["messages"][-1]["content"]
    assert not [*project.iterdir()]


def test_whole_calls_that_share_an_index_keep_their_signatures(local, open_chat):
    def whole(number, **more):
        function = {"name": "list_dir", "arguments": json.dumps({"depth": number})}
        return raw_delta(
            tool_calls=[{"index": 0, "id": f"c{number}", "function": function, **more}]
        )

    signed = {"google": {"thought_signature": "abc"}}
    local.reply(whole(1, extra_content=signed), whole(2)).reply("Done")
    assert open_chat(model=LOCAL).send().outcome == "completed"
    calls = local.requests[1]["messages"][2]["tool_calls"]
    assert [(each["id"], each.get("extra_content")) for each in calls] == [
        ("c1", signed),
        ("c2", None),
    ]


def test_an_effort_that_is_refused_is_left_out(local, open_chat):
    local.fail(400, "invalid_request_error", "Unsupported parameter: 'reasoning_effort'")
    local.reply("Hi")
    chat = open_chat(model=LOCAL, effort="high")
    assert chat.send().outcome == "completed"
    assert ["reasoning_effort" in request for request in local.requests] == [True, False]
    assert "own effort" in chat.of(events.Notice)[0].text


def test_the_window_comes_from_the_endpoint(local, open_chat):
    local.models["m"] = {"id": "model.gguf", "max_model_len": 65536}
    local.reply("Hi")
    (chat := open_chat(model=LOCAL)).send()
    assert chat.conversation.gauge().window == 65536


@pytest.mark.parametrize(
    ("status", "detail", "fault", "window"),
    [
        (400, {"message": "This model's maximum context length is 8192 tokens."}, "overflow", 8192),
        (400, {"type": "exceed_context_size_error", "n_ctx": 4096}, "overflow", 4096),
        (429, {"message": "Quota", "code": "insufficient_quota"}, "other", 0),
        (429, {"message": "Reduce the length of the messages, or wait"}, "busy", 0),
        (500, {"message": "image input is not supported"}, "attachment", 0),
        (413, {"message": "Request too large"}, "too_large", 0),
    ],
)
def test_refusals_are_told_apart(status, detail, fault, window):
    error = describe_refusal("http://host", status, {"error": detail}, {})
    assert (error.fault, error.window) == (fault, window)


def test_a_conversation_does_not_follow_its_provider_to_another_host(api, open_chat, monkeypatch):
    api.reply("One").reply("Two")
    (chat := open_chat()).send()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url.replace("127.0.0.1", "localhost"))
    with pytest.raises(SetupError, match="is now at localhost"):
        chat.send()
    chat.conversation.choice = "claude-sonnet-5-6", None
    assert chat.send().outcome == "completed"


@pytest.mark.parametrize("name", ["llamacpp", "llamacpp/m", "lamacpp:m"])
def test_a_slip_in_a_name_does_not_mean_anthropic(name):
    with pytest.raises(SetupError, match="provider"):
        split_model(Settings(), name)


def test_the_key_of_an_unused_provider_is_redacted(api, local, open_chat, project):
    for name in ("notes", "AGENTS.md"):
        (project / name).write_text(KEY)
    local.reply(call("read_file", path="notes")).reply("Done")
    (chat := open_chat(model=LOCAL)).send()
    assert (KEY in str(local.requests), len(chat.of(events.Instructed))) == (False, 1)
