"""Every example in the manual. Those in Python are in tests/library/test_examples.py."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from handrail.agent.rules import parse_rule
from handrail.cli.parsers import PURPOSES, command_parser, window_parser
from handrail.store.home import Home
from handrail.store.knowledge import read_knowledge
from handrail.store.settings import Settings, load_settings
from handrail.store.tool_sources import users_sources
from tests.support.fake_api import call, reply
from tests.support.helpers import wait_until, write_files
from tests.support.terminal import COMMAND, handrail

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
PAGES = dict(sorted(PAGES.items()))


def blocks(language):
    found = (
        each for text in PAGES.values() for each in re.findall(r"(?s)```(\w*)\n(.*?)```", text)
    )
    return [code for kind, code in found if kind == language]


def shell_lines(program):
    lines = (
        shlex.split(line, comments=True) for code in blocks("sh") for line in code.splitlines()
    )
    return [words for words in lines if words[0] == program]


def test_no_example_is_of_a_kind_that_nothing_runs():
    kinds = {kind for text in PAGES.values() for kind in re.findall(r"```(\w+)", text)}
    assert kinds == {"sh", "toml", "json", "markdown", "python"}
    programs = {line.split()[0] for code in blocks("sh") for line in code.splitlines()}
    # The installers are run by test_install.py, and docker by tests/docker.
    assert programs == {"handrail", "python3", "install", "pip", "uv", "docker"}


@pytest.mark.parametrize("code", blocks("toml"), ids=range(len(blocks("toml"))))
def test_settings(code, settings_file):
    settings_file.write_text(code)
    settings = load_settings(settings_file)
    assert settings != Settings()
    for text in (*settings.rules.allow, *settings.rules.ask, *settings.rules.deny):
        assert parse_rule(text).pattern


def test_servers_and_skills(home, project):
    (servers,), (skill,) = blocks("json"), blocks("markdown")
    write_files(home, {"handrail/mcp.json": servers, "handrail/skills/release/SKILL.md": skill})
    assert [*users_sources(Home.find()).servers] == ["time", "tracker"]
    assert read_knowledge(project, Home.find()).skills["release"].description.startswith("Cut a")


def test_commands(api, local, settings_file, home):
    settings_file.write_text(f"[providers.ollama]\nbase_url = '{local.url}/v1'\n")
    local.models["qwen3:8b"] = {"id": "qwen3:8b"}
    (shop := home / "code/shop").mkdir(parents=True)

    def respond(request):
        is_told_to = "fix it" in str(request["messages"][-1])
        return reply(call("write_file", path="fix", content="x") if is_told_to else "Done")

    api.respond = local.respond = respond
    for _, *words in shell_lines("handrail"):
        if words[0] in PURPOSES:
            assert handrail(shop, *words).returncode == 0, words
            continue
        with subprocess.Popen([*COMMAND, *words]) as window:
            try:
                wait_until(lambda: any(Home.find().data.glob("projects/*/gitconfig")))
            finally:
                window.terminate()
        assert window.returncode == 0
    assert (len(local.requests), len(api.requests), [*shop.iterdir()]) == (1, 3, [])


def test_the_readmes_first_command():
    _, *words = shell_lines("python3")[0]
    assert handrail(ROOT, *words, "--version", command=[sys.executable]).stdout == "0.1.0\n"


def test_the_desktop_entry(home):
    for words in shell_lines("install"):
        subprocess.run([*map(os.path.expanduser, words)], cwd=ROOT, check=True)
    entry = (home / ".local/share/applications/handrail.desktop").read_text()
    assert "\nIcon=handrail\n" in entry
    assert next(home.glob(".local/share/icons/**/handrail.svg")).read_text().startswith("<svg")


def test_each_synopsis_has_only_real_options():
    synopses = [
        each for code in blocks("") for each in re.findall(r"(?m)^handrail .*(?:\n .*)*", code)
    ]
    assert synopses
    for text in synopses:
        names = [word for word in text.partition("[")[0].split() if word in PURPOSES]
        for parser in [*map(command_parser, names)] or [window_parser()]:
            for option in re.findall(r"(?<=[\[ ])--?[\w-]+", text):
                assert option in parser.format_help()


def test_each_link_leads_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            file = (page.parent / target).resolve() if target else page
            assert file.exists(), target
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(file, ""))
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, (page.name, target, anchor)
