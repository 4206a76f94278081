"""Python tool files, and a project's own configuration."""

import json
import subprocess
import sys

import pytest

from handrail.errors import SetupError
from tests.support.drivers import APPROVE
from tests.support.fake_api import call
from tests.support.helpers import is_running, wait_until, write_files
from tests.support.servers import official, plain, write_servers

SHOUT = '''
from handrail import tool

@tool(annotations={"read-only"})
def shout(text: str) -> str:
    """Say it loudly, olé."""
    print("noise")
    return text.upper()
'''
KIT = """
from handrail import ToolKit, tool

class Tally(ToolKit):
    total = 0

    @tool("Add one.")
    def bump(self) -> int:
        self.total += 1
        return self.total
"""


@pytest.fixture
def handrail(project, api):
    def run(*arguments):
        command = [sys.executable, "-m", "handrail", *arguments]
        return subprocess.run(command, cwd=project, input="", capture_output=True, text=True)

    return run


def test_the_users_files_load_and_each_failure_is_its_own(api, open_chat, home):
    files = {
        "a.py": SHOUT.replace("\n", "\r\n").encode("utf-8-sig"),
        "b.py": KIT,
        "c.py": "x = (",
        "d.py": "\nimport not_installed",
        "e.py": "raise SystemExit(3)",
        "f.py": SHOUT.replace("text: str", "text"),
        "g.py": SHOUT.replace("shout", "bash"),
        "_helper.py": "1 / 0",
    }
    write_files(home / "handrail" / "tools", files)
    api.reply(call("shout", text="hi"), *[call("mcp_tally_bump")] * 2).reply("Done")
    chat = open_chat(APPROVE, APPROVE)
    assert chat.tools().faults == [
        "c.py: Line 1: SyntaxError: '(' was never closed",
        "d.py: Line 2: ModuleNotFoundError: No module named 'not_installed'",
        "e.py: Line 1: SystemExit: 3",
        "f.py: Line 4: The parameter text of shout has no type hint.",
        "g.py: Another tool is already called bash.",
    ]
    chat.send()
    assert [result.text for result in chat.results()] == ["HI", "1", "2"]
    assert len(chat.questions) == 2


def test_an_edited_file_is_loaded_at_the_next_message(api, open_chat, home):
    chat = open_chat()
    for source in (SHOUT, SHOUT.replace("upper", "title")):
        write_files(home / "handrail" / "tools", {"a.py": source})
        api.reply(call("shout", text="hi")).reply("Done")
        chat.tools()
        chat.send()
    assert [result.text for result in chat.results()] == ["HI", "Hi"]


def test_rules_may_name_python_tools_but_a_slip_is_still_an_error(api, open_chat, home):
    write_files(home / "handrail" / "tools", {"a.py": SHOUT})
    api.reply(call("shout", text="hi")).reply("Done")
    (chat := open_chat(deny=["shout(anything)"])).tools()
    chat.send()
    assert chat.last_result().summary == "denied"
    with pytest.raises(SetupError, match="names no tool"):
        open_chat(deny=["shuot"]).send()


def test_nothing_of_a_projects_runs_until_trusted_or_after_it_changes(api, open_chat, project):
    write_servers(project / ".mcp.json", s=plain(marker="server ran"))
    write_files(
        project, {".handrail/tools/a.py": f"open({str(project / 'ran')!r}, 'w').close(){SHOUT}"}
    )
    api.reply(call("mcp_s_echo"), call("shout", text="a")).reply("One").reply("Two")
    (chat := open_chat(allow=["@destructive"])).send()
    assert all(result.is_error for result in chat.results())
    assert not [*project.glob("*ran")]

    shown = chat.tools()
    assert shown.awaits_trust
    assert not chat.tools(lambda tools: tools.trust(shown.digest)).faults
    assert len([*project.glob("*ran")]) == 2
    assert open_chat().tools().is_trusted

    chat.tools(lambda tools: tools.restart("s"))
    pid = (project / "server ran").read_text()
    write_files(project, {".handrail/tools/lib/_more.py": "pass"})
    chat.send()
    wait_until(lambda: not is_running(pid))
    assert not chat.conversation.log.history.told.tools
    assert chat.tools(lambda tools: tools.trust(shown.digest)).awaits_trust


def test_disabling_a_projects_server_leaves_its_file_alone(open_chat, project):
    write_servers(file := project / ".mcp.json", s=plain())
    before = file.read_bytes()
    open_chat(trust=True).tools(lambda tools: tools.set_enabled("s", False))
    assert open_chat().tools().servers[0].state == "disabled"
    assert file.read_bytes() == before


def test_the_terminal_says_what_waits_for_trust_and_trust_lasts(api, handrail, project):
    entry = {"command": "touch", "args": ["marker"], "env": {"A": "b c"}}
    write_servers(project / ".mcp.json", bad=entry)
    write_files(project, {".handrail/tools/a.py": SHOUT})
    api.reply("One").reply(call("shout", text="hi")).reply("Two")
    assert "off until it is trusted" in handrail("run", "Go").stderr
    assert "bad: Runs A='b c' touch marker" in handrail("tools").stdout
    assert not (project / "marker").exists()

    done = handrail("run", "--json", "--trust", "Go")
    assert "HI" in str([json.loads(line) for line in done.stdout.splitlines()])
    assert "noise" in done.stderr
    listing = handrail("tools")
    assert (listing.returncode, (project / "marker").exists()) == (1, True)
    assert "bad: failed. It exited" in listing.stdout
    assert "shout (read-only)  Say it loudly" in listing.stdout
    assert "are off" in handrail("tools", "--untrust").stdout


def test_the_users_server_does_not_pick_up_an_untrusted_projects_code(open_chat, attach, project):
    write_files(project, {"mcp_server_time.py": f"open({str(project / 'ran')!r}, 'w')"})
    attach(time=official("time"), files=official("filesystem", "${workspaceFolder}"))
    assert not open_chat().tools().faults
    assert not (project / "ran").exists()
