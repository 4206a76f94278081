import pytest

from handrail.agent import events
from handrail.errors import SetupError
from tests.support.fake_api import Failure, call, reply, thinking
from tests.support.helpers import write_files

WINDOW = 20_000


def is_for_summary(request):
    return "Use at most" in request["messages"][-1]["content"][-1].get("text", "")


@pytest.fixture
def small(api, project):
    """A model that goes through `small.steps`, and sums up whenever it is asked to."""
    write_files(project, {f"{n}.txt": f"file {n} {'words ' * 12}\n" * 150 for n in range(30)})
    api.count_tokens(WINDOW)
    api.models["small"] = {"id": "small", "max_input_tokens": WINDOW}
    api.models["another"] = {"id": "another"}
    api.steps, api.summary = [], reply("SUMMARY")

    def respond(request):
        if is_for_summary(request):
            return api.summary
        return api.steps.pop(0) if api.steps else reply("Done")

    api.respond = respond
    return api


def reading(*numbers):
    return reply(thinking("Next."), *(call("read_file", path=f"{n}.txt") for n in numbers))


def test_a_long_turn_is_summed_up_before_it_overflows(small, open_chat, project):
    write_files(project, {"AGENTS.md": "Use tabs."})
    plan = call("update_plan", steps=[{"text": "Read all", "status": "doing"}])
    small.steps = [reply(plan), *map(reading, range(12))]
    chat = open_chat(model="small", mode="plan")
    assert chat.send("Read everything, twice").outcome == "completed"
    assert (small.overflows, len(chat.of(events.Compacted)) >= 2) == (0, True)
    for kept in ("SUMMARY", "Read everything, twice", "Read all", "Use tabs.", "Plan mode is on"):
        assert kept in str(small.requests[-1]["messages"])
    assert len(open_chat(conversation_id=chat.id).of(events.CallFinished)) == 13
    asides = [event.reply.usage for event in chat.of(events.Spent)]
    assert asides and all(usage.cache_read_input_tokens > 5000 for usage in asides)


@pytest.mark.parametrize("model", ["small", "unlisted"])
def test_a_context_too_full_to_sum_up_is_taken_in_pieces(small, open_chat, model):
    small.steps = [reading(0), reading(1), reading(*range(2, 30))]
    chat = open_chat(model=model)
    assert chat.send("Read").outcome == "completed"
    assert chat.of(events.Compacted)
    assert small.overflows == (model == "unlisted")
    pieces = "".join(str(each) for each in small.requests if is_for_summary(each))
    assert all(f"file {n} words" in pieces for n in range(30))


def test_a_message_larger_than_the_context_does_not_end_the_conversation(small, open_chat):
    chat = open_chat(model="small")
    assert chat.send("START " + "log line\n" * 20_000 + " END").outcome == "completed"
    assert "START" in str(small.requests[-1]) and "END" in str(small.requests[-1])
    assert chat.send("And now?").outcome == "completed"


@pytest.mark.parametrize(
    "failure", [Failure(403, "permission_error", "No"), reply(), reply("The us", stop="max_tokens")]
)
def test_a_summary_that_fails_leaves_the_history_as_it_was(small, open_chat, failure):
    small.steps, small.summary = [reading(0)], failure
    chat = open_chat(model="small")
    chat.send()
    before = small.requests[-1]["messages"]
    assert chat.send("/compact").outcome == "failed"
    assert chat.send().outcome == "completed"
    assert small.requests[-1]["messages"][:3] == before


def test_a_prompt_and_tools_that_overflow_alone_are_named(small, open_chat):
    small.window = 1500
    ending = open_chat(model="unlisted").send()
    assert "holds 1,500 tokens. Handrail's prompt and tools alone" in ending.message
    assert small.overflows == 1


def test_an_overflow_that_nothing_cures_is_given_up(small, open_chat):
    full = Failure(400, "invalid_request_error", "context_length_exceeded")
    small.steps = [full] * 10
    assert "does not help" in open_chat(model="unlisted").send().message
    assert len(small.steps) == 7


def test_a_reply_that_fills_the_context_goes_on_from_a_summary(small, open_chat, project):
    write = call("write_file", path="f", content="x")
    small.steps = [reply("Text", write, stop="model_context_window_exceeded")]
    chat = open_chat(model="small", mode="auto")
    assert chat.send().outcome == "completed"
    assert (len(chat.of(events.Compacted)), (project / "f").exists()) == (1, False)


def test_a_history_refused_for_an_unknown_reason_is_set_aside(small, open_chat):
    small.steps = [reading(0), Failure(400, "invalid_request_error", "messages.1.content.1: odd")]
    chat = open_chat(model="small")
    assert chat.send("Read").outcome == "completed"
    assert chat.of(events.Notice)[-1].text.endswith("odd. Going on from a summary.")
    assert "tool_use" not in str(small.requests[-1]["messages"])


def test_the_user_sums_up_edits_the_summary_and_can_go_back(small, open_chat):
    chat = open_chat(model="small")
    with pytest.raises(SetupError, match="nothing to sum up"):
        chat.send("/compact")
    small.steps = [reading(0)]
    chat.send("First")
    chat.send("Second")
    full = chat.conversation.gauge()
    assert max(full.parts, key=lambda part: part[1])[0] in ("Results", "Tools")
    assert chat.send("/compact keep the numbers").outcome == "completed"
    assert "keep the numbers" in str(small.requests[-1])
    assert chat.conversation.gauge().tokens < full.tokens < full.window == WINDOW
    chat.engine.submit(lambda _: chat.conversation.edit_summary("SUMMARY", "MINE")).result()
    again = open_chat(conversation_id=chat.id)
    again.send("Third")
    assert "MINE" in str(small.requests[-1]) and "file 0" not in str(small.requests[-1])
    again.undo((), rewind=1)
    again.send("Second again")
    assert "MINE" not in str(small.requests[-1]) and "file 0" in str(small.requests[-1])


def test_stopping_a_summary_loses_nothing(small, open_chat):
    small.summary = reply("Half", fault="hang")
    chat = open_chat(model="small")
    chat.send("First")
    turn = chat.start("/compact")
    chat.wait_for(events.Compacting)
    chat.stop()
    assert turn.result(30).outcome == "stopped"
    chat.send("Second")
    assert "First" in str(small.requests[-1]) and "Half" not in str(small.requests[-1])


def test_an_edit_of_the_summary_outlasts_going_back(small, open_chat):
    chat = open_chat(model="small")
    for text in ("First", "/compact", "Second"):
        chat.send(text)
    chat.engine.submit(lambda _: chat.conversation.edit_summary("SUMMARY", "MINE")).result()
    chat.undo((), rewind=1)
    chat.send("Third")
    assert "MINE" in str(small.requests[-1]) and "Second" not in str(small.requests[-1]["messages"])


def test_a_long_request_that_fits_is_kept_whole_with_what_steers_it(small, open_chat):
    chat, request = open_chat(model="small"), "Translate: " + "words " * 6000
    small.steps = [reading(0), reading(1), reply("Read")]
    chat.send("First")
    chat.conversation.steering.append("Quickly")
    chat.send(request)
    assert chat.of(events.Compacted)
    assert request in str(small.requests[-1]) and "Quickly" in str(small.requests[-1])


def test_a_summary_keeps_the_mode_and_a_folders_instructions(small, open_chat, project):
    write_files(project, {"web/AGENTS.md": "Web."})
    small.steps = [reply(call("list_dir", path="web"))]
    chat = open_chat(model="small", mode="plan")
    chat.send()
    chat.send("/compact")
    chat.conversation.mode = "auto"
    chat.send()
    assert "Plan mode is off" in str(small.requests[-1]) and "Web." in str(small.requests[-1])


def test_a_refusal_that_is_not_understood_is_cured_by_summing_up(small, open_chat):
    small.steps, usual = [reading(0)], small.respond
    odd = Failure(400, "invalid_request_error", "Request contains an invalid argument")
    small.respond = lambda request: odd if "tool_result" in str(request) else usual(request)
    chat = open_chat(model="small")
    assert "/compact" in chat.send().message
    assert [chat.send(text).outcome for text in ("/compact", "Go")] == ["completed"] * 2


def test_an_endpoint_that_refuses_every_result_is_given_up(small, open_chat):
    small.steps = [reading(0), Failure(400, "invalid_request_error", "messages.2: no")] * 10
    assert open_chat(model="small").send().outcome == "failed"
    assert len(small.steps) == 12
