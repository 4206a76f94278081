import contextlib

from PIL import Image
from PySide6.QtCore import QMimeData
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from handrail.store.database import Database
from handrail.store.home import Home
from handrail.ui.blocks.specs import Picture
from handrail.ui.fuzzy import Fuzzy
from tests.support.helpers import write_files
from tests.support.servers import modern
from tests.support.window import click, drop, press, titles, until, write


async def offered(desktop, first):
    found = desktop.chat.completion
    await until(lambda: found.isVisible() and titles(found)[0] == first)
    return titles(found)


def sent(api):
    return api.requests[-1]["messages"][-1]["content"]


def stored_draft(desktop):
    with contextlib.closing(Database(Home.find().database_file)) as database:
        return database.draft(desktop.chat.session.id).text


def test_names_that_start_with_what_was_typed_come_first():
    names = ["docs/a_date.md", "dates/x.py", "src/Dates.py", "d_a_t_e.py", "other"]
    assert [names[at] for at in Fuzzy(names).best("date")] == [names[at] for at in (2, 0, 1, 3)]


async def test_at_finds_a_file_by_a_few_letters_and_attaches_it(desktop, api, project):
    write_files(project, {"src/my parser.py": "PARSED", "lib/parser.py": "", ".gitignore": "lib"})
    api.reply("Seen")
    await desktop.launch(project)
    await desktop.focus()
    write("Read @mprs")
    assert await offered(desktop, "my parser.py") == ["my parser.py"]
    press("Return")
    assert desktop.editor.text() == 'Read @"src/my parser.py" '
    await desktop.turn("now")
    assert "PARSED" in str(sent(api))
    assert "Attached src/my parser.py" in desktop.screen()


async def test_a_mention_attaches_no_secret_and_nothing_outside(desktop, api, project, home):
    write_files(project, {".env": "HIDDEN"})
    write_files(home, {"notes": "HIDDEN"})
    api.reply("Seen")
    await desktop.launch(project)
    await desktop.turn(f"@.env @{home}/notes ")
    assert "HIDDEN" not in str(api.requests)
    assert "Not attached .env" in desktop.screen()


async def test_commands_prompts_and_resources_are_completed(desktop, project, attach):
    attach(s=modern())
    write_files(project, {".handrail/commands/ship.md": "Ship it"})
    await desktop.launch(project)
    await until(lambda: desktop.chat.composer._servers)
    await desktop.focus()
    write("/")
    assert {"/ship", "/s:review"} < {*await offered(desktop, "/compact")}
    write("rev")
    await offered(desktop, "/s:review")
    press("Tab")
    write("@today")
    await offered(desktop, "s:notes://today")
    press("Tab")
    assert desktop.editor.text() == "/s:review @s:notes://today "


async def test_escape_closes_the_list_before_it_stops_the_turn(desktop, api, project):
    api.reply("Going", fault="hang")
    await desktop.launch(project, "Go")
    await desktop.focus()
    await until(lambda: "Going" in desktop.screen())
    write("/")
    await offered(desktop, "/compact")
    press("Esc")
    assert (desktop.chat.completion.isVisible(), desktop.chat.session.running) == (False, True)
    press("Esc")
    await desktop.idle()


async def test_a_pasted_image_outlasts_a_restart_and_reaches_the_model(desktop, api, project):
    await desktop.launch(project)
    await desktop.focus()
    (image := QImage(40, 30, QImage.Format.Format_RGB32)).fill("red")
    QApplication.clipboard().setImage(image)
    press("Ctrl+V")
    await until(lambda: desktop.chat.composer.chips)
    await desktop.quit()
    await desktop.launch(project)
    assert (len(desktop.chat.composer.chips), desktop.editor.text()) == (1, "")
    api.reply("Red")
    await desktop.turn("Colour?")
    assert "image" in [block["type"] for block in sent(api)]
    picture = next(block for _, block, _ in desktop.view.shown if isinstance(block, Picture))
    await until(lambda: desktop.view.layout_of(picture).image.width() == 40)
    assert "attachments" not in desktop.screen()


async def test_cells_that_are_copied_as_text_and_image_paste_as_text(desktop, project):
    await desktop.launch(project)
    (content := QMimeData()).setText("a\tb")
    content.setImageData(QImage(4, 4, QImage.Format.Format_RGB32))
    desktop.editor.insertFromMimeData(content)
    assert desktop.editor.text() == "a\tb"


async def test_files_are_dropped_picked_and_removed(desktop, project, home):
    write_files(project, {"src/a.py": ""})
    write_files(home, {"notes.txt": "Notes", "program": bytes(range(256)) + bytes(99)})
    Image.new("RGB", (4, 4)).save(home / "shot.png")
    await desktop.launch(project)
    composer = desktop.chat.composer
    drop(desktop.window, project / "src", home / "notes.txt", home / "program")
    await until(lambda: "program cannot be attached" in desktop.chat.problem.text())
    assert desktop.editor.text() == "@src "
    composer.browse.emit()
    (dialog := await desktop.dialog(QFileDialog)).findChild(QLineEdit).setText(
        str(home / "shot.png")
    )
    dialog.accept()
    await until(lambda: len(composer.chips) == 2 and composer.chips[0].isVisible())
    click(composer.chips[0])
    assert [chip.text().strip() for chip in composer.chips] == ["shot.png"]


async def test_up_recalls_messages_but_never_replaces_typing(desktop, api, project):
    await desktop.launch(project)
    await desktop.focus()
    for text in ("One", "Two"):
        api.reply("Yes")
        await desktop.turn(text)
    for key, text in (("Up", "Two"), ("Up", "One"), ("Down", "Two"), ("Down", ""), ("Up", "Two")):
        press(key)
        await until(lambda text=text: desktop.editor.text() == text)
    write("!")
    press("Up")
    await desktop.page._recall_message(1)
    assert desktop.editor.text() == "Two!"


async def test_drafts_and_waiting_messages_are_stored_without_quitting(desktop, api, project):
    api.reply("Going", fault="hang")
    await desktop.launch(project, "Go")
    await desktop.focus()
    await until(lambda: "Going" in desktop.screen())
    desktop.say("Then this")
    write("half a")
    await until(lambda: stored_draft(desktop) == "Then this\n\nhalf a")


async def test_a_picked_model_outlasts_a_restart(desktop, api, project):
    api.reply("Hi").reply("Again")
    await desktop.launch(project)
    await desktop.turn("Hello")
    desktop.chat.composer.model_chosen.emit("claude-other", "low")
    await desktop.quit()
    await desktop.launch(project)
    await desktop.turn("More")
    assert api.requests[-1]["model"] == "claude-other"
