"""Steering, questions, sub-agents, and conversations side by side."""

import threading

from handrail import Agent, ToolGroup
from handrail.agent import events
from handrail.agent.approval import Answer
from tests.support.drivers import APPROVE, DENY, NEVER_ANSWER
from tests.support.fake_api import call, reply
from tests.support.helpers import wait_until, write_files


def by_job(api, **scripts):
    """Gives each sub-agent, or conversation, the script named by its first message."""

    def respond(request):
        texts = (block.get("text") for each in request["messages"] for block in each["content"])
        step = scripts[next(text for text in texts if text in scripts)].pop(0)
        return step() if callable(step) else step

    api.respond = respond


def write(name, content="x"):
    return reply(call("write_file", path=name, content=content))


def test_a_message_steers_the_next_step(api, open_chat):
    def steer(text, then):
        return lambda: chat.conversation.steering.append(text) or then

    by_job(
        api, Go=[steer("Left", reply(call("list_dir"))), steer("Right", reply("End")), reply("Ok")]
    )
    chat = open_chat()
    assert chat.send().outcome == "completed"
    lasts = [request["messages"][-1]["content"][0]["text"] for request in api.requests]
    assert (lasts, len(chat.conversation.steering)) == (["Go", "Left", "Right"], 0)


def test_the_model_asks_the_user(api, open_chat):
    asking = call("ask_user", question="Which?", options=["Red", "Blue"])
    api.reply(asking).reply(asking).reply("Done").reply(asking).reply("Alone")
    chat = open_chat(Answer(True, note="Blue"), DENY)
    chat.send()
    assert (chat.questions[0].title, chat.questions[0].options) == ("Which?", ("Red", "Blue"))
    assert [result.summary for result in chat.results()] == ["Blue", "no answer"]
    assert open_chat(nobody=True).send().outcome == "completed"
    assert "No answer" in api.results()[0]["content"]


def test_a_program_answers_and_steers(api, project):
    api.reply(call("ask_user", question="Which?")).reply("Done")
    with Agent(tools=ToolGroup.INTERACTION, folder=project).start_session() as session:
        assert session.send("Go").pending.title == "Which?"
        session.steer("Quickly")
        assert session.decide(True, note="Blue").is_complete
    assert api.results()[0]["content"] == "The user answered: Blue"
    assert "Quickly" in str(api.requests[-1]["messages"][-1])


def test_sub_agents_run_side_by_side_with_their_parents_rights(
    api, open_chat, project, settings_file
):
    settings_file.write_text("[rules]\ndeny = ['write_file(no)']")
    both = threading.Barrier(2, timeout=30)
    by_job(
        api,
        Go=[reply(call("task", prompt="A"), call("task", prompt="B")), reply("Done")],
        A=[lambda: (both.wait(), write("a"))[1], write("no"), reply("Report A")],
        B=[
            lambda: (both.wait(), write("b"))[1],
            reply(call("task", prompt="C")),
            reply("Report B"),
        ],
    )
    chat = open_chat(APPROVE, APPROVE)
    assert chat.send().outcome == "completed"
    assert sorted(question.sub_agent for question in chat.questions) == ["A", "B"]
    assert sorted(path.name for path in project.iterdir()) == ["a", "b"]
    assert [result["content"].split("\n")[0] for result in api.results()] == [
        "Report A",
        "Report B",
    ]
    assert "'Go'" not in str(api.requests[1:-1])
    again = open_chat(conversation_id=chat.id)
    assert again.conversation.log.meter.total.requests == 8
    again.undo(again.conversation.log.changes.undoable(0))
    assert not [*project.iterdir()]


def test_a_sub_agent_changes_nothing_in_plan_mode(api, open_chat, project):
    by_job(api, Go=[reply(call("task", prompt="A")), reply("Done")], A=[write("a"), reply("No")])
    assert open_chat(APPROVE, mode="plan").send().outcome == "completed"
    assert not [*project.iterdir()]


def test_a_sub_agent_that_fails_or_is_stopped_leaves_a_good_history(api, open_chat, project):
    by_job(
        api,
        Go=[reply(call("task", prompt="A")), reply(call("task", prompt="B")), reply("Done")],
        A=[reply(stop="refusal")],
        B=[write("b")],
    )
    chat = open_chat(NEVER_ANSWER)
    turn = chat.start()
    wait_until(lambda: chat.questions)
    chat.stop()
    assert turn.result(30).outcome == "stopped"
    assert chat.send("More").outcome == "completed"
    assert "did not finish. The model declined" in api.results()[0]["content"]
    assert not [*project.iterdir()]


def test_two_conversations_do_not_overwrite_each_other(api, open_chat, project):
    write_files(project, {"f": "one\n"})
    read = reply(call("read_file", path="f"))
    by_job(
        api, A=[read, write("f", "A\n"), reply("Done")], B=[read, write("f", "B\n"), reply("Ok")]
    )
    second = open_chat(mode="auto")
    first = open_chat(lambda: second.send("B") and APPROVE)
    assert first.send("A").outcome == "completed"
    assert ((project / "f").read_text(), first.last_result().is_error) == ("B\n", True)
    assert not second.of(events.CallFinished)[-1].result.is_error


def test_a_rejection_skips_a_later_sub_agent(api, open_chat):
    api.reply(call("write_file", path="a", content=""), call("task", prompt="A")).reply("Done")
    open_chat(DENY).send()
    assert "Skipped" in api.results()[1]["content"]


def test_what_a_stopped_sub_agent_changed_is_told(api, open_chat):
    by_job(api, Go=[reply(call("task", prompt="A")), reply("Done")], A=[write("a"), write("b")])
    chat = open_chat(APPROVE, NEVER_ANSWER)
    turn = chat.start()
    wait_until(lambda: len(chat.questions) == 2)
    chat.stop()
    turn.result(30)
    chat.send("More")
    assert "landed: Create a]" in api.results()[0]["content"]
