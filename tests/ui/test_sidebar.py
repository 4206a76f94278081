import json
import sys

from PIL import Image
from PySide6.QtWidgets import QApplication, QFileDialog

from handrail.agent import finding
from handrail.store.home import Home
from handrail.ui.blocks.specs import Picture
from handrail.ui.dialogs import Confirmation
from tests.support.fake_api import call
from tests.support.helpers import commit_all, git, write_files
from tests.support.window import (
    choose,
    click,
    click_item,
    press,
    right_click,
    text_on_screen,
    titles,
    until,
    write,
)


async def from_menu_of(desktop, title, action):
    listed = desktop.sidebar.conversations
    await until(lambda: title in titles(listed))
    right_click(listed, listed.item(titles(listed).index(title)))
    await choose(action)


async def tree_item(desktop, name):
    tree = desktop.sidebar.files
    items = lambda: map(tree.topLevelItem, range(tree.topLevelItemCount()))  # noqa: E731
    return await until(lambda: next((item for item in items() if item.text(0) == name), None))


async def test_a_conversation_is_titled_renamed_pinned_forked_and_deleted(desktop, api, project):
    api.reply("Done")
    await desktop.launch(project)
    listed = desktop.sidebar.conversations
    await desktop.turn("Please fix the date parser. It drops the offset.")
    await from_menu_of(desktop, "Fix the date parser", "Rename…")
    (dialog := await desktop.dialog(Confirmation)).field.setText("<b>Dates")
    click(dialog.confirm_button)
    await from_menu_of(desktop, "<b>Dates", "Pin")
    await from_menu_of(desktop, "<b>Dates", "Fork")
    await until(lambda: titles(listed) == ["Pinned", "<b>Dates", "Today", "<b>Dates (fork)"])
    await until(lambda: desktop.screen().endswith("Done"))
    await from_menu_of(desktop, "<b>Dates (fork)", "Delete…")
    click((await desktop.dialog(Confirmation)).confirm_button)
    await until(lambda: titles(listed) == ["Pinned", "<b>Dates"])
    assert not desktop.chat.session.transcript.rows


async def test_a_conversation_is_exported(desktop, api, project, home):
    api.reply(call("write_file", path="f", content="```\n")).reply("**Made**")
    await desktop.launch(project, mode="auto")
    await desktop.turn("Make it")
    for kind, file in (("Markdown", home / "make-it.md"), ("JSON", home / "make-it.json")):
        await from_menu_of(desktop, "Make it", f"Export as {kind}…")
        (await desktop.dialog(QFileDialog)).accept()
        await until(lambda file=file: file.exists() and file.stat().st_size)
    text = (home / "make-it.md").read_text()
    assert all(part in text for part in ("> Make it", "````diff", "**Made**"))
    assert json.loads(file.read_text())["events"][-1]["type"] == "turn_ended"


async def test_search_finds_a_tools_output_in_another_project(desktop, api, project, tmp_path):
    write_files(project, {"f": 'the "Größe" of it'})
    (other := tmp_path.resolve() / "other").mkdir()
    api.reply(call("read_file", path="f")).reply("Done")
    await desktop.launch(project)
    await desktop.turn("Look")
    await desktop.quit()
    await desktop.launch(other)
    await desktop.focus()
    press("Ctrl+Shift+F")
    QApplication.focusWidget().setText('"GRÖße"')
    await until(lambda: titles(desktop.sidebar.conversations) == [project.name, "Look"])
    press("Return")
    await desktop.opened(project)
    await until(lambda: desktop.view.selected_text() == '"Größe"')


async def test_badges_and_notifications_say_who_needs_the_user(
    desktop, api, project, home, monkeypatch
):
    write_files(home, {"bin/notify-send": f'#!/bin/sh\necho "$@" >> {home}/notified'})
    (home / "bin/notify-send").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin", prepend=":")
    monkeypatch.setattr("handrail.ui.window.is_in_background", lambda: True)
    api.reply(call("write_file", path="f", content="")).reply("Done")
    await desktop.launch(project, "Make it")
    listed = desktop.sidebar.conversations
    dialog = await desktop.question()
    await until(lambda: "Waiting for you" in listed.choices[-1].tip)
    click(desktop.sidebar.new_button)
    await until(lambda: not desktop.chat.session.running)
    click(dialog.approve_button)
    await until(lambda: "Finished since" in listed.choices[-1].tip)
    await until(
        lambda: (home / "notified").exists() and "finished" in (home / "notified").read_text()
    )
    assert "Handrail is waiting for you" in (home / "notified").read_text()
    click_item(listed, listed.item(1))
    await until(lambda: listed.choices[-1].icon == "chat")


async def test_the_tree_marks_what_git_and_the_agent_changed(desktop, api, project, home):
    write_files(project, {"src/a": "a", "b": "b", "same": "s", ".gitattributes": "* filter=x"})
    commit_all(project)
    git(project, "config", "filter.x.clean", f"touch {home}/ran; cat")
    write_files(project, {"b": "B", "new/c": ""})
    api.reply(call("edit_file", path="src/a", old_content="a", new_content="A")).reply("Done")
    await desktop.launch(project, mode="auto")
    await desktop.turn("Go")
    marks = desktop.sidebar.files.marks
    await until(lambda: marks.of(project / "src/a") == ("M", True))
    found = [marks.of(project / name) for name in ("src", "b", "new/c", "same")]
    assert found == [("·", True), ("M", False), ("U", False), ("", False)]
    assert not (home / "ran").exists()


async def test_a_click_previews_a_file_and_follows_its_changes(desktop, project):
    write_files(project, {"a.py": '"""One\r\ntwo"""\r\n'.encode("utf-16"), "bin": b"\0\1\xff" * 99})
    Image.new("RGB", (8, 8)).save(project / "c.png")
    await desktop.launch(project)
    click_item(desktop.sidebar.files, await tree_item(desktop, "a.py"))
    view = desktop.page.files.preview.view
    await until(lambda: text_on_screen(view) == ' """One\n two"""')
    assert view.shown[0][1].lines[1].tints == ((0, "string"),)
    (project / "a.py").write_text("new")
    await until(lambda: text_on_screen(view) == " new")
    click_item(desktop.sidebar.files, await tree_item(desktop, "bin"))
    await until(lambda: "binary" in text_on_screen(view))
    click_item(desktop.sidebar.files, await tree_item(desktop, "c.png"))
    await until(lambda: isinstance(view.shown[0][1], Picture))


async def test_a_files_menu_opens_the_editor_or_adds_it(desktop, project, home, settings_file):
    write_files(project, {"a; b.py": ""})
    write_files(home, {"editor.py": "import sys; open('opened', 'w').write(sys.argv[1])"})
    settings_file.write_text(f"editor = '{sys.executable} editor.py {{file}}:{{line}}'")
    await desktop.launch(project)
    await until(lambda: desktop.chat.settings.editor)
    for action in ("Open in your editor", "Add to the message"):
        right_click(desktop.sidebar.files, await tree_item(desktop, "a; b.py"))
        await choose(action)
    await until(lambda: desktop.editor.text() == '@"a; b.py" ')
    await until(lambda: (home / "opened").exists() and (home / "opened").read_text())
    assert (home / "opened").read_text() == f"{project}/a; b.py:1"


async def test_in_a_small_window_a_file_takes_the_chats_place(desktop, project):
    write_files(project, {"src/deep/thing.py": "x = 1"})
    await desktop.launch(project)
    desktop.window.resize(900, 600)
    await desktop.focus()
    press("Ctrl+P")
    write("thng")
    press("Return")
    preview = await until(lambda: desktop.page.files.preview)
    await until(lambda: preview.title.text() == "src/deep/thing.py")
    assert (desktop.chat.isVisible(), desktop.window.width()) == (False, 900)
    press("Esc")
    assert desktop.editor.hasFocus()


def test_search_finds_text_as_it_reads_on_screen(api, open_chat):
    api.reply("The **total** doesn\N{RIGHT SINGLE QUOTATION MARK}t fit `re\u0301sume\u0301`.")
    open_chat().send("Go")
    (hit,) = finding.search(Home.find(), "TOTAL doesn't fit résumé", lambda: True)
    assert hit.excerpt == "The total doesn't fit résumé."
