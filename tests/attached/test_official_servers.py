"""The MCP project's own servers, through the whole engine."""

import json

from handrail.agent import events
from handrail.agent.approval import Answer
from tests.support.drivers import ALWAYS, APPROVE
from tests.support.fake_api import call
from tests.support.helpers import commit_all, git, write_files
from tests.support.servers import official


def test_everything(api, open_chat, attach):
    attach(e=official("everything"))
    api.reply(
        call("mcp_e_get-sum", a=2, b=3),
        call("mcp_e_get-tiny-image"),
        call("mcp_e_get-structured-content", location="Chicago"),
        call("mcp_e_trigger-long-running-operation", duration=0.3, steps=3),
        call("mcp_e_get-env"),
        call("mcp_e_get-sum", a="two"),
    ).reply("Done")
    (chat := open_chat()).tools()
    assert chat.send().outcome == "completed"
    total, image, weather, _, variables, wrong = (each["content"] for each in api.results())
    assert "is 5" in total
    assert image[1]["source"]["media_type"] == "image/png"
    assert json.loads(weather).keys() >= {"temperature", "humidity"}
    assert "ANTHROPIC" not in variables
    assert wrong.startswith("Error: ")
    assert "1 of 3" in [each.doing for each in chat.of(events.CallProgress)]
    assert not chat.questions


def test_everythings_form_resources_and_prompts(api, open_chat, attach):
    attach(e=official("everything"))
    api.reply(call("mcp_e_trigger-elicitation-request")).reply("Done")
    chat = open_chat(APPROVE, Answer(True, values={"name": "Tester"}))
    resource = chat.tools().servers[0].resources[0][0]
    chat.send(f"/e:args-prompt city=Oslo and see {resource}.")
    said, prompt, document = (b["text"] for b in api.requests[0]["messages"][0]["content"])
    assert said.endswith(f"{resource}.")
    assert "Oslo" in prompt
    assert resource in document
    assert len(document) > 500
    assert chat.questions[1].form.fields[0].name == "name"
    assert "Name: Tester" in chat.last_result().text


def test_filesystem_gets_the_project_as_its_root_and_can_be_undone(api, open_chat, attach, project):
    attach(fs=official("filesystem"))
    write_files(project, {"a.txt": "old\n"})
    path = str(project / "a.txt")
    api.reply(call("mcp_fs_read_text_file", path=path))
    api.reply(call("mcp_fs_write_file", path=path, content="new\n")).reply("Done")
    (chat := open_chat(APPROVE, mode="auto")).tools()
    chat.send()
    assert chat.results()[0].text == "old\n"
    (question,) = chat.questions
    assert (question.title, question.place) == ("Run mcp_fs_write_file", "From MCP server fs")
    assert question.arguments == f'path: "{path}"\ncontent: |\n  new\n  '
    assert (project / "a.txt").read_text() == "new\n"
    chat.undo()
    assert (project / "a.txt").read_text() == "old\n"


def test_git_and_time(api, open_chat, attach, project):
    attach(git=official("git"), time=official("time"))
    commit_all(project)
    write_files(project, {"a": "1", "b": "2"})
    times = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    adding = [call("mcp_git_git_add", repo_path=str(project), files=[name]) for name in "ab"]
    api.reply(call("mcp_time_convert_time", **times), *adding).reply("Done")
    (chat := open_chat(ALWAYS)).tools()
    chat.send()
    assert "21:00" in chat.results()[0].text
    assert git(project, "status", "--short") == "A  a\nA  b\n"
    assert [question.rules for question in chat.questions] == [("mcp_git_git_add",)]
