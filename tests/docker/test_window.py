"""Docker in the window."""

from handrail.ui.blocks.specs import Header
from tests.support.fake_api import call
from tests.support.window import click, click_in, text_on_screen, until


def press(view, name):
    click_in(view, lambda block: isinstance(block, Header) and name in block.buttons, name)


async def test_a_container_is_watched_stopped_reviewed_and_its_volume_cleared(
    engine, repository, api, desktop
):
    api.reply(call("docker_run", command="echo building; sleep 999"))
    api.reply(call("docker_run", command="rm -r data")).reply("Done")
    await desktop.launch(repository, "Go")
    status, panel = desktop.page.status, desktop.page.activity.running
    await until(lambda: desktop.screen().endswith("(running)\nbuilding"))
    await until(lambda: status.docker_button.text() == "Docker")
    click(status.docker_button)
    await until(lambda: "sleep 999 ()\npython:3.11-alpine · project" in text_on_screen(panel))
    await until(lambda: "Volume project" in text_on_screen(panel))
    press(panel, "Clear")
    await until(lambda: "A command is using that volume" in text_on_screen(panel))
    press(panel, "Stop")

    dialog = await desktop.question()
    assert "The user stopped this container" in str(api.results()[0])
    assert dialog.title.text() == "Delete data/b.txt"
    assert text_on_screen(dialog.view).startswith("In a container of python:3.11-alpine")
    click(dialog.approve_button)
    await desktop.idle()
    assert not (repository / "data").exists()
    await until(lambda: text_on_screen(panel).startswith("Nothing is running"))
    press(panel, "Clear")
    await until(lambda: "Volume" not in text_on_screen(panel))
    assert (engine.volumes(), engine.containers()) == ([], [])


async def test_a_missing_engine_is_explained_until_there_is_one(
    engine, project, home, settings_file, desktop
):
    settings_file.write_text(f"[docker]\nengine = 'unix://{home}/none.sock'\n")
    await desktop.launch(project)
    status, panel = desktop.page.status, desktop.page.activity.running
    await until(lambda: status.docker_button.text() == "No Docker")
    click(status.docker_button)
    await until(lambda: "it is not running. Start Docker" in text_on_screen(panel))
    settings_file.write_text("")
    press(panel, "Check again")
    await until(lambda: status.docker_button.text() == "Docker")
