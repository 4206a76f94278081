import secrets

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.agent import events
from handrail.agent.conversation import Conversation
from handrail.errors import SetupError
from handrail.store.database import Summary
from handrail_tools.workspace.paths import Workspace
from tests.support.drivers import APPROVE
from tests.support.fake_api import call, thinking
from tests.support.helpers import is_running, wait_until

SLEEP = call("bash", command="echo $$; exec sleep 30", direct=True)


def test_stop_ends_a_running_tool_and_every_call_gets_a_result(api, open_chat):
    api.reply(call("list_dir"), SLEEP, call("list_dir"), call("list_dir")).reply("Understood")
    chat = open_chat(APPROVE)
    turn = chat.start()
    pid = chat.wait_for(events.CallOutput).latest
    chat.stop()
    chat.stop()
    assert turn.result(20).outcome == "stopped"
    assert not is_running(pid)
    assert chat.send().outcome == "completed"
    assert [result.get("is_error", False) for result in api.results()] == [False, True, True, True]
    assert api.results()[1]["content"].endswith(f"Its output so far:\n{pid}")


@pytest.mark.parametrize(
    ("blocks", "kept"),
    [
        ([thinking("Signed."), "Half a sen"], ["thinking", "text"]),
        ([thinking("Cut before its signature")], []),
        (["Next:", call("list_dir")], ["text"]),
    ],
)
def test_stop_ends_a_stream_and_keeps_what_may_be_sent_back(api, open_chat, blocks, kept):
    api.reply(*blocks, fault="hang").reply("Understood")
    chat = open_chat()
    turn = chat.start()
    wait_until(lambda: len({event.kind for event in chat.of(events.ReplyProgress)}) == len(blocks))
    chat.stop()
    assert turn.result(20).outcome == "stopped"
    assert chat.send().outcome == "completed"
    replies = [message for message in api.requests[1]["messages"] if message["role"] != "user"]
    assert [block["type"] for message in replies for block in message["content"]] == kept


def test_quitting_during_a_call_leaves_a_whole_log(api, open_chat):
    api.reply(SLEEP)
    chat = open_chat(APPROVE)
    chat.start()
    pid = chat.wait_for(events.CallOutput).latest
    chat.engine.close()
    assert not is_running(pid)
    reopened = open_chat(conversation_id=chat.id)
    assert [event.outcome for event in reopened.events[-2:]] == ["stopped", "stopped"]


def test_one_writer_at_a_time_and_the_other_catches_up(api, open_chat):
    api.reply(SLEEP).reply("Second")
    owner = open_chat(APPROVE)
    turn = owner.start("First")
    owner.wait_for(events.CallOutput)
    other = open_chat(conversation_id=owner.id)
    assert not other.of(events.CallFinished), "a live turn must not be taken for a crash"
    with pytest.raises(SetupError, match="is busy"):
        other.send()
    owner.stop()
    turn.result(20)
    assert other.send().outcome == "completed"
    assert "stopped this call" in api.results()[0]["content"]


BLOCKS = ["Text", thinking("Hmm"), call("list_dir"), call("nope"), call("bash", command="true")]
replies = st.tuples(
    st.lists(st.sampled_from([*BLOCKS, call("write_file", path="f", content="x")]), max_size=3),
    st.sampled_from([None, None, None, "max_tokens", "refusal", "pause_turn"]),
)


@settings(max_examples=20)
@given(st.lists(replies, min_size=1, max_size=3), st.sampled_from(["Again", None]))
def test_any_prefix_of_a_log_yields_a_valid_next_request(api, open_chat, project, script, text):
    for blocks, stop in script:
        api.reply(*blocks, stop=stop)
    api.reply("End")
    chat = open_chat(APPROVE, mode="auto")
    while api.script:
        chat.send()

    async def go_on_from(services, length):
        about = Summary(secrets.token_hex(6), project, "", 0)
        services.database.append(
            about, 0, [data for _, data in services.database.events(chat.id)[:length]]
        )
        return await Conversation(services, about.id, Workspace(project), id, None).send(text)

    for length in range(chat.engine.submit(lambda s: len(s.database.events(chat.id))).result()):
        api.reply("Valid")
        ending = chat.engine.submit(lambda services, n=length: go_on_from(services, n)).result(20)
        assert ending == events.TurnEnded("completed")
    chat.engine.close()
