import codecs

import pytest

from handrail.agent import events
from tests.support.fake_api import call, thinking
from tests.support.helpers import write_files

SKILL = "---\nname: release\ndescription: Use when: shipping\n---\nRun the script.\n"


def said(api):
    return str(api.requests[-1]["messages"])


def test_instructions_come_from_the_user_the_project_and_folders_in_use(
    api, open_chat, project, home
):
    write_files(home / "handrail", {"AGENTS.md": "Mine."})
    files = {"AGENTS.md": "Root.", "CLAUDE.md": "@AGENTS.md", "web/CLAUDE.md": "Web."}
    others = {"web/src/a.js": "", "api/AGENTS.md": "Api.", "node_modules/x/AGENTS.md": "Theirs."}
    write_files(project, files | others)
    api.reply(call("read_file", path="web/src/a.js"), call("list_dir", path="node_modules/x"))
    api.reply("Done")
    (chat := open_chat()).send()
    assert [event.text for event in chat.of(events.Instructed)] == ["Mine.", "Root.", "Web."]
    assert ["Web." in str(request) for request in api.requests] == [False, True]


def test_changed_instructions_are_appended(api, open_chat, project):
    chat = open_chat()
    for text in ("Old.", "Old.", "New.", ""):
        write_files(project, {"AGENTS.md": text})
        api.reply(thinking("Kept."), "Done")
        chat.send()
    assert [event.text for event in chat.of(events.Instructed)] == ["Old.", "New.", ""]
    assert said(api).count("Kept.") == 3


def test_a_link_cannot_bring_in_a_private_file(api, open_chat, project, home):
    write_files(home, {"diary": "Private."})
    write_files(project, {".env": "Private."})
    (project / "AGENTS.md").symlink_to(home / "diary")
    (project / "CLAUDE.md").symlink_to(".env")
    api.reply("Done")
    (chat := open_chat()).send()
    assert "Private." not in said(api)
    assert ["was not read" in notice.text for notice in chat.of(events.Notice)] == [True, True]


@pytest.mark.parametrize(
    "data",
    [
        SKILL.encode(),
        codecs.BOM_UTF8 + SKILL.replace("\n", "\r\n").encode(),
        SKILL.encode("utf-16"),
    ],
)
def test_skills_are_listed_briefly_and_read_on_demand(api, open_chat, home, data):
    (folder := home / "handrail" / "skills" / "release").mkdir(parents=True)
    (folder / "SKILL.md").write_bytes(data)
    api.reply(call("read_file", path=str(folder / "SKILL.md"))).reply("Done")
    (chat := open_chat()).send()
    assert "Use when: shipping" in str(api.requests[0])
    assert ["Run the script." in str(request) for request in api.requests] == [False, True]
    assert chat.questions == []


def test_the_script_of_a_users_skill_runs_in_the_sandbox(api, open_chat, home):
    skills = home / "handrail" / "skills"
    write_files(skills, {"release/SKILL.md": SKILL, "release/go.sh": "echo shipped"})
    write_files(home / "handrail", {"mcp.json": "{}"})
    api.reply(call("bash", command=f"sh {skills}/release/go.sh; ls {skills.parent}")).reply("Done")
    (chat := open_chat()).send()
    assert "shipped" in chat.last_result().text and "mcp.json" not in chat.last_result().text


def test_commands_take_arguments_and_the_projects_win(api, open_chat, project, home):
    write_files(home / "handrail", {"commands/fix.md": "Mine", "skills/release/SKILL.md": SKILL})
    write_files(project, {".claude/commands/Fix.md": "Fix $1 in $2 ($ARGUMENTS) for $5"})
    chat = open_chat()
    for text, expected in {
        '/fix "a bug" core': 'Fix a bug in core ("a bug" core) for $5',
        "/release now": "Run the script.",
        "/usr/bin is odd": "/usr/bin is odd",
    }.items():
        api.reply("Done")
        chat.send(text)
        assert expected in api.requests[-1]["messages"][-1]["content"][-1]["text"]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.py", "x = (1)\n", "x = (1\n"),
        ("a.json", '{"a": 1}\n', '{"a": 1\n'),
        ("a.toml", "a = [1]\n", "a = [1\n"),
        ("a.ts", "let a: number = f(1);\n", "let a: number = f(1;\n"),
        ("a.go", "package a\nfunc f() {}\n", "package a\nfunc f( {}\n"),
        ("a.rs", "fn f() {}\n", "fn f( {}\n"),
    ],
)
def test_only_new_syntax_errors_are_reported(api, open_chat, project, name, good, bad):
    for content in (good, bad, f"\n{bad}"):
        api.reply(call("write_file", path=name, content=content))
    api.reply("Done")
    (chat := open_chat(mode="auto")).send()
    assert ["syntax error" in each.text.lower() for each in chat.results()] == [False, True, False]


def test_a_guessed_encoding_is_named_wherever_a_file_is_shown(api, open_chat, project):
    text = "Всегда запускай тесты перед отправкой изменений."
    names = ["AGENTS.md", "CLAUDE.md", ".claude/commands/fix.md", "notes"]
    write_files(project, dict.fromkeys(names, text.encode("cp1251")))
    api.reply("Done")
    (chat := open_chat()).send("/fix @notes")
    assert said(api).count(text) == said(api).count("The encoding is a guess: cp1251.") == 3
    assert "AGENTS.md is a guess: cp1251" in chat.of(events.Notice)[0].text


def test_an_invalid_byte_can_be_read_as_utf8(api, open_chat, project):
    write_files(project, {"f": "größer".encode() + b"\x92\n"})
    api.reply(call("read_file", path="f", encoding="utf-8"))
    api.reply("Done")
    open_chat().send()
    assert "1│größer" in said(api)
