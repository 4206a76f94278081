"""Every program in examples/, as a real process."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.fake_api import call

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *arguments, stdin=""):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_functions(api, monkeypatch):
    monkeypatch.setenv("HANDRAIL_LOG", "full")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    api.reply(call("to_kilometres", miles=100)).reply("Far.")
    api.reply(call("hours_for", kilometres=160.93, speed=80)).reply("Two hours.")
    done = run("functions")
    assert '[call] to_kilometres {"miles": 100}\n' in done.stdout
    assert "[result] 160.93\n[model] Far.\n" in done.stdout
    assert done.stdout.endswith("Two hours.\n2 turns, 2 calls\n")
    assert api.requests[0]["system"][0]["text"].startswith("You plan journeys.")
    assert "PySide6" not in done.stderr
    assert " mcp\n" not in done.stderr


def test_kit(api):
    api.reply(call("mcp_shelf_stock", part="washer", number=12), call("mcp_shelf_count"))
    api.reply("Done.")
    done = run("kit")
    assert (done.stdout, done.stderr) == ("Done.\n{'bolt': 40, 'washer': 12}\n", "")
    assert api.results()[1]["content"] == '{"bolt":40,"washer":12}'


def test_groups(api, project):
    api.reply("Nothing.").reply(call("bash", command="echo x > report")).reply("Ran.")
    assert run("groups").stdout == "Nothing. True False\nRan.\n"
    readers = [tool["name"] for tool in api.requests[0]["tools"]]
    assert readers == ["read_file", "list_dir", "glob", "grep", "docker_list", "docker_images"]
    assert "edit_file" not in api.offered()
    assert "no file may change" in api.results()[0]["content"]
    assert not [*project.iterdir()]


def test_approvals(api):
    api.reply(call("list_releases")).reply(call("withdraw", version="1.0")).reply("Gone.")
    assert (
        run("approvals", stdin="y\n").stdout == "withdraw {'version': '1.0'}? Gone. ['1.1'] True\n"
    )
    assert api.offered() == ["list_releases", "withdraw"]
    assert api.requests[0]["model"] == "claude-haiku-5-5"
    assert api.requests[0]["system"][0]["text"] == "You look after the download page."


def test_remote(api, endpoint, serve, monkeypatch):
    monkeypatch.setenv("STOCK_TOKEN", "stock-token-0123456789")
    api.reply(
        call("price", part="bolt"),
        call("mcp_store_stock", item="bolt"),
        call("ask_supplier", message="any bolts?"),
    ).reply("Yes.")
    printed = run("remote", endpoint.url, serve("modern", "http"), serve("peer")).stdout
    assert endpoint.seen == [("GET", "/prices/bolt", "", "Bearer stock-token-0123456789")]
    assert "Bearer [redacted]" in printed
    assert '"count":3' in printed
    assert "ask_supplier ANY BOLTS?" in printed
    assert "mcp_store_order" not in api.offered()


def test_the_code_in_the_docs_runs(api, capsys):
    def blocks(page):
        text = (EXAMPLES.parent / "docs" / page).read_text("utf-8")
        return re.findall(r"(?s)```python\n(.*?)```", text)

    names, (first, deciding) = {}, blocks("library.md")
    api.reply("It counts.").reply(call("count_words", text="a bc de", shortest=2)).reply("Two.")
    for code in (*blocks("python-tools.md"), first):
        exec(code, names)
    assert capsys.readouterr().out == "It counts.\n"
    agent = names["Agent"](tools=[names["count_words"]], approval_selectors=["count_words"])
    exec(deciding, names := {"agent": agent, "run": agent.completion("Count")})
    assert names["run"].tool_calls[0].output == "2"
