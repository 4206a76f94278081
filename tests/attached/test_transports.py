"""A server on the official SDK, in each way that it can be reached."""

import json
import threading
import urllib.request
import webbrowser
from urllib.parse import urlsplit

import pytest

from handrail.agent import events
from handrail.agent.approval import Answer
from handrail.errors import SetupError
from tests.support.drivers import DENY, NEVER_ANSWER
from tests.support.fake_api import call
from tests.support.helpers import wait_until
from tests.support.servers import TOKEN, modern


@pytest.mark.parametrize("how", ["stdio", "http", "sse"])
def test_results_progress_stop_and_changed_lists(api, open_chat, attach, serve, tmp_path, how):
    attach(s=modern() if how == "stdio" else {"url": serve("modern", how)})
    api.reply(call("mcp_s_stock", item="bolt"), call("mcp_s_large"), call("mcp_s_grow"))
    api.reply(call("mcp_s_slow", marker=str(marker := tmp_path / "cancelled")))
    api.reply(call("mcp_s_grown")).reply("Done")
    (chat := open_chat()).tools()
    turn = chat.start()
    assert chat.wait_for(events.CallProgress).doing == "Counting · 1 of 4"
    chat.stop()
    assert turn.result(30).outcome == "stopped"
    wait_until(marker.exists)
    stock, large, _ = (each["content"] for each in api.results())
    assert json.loads(stock) == {"item": "bolt", "count": 3}
    assert "150,000 lines" in large
    wait_until(lambda: "mcp_s_grown" in str(chat.tools()))
    chat.send()
    assert chat.last_result().text == "I am new"


def test_a_form_is_filled_declined_or_stopped(api, open_chat, attach):
    attach(s=modern())
    for _ in range(3):
        api.reply(call("mcp_s_order"))
    chat = open_chat(Answer(True, values={"item": "nuts", "count": 2}), DENY, NEVER_ANSWER)
    chat.tools()
    turn = chat.start()
    wait_until(lambda: len(chat.questions) == 3)
    chat.stop()
    assert turn.result(30).outcome == "stopped"
    assert chat.questions[0].form.message == "What shall I order?"
    assert chat.results()[0].text == "ordered 2 nuts"
    assert [result.is_error for result in chat.results()] == [False, True, True]


def test_resources_and_prompts_join_a_message(api, open_chat, attach):
    attach(s=modern())
    api.reply("One").reply("Two").reply("Three")
    (chat := open_chat(Answer(True, values={"topic": "docs"}))).tools()
    for text, expected in {
        "See @s:notes://today, not me@s:x://y or @s:main": "Buy bolts.",
        '/s:review topic="the plan" tone=dry': "Review the plan in a dry tone.",
        "/s:review": "Review docs in a plain tone.",
    }.items():
        chat.send(text)
        said, attached = api.requests[-1]["messages"][-1]["content"]
        assert (said["text"], attached["text"].partition("\n")[2]) == (text, expected)
    for text, cause in (("@s:notes://never", "cannot be read"), ("/s:nope", "It has review")):
        with pytest.raises(SetupError, match=cause):
            chat.send(text)
    assert len(chat.of(events.UserMessage)) == 3


def test_headers_and_a_bearer_token(open_chat, attach, serve, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    entry = {"url": serve("modern", "token"), "headers": {"X-Team": "red"}}
    attach(good=entry | {"bearerToken": "${SHOP_TOKEN}"}, bad=entry | {"bearerToken": "wrong"})
    good, bad = open_chat().tools().servers
    assert good.state == "ready"
    assert bad.problem == "It answered with HTTP status 401. Check its token."


def test_a_web_server_that_went_away_is_reached_again(api, open_chat, attach, serve):
    attach(s={"url": (url := serve("modern", "http"))})
    for _ in range(2):
        api.reply(call("mcp_s_stock", item="a")).reply("Done")
    (chat := open_chat()).tools()
    serve.started[0].kill()
    serve.started[0].wait()
    chat.send()
    serve("modern", "http", str(urlsplit(url).port))
    chat.send()
    assert [result.is_error for result in chat.results()] == [True, False]


def test_oauth_opens_the_browser_only_when_asked_and_is_remembered(
    api, open_chat, attach, serve, memory_keyring, monkeypatch, home
):
    visits = []

    def browse(url):
        visits.append(url)
        threading.Thread(target=lambda: urllib.request.urlopen(url).close()).start()
        return True

    monkeypatch.setattr(webbrowser, "open", browse)
    attach(s={"url": serve("modern", "oauth")})
    chat = open_chat()
    assert (chat.tools().servers[0].state, visits) == ("needs sign-in", [])
    assert chat.tools(lambda tools: tools.restart("s", sign_in=True)).servers[0].state == "ready"
    api.reply(call("mcp_s_stock", item="a")).reply("Done")
    (later := open_chat()).send()
    assert not later.last_result().is_error
    assert len(visits) == 1
    files = (file for file in home.rglob("*") if file.is_file())
    assert not any(TOKEN.encode() in file.read_bytes() for file in files)
