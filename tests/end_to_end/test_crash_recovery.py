"""What the user sees, and can reverse, after Handrail is killed while it applies a change."""

import sys

import pytest

from tests.support.fake_api import call
from tests.support.helpers import write_files
from tests.support.terminal import handrail
from tests.support.window import until

REPORT = "Handrail reverted the 2 files that it had changed: a, b."
KILLED_AT_C = """
import os
from handrail.cli.main import main
from handrail_tools.changes.transaction.steps import Replace
apply = Replace.apply
Replace.apply = lambda step, context: os._exit(9) if step.name == "c" else apply(step, context)
main()
"""


def read_files(project):
    return " ".join((project / name).read_text() for name in "abcd")


@pytest.fixture
def interrupted(api, project):
    write_files(project, dict.fromkeys("abcd", "old"))
    api.reply(call("write_file", path="earlier", content="x"))
    api.reply(call("bash", command="sed -i s/old/new/ a b c d"))
    done = handrail(
        project, "run", "--mode=auto", "Go", command=[sys.executable, "-c", KILLED_AT_C]
    )
    assert (done.returncode, read_files(project)) == (9, "new new old old")
    write_files(project, {"d": "new"})
    return project


@pytest.mark.parametrize("options", [[], ["--continue"]])
def test_the_next_run_reports_the_recovery_and_redo_reverses_it(api, interrupted, options):
    api.reply("First").reply("Second")
    assert REPORT in handrail(interrupted, "run", *options, "Next").stderr
    assert read_files(interrupted) == "old old old new"
    assert "The user undid" not in str(api.requests[-1])
    assert REPORT not in handrail(interrupted, "run", "--continue", "Again").stderr
    assert handrail(interrupted, "redo").returncode == 0
    assert read_files(interrupted) == "new new old new"
    assert handrail(interrupted, "undo").returncode == 0
    assert read_files(interrupted) == "old old old new"


def test_the_call_result_reports_the_rollback(api, interrupted):
    api.reply("Done")
    handrail(interrupted, "run", "--continue", "Next")
    assert "changes were not applied" in api.results()[-1]["content"]


def test_undo_stops_after_a_recovery_and_never_reverts_the_users_part(interrupted):
    assert REPORT in handrail(interrupted, "undo").stderr
    assert (interrupted / "earlier").exists()
    assert handrail(interrupted, "undo").returncode == 0
    assert (read_files(interrupted), (interrupted / "earlier").exists()) == (
        "old old old new",
        False,
    )


async def test_the_window_shows_the_recovery_with_a_redo_button(desktop, interrupted):
    await desktop.launch(interrupted)
    await until(
        lambda: any(getattr(b, "buttons", ()) == ("Redo",) for _, b, _ in desktop.view.shown)
    )
    assert any(REPORT in row.source() for row in desktop.chat.session.transcript.rows)


def test_with_no_terminal_undo_reverts_nothing_that_it_cannot_attribute(api, project):
    write_files(project, {"edited": "old", "deleted": "old", "renamed": "moved"})
    command = "echo new > edited; rm deleted; mv renamed other"
    api.reply(call("bash", command=command, direct=True)).reply("Done")
    handrail(project, "run", "--allow", "@destructive", "Go")
    done = handrail(project, "undo")
    assert (done.returncode, (project / "other").exists()) == (1, True)
    assert "you may have changed these while the command ran: edited." in done.stderr
    assert handrail(project, "undo", "--keep-mine").returncode == 0
    texts = {path.name: path.read_text() for path in project.iterdir()}
    assert texts == {"edited": "new\n", "deleted": "old", "renamed": "moved"}
    assert handrail(project, "undo", "--keep-mine").returncode == 1
    assert handrail(project, "undo", "--include-unattributed").returncode == 0
    assert (project / "edited").read_text() == "old"
