"""Whatever loses work asks, and names the loss. Everyday git that loses nothing does not."""

import subprocess

import pytest

from tests.support.drivers import ALWAYS, APPROVE
from tests.support.fake_api import call
from tests.support.helpers import commit_all, git, snapshot, write_files

LINES = "".join(f"line {number}\n" for number in range(20))
IDENTITY = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
TOKEN = "token-0123456789abcdef"


@pytest.fixture(params=["files", "reftable"])
def repository(request, project, home):
    write_files(home, {".gitconfig": IDENTITY})
    write_files(project, {"a.txt": LINES, "b.txt": "b\n"})
    options = ["--ref-format=reftable"] if request.param == "reftable" else []
    if subprocess.run(["git", "init", *options], cwd=project, capture_output=True).returncode:
        pytest.skip("reftables need git 2.45")
    run_shell(project, "git add -A && git commit -m First && git commit --allow-empty -m Second")
    return project


def run_shell(project, command):
    subprocess.run(command, shell=True, cwd=project, check=True, capture_output=True)


def run_commands(api, chat, *commands):
    for command in commands:
        api.reply(call("bash", command=command))
    api.reply("Done")
    chat.send()
    return [question.title for question in chat.questions]


EDIT = "sed -i 's/line 3/mine/' a.txt"
TOPIC = "git switch -qc topic && git commit -q --allow-empty -m Work && git switch -q main"
CONFLICT = (
    "git switch -c topic; echo theirs > a.txt; git commit -am Theirs; git switch main;"
    "echo ours > a.txt; git commit -am Ours"
)
DISCARD = "Discard uncommitted changes to a.txt"


@pytest.mark.parametrize(
    ("setup", "command", "title"),
    [
        ("true", "git reset --soft HEAD~1", "Reset main, dropping 1 commit"),
        ("true", "git commit -q --allow-empty --amend -m Other", "Rewrite main, dropping 1 commit"),
        (TOPIC, "git branch -D topic", "Delete branch topic, dropping 1 commit"),
        (f"{TOPIC}; git pack-refs --all", "git update-ref -d refs/heads/topic", "Delete branch"),
        (f"{EDIT}; git stash; echo 2 > b.txt; git stash", "git stash drop 1", "Drop 1 stash"),
        (
            "git switch -q --detach && git commit -q --allow-empty -m Loose",
            "git switch -q main",
            "Leave a detached HEAD, dropping 1 commit",
        ),
        (EDIT, "git reset --hard", DISCARD),
        (EDIT, "git show HEAD:a.txt > a.txt", DISCARD),
        (EDIT, "git restore a.txt && echo more >> a.txt", DISCARD),
        (f"{EDIT}; git add a.txt", "git checkout HEAD a.txt", DISCARD),
        (f"{EDIT}; git add a.txt; echo other > a.txt", "git reset -q", DISCARD),
        (EDIT, "git restore a.txt && sed -i 's/line 3/agent/' a.txt", DISCARD),
        (EDIT, "git show HEAD:a.txt | sed 's/line 4/agent/' > t && mv t a.txt", DISCARD),
        ("echo mine >> a.txt", "git reset --hard && echo agent >> a.txt", DISCARD),
        (f"{CONFLICT}; git merge topic; echo resolved > a.txt", "git checkout -m a.txt", DISCARD),
        (
            f"{CONFLICT}; echo mine > b.txt; git rebase --autostash topic; true",
            "rm -r .git/rebase-merge",
            "Drop 1 stash",
        ),
        (
            "ln -s a.txt link; git add link; git commit -m Link; ln -sf b.txt link",
            "git reset --hard",
            "Discard uncommitted changes to link",
        ),
        (
            "git switch -c topic; echo 1 > c; git add c; git commit -m C; git switch main;"
            "echo c > .git/info/exclude; echo mine > c",
            "git switch topic",
            "Discard uncommitted changes to c",
        ),
        (
            f"echo build > .gitignore; git clone . build/dep; cd build/dep; {EDIT}",
            "git -C build/dep reset --hard",
            "Discard uncommitted changes to build/dep/a.txt",
        ),
        (
            f"git worktree add wt; cd wt; {EDIT}; git add a.txt; echo other > a.txt",
            "git -C wt reset -q",
            "Discard uncommitted changes to wt/a.txt",
        ),
        (
            "git clone --bare . remote.git",
            "git -C remote.git update-ref refs/heads/main main~1",
            "Reset main, dropping 1 commit in remote.git",
        ),
        (f"{EDIT}; git add a.txt; git show HEAD:a.txt > a.txt", "git reset --hard", DISCARD),
        ("sed -i '/line 3/d' a.txt", "git restore a.txt && sed -i 's/line 4/x/' a.txt", DISCARD),
        ("sed -i 's/line 3/  &/' a.txt", "git restore a.txt && echo x >> a.txt", DISCARD),
        (
            f"{CONFLICT}; echo 1 > a.txt; git add a.txt; echo 2 > a.txt",
            "git checkout topic a.txt",
            DISCARD,
        ),
        ("echo >> a.txt; git stash", "git stash drop", "Drop 1 stash"),
        ("chmod +x a.txt; git stash", "git stash drop", "Drop 1 stash"),
        (EDIT, "git reset --hard HEAD~1", "Reset main, dropping 1 commit; discard uncommitted"),
    ],
)
def test_a_loss_asks_whatever_path_rules_allow(api, open_chat, repository, setup, command, title):
    run_shell(repository, setup)
    start = snapshot(repository)
    chat = open_chat(mode="auto", allow=["@git", "write_file(.git/**)", "write_file(**)"])
    (asked,) = run_commands(api, chat, command)
    assert asked.startswith(title)
    assert snapshot(repository) == start


def test_what_loses_nothing_does_not_ask_in_auto_mode(api, open_chat, repository):
    run_shell(repository, f"{EDIT}; sed -i 's/line 9/line 9  /' a.txt; git branch merged")
    commands = [
        "sed -i 's/ *$//' a.txt",
        "sed -i s/mine/ours/ a.txt && git diff && git add b.txt",
        "sed -i 's/line 15/agent/' a.txt",
        "sed -i 's/agent/line 15/' a.txt",
        "echo agent >> b.txt",
        "git checkout b.txt",
        "git add a.txt",
        "git reset -q",
        "git stash -q && git stash pop -q",
        "git stash -q",
        "sed -i 's/line 17/upstream/' a.txt && git commit -qam Upstream",
        "git stash pop -q",
        "git add a.txt && echo agent >> a.txt && git stash -q",
        "git stash pop -q --index",
        "touch new && git add -N new",
        "git reset -q",
        "git add a.txt",
        "echo agent >> a.txt",
        "git reset -q",
        "git commit -qam Third",
        "echo agent >> a.txt",
        "git reset --hard",
        "git branch -d merged",
        "git branch backup && git reset --soft HEAD~1",
        "git pack-refs --all",
        "git stash -q",
    ]
    chat = open_chat(mode="auto")
    assert run_commands(api, chat, *commands) == []
    assert not any(result.is_error for result in chat.results())


def test_the_users_edit_is_protected_beneath_the_conversations_own(api, open_chat, repository):
    run_shell(repository, EDIT)
    chat = open_chat(mode="auto")
    assert run_commands(api, chat, "echo agent >> a.txt", "git checkout a.txt") == [DISCARD]


def test_one_rule_covers_everyday_git(api, open_chat, repository):
    run_shell(repository, EDIT)
    chat = open_chat(ALWAYS)
    commands = "git add a.txt", "git switch -qc topic", "git commit -qm Third", "git tag v1 main"
    asked = run_commands(api, chat, *commands, "git reset --soft HEAD~1")
    assert chat.questions[0].rules == ("@git",)
    assert asked[1:] == ["Reset topic, dropping 1 commit"]
    assert chat.questions[1].review.items[0].diff.lines[0].text == "Third"


def test_a_path_rule_does_not_let_an_edit_drop_commits(api, open_chat, project):
    git(project, "init", "-qb", "main")
    commit_all(project)
    first = git(project, "rev-parse", "HEAD")
    commit_all(project)
    chat = open_chat(allow=["write_file(.git/**)"])
    api.reply(call("read_file", path=".git/refs/heads/main"))
    api.reply(call("write_file", path=".git/refs/heads/main", content=first)).reply("Done")
    chat.send()
    assert chat.questions[0].title.startswith("Reset main, dropping 1 commit")


def test_only_output_that_handrail_made_is_deleted_unasked(api, open_chat, project):
    write_files(project, {".gitignore": "build/\n"})
    rebuild = "rm -rf build && mkdir build && echo $RANDOM > build/app.{}.js"
    assert run_commands(api, open_chat(), rebuild.format(1)) == []
    chat = open_chat()
    assert run_commands(api, chat, rebuild.format(2)) == []
    write_files(project, {"build/notes.txt": "mine"})
    (asked,) = run_commands(api, chat, rebuild.format(3))
    assert asked == "Delete build/notes.txt and write build/ (2 ignored files)"
    assert (project / "build/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("command", ["mv notes renamed", "touch renamed"])
def test_a_renamed_or_user_edited_file_is_not_the_conversations_own(
    api, open_chat, project, command
):
    write_files(project, {"notes": "mine"})
    chat = open_chat(mode="auto")
    run_commands(api, chat, command)
    write_files(project, {"renamed": "mine"})
    assert run_commands(api, chat, "echo x >> renamed", "rm renamed") == ["Delete renamed"]


def test_pruning_inside_a_tagged_cache_does_not_ask(api, open_chat, project):
    files = ["CACHEDIR.TAG", "debug/incremental/old/data", "notes.txt"]
    write_files(project, {".gitignore": "target/"} | {f"target/{name}": name for name in files})
    commands = (
        "rm -r target/debug/incremental/old; touch target/app",
        "rm target/notes.txt; touch target/b",
    )
    (asked,) = run_commands(api, open_chat(), *commands)
    assert asked.startswith("Delete target/notes.txt")


def test_credentials_of_a_nested_repository_are_a_secret(api, open_chat, project):
    write_files(project, {"api/main.py": ""})
    commit_all(project / "api")
    git(project / "api", "remote", "add", "origin", f"https://user:{TOKEN}@example.invalid/r")
    api.reply(
        call("grep", pattern="url", path="api/.git"), call("read_file", path="api/.git/config")
    )
    api.reply("Done")
    (chat := open_chat()).send()
    assert [question.title for question in chat.questions] == ["Read api/.git/config"]
    assert TOKEN not in str(api.requests)


def test_a_long_user_name_in_a_remote_is_no_credential(api, open_chat, project):
    write_files(project, {"a.js": "import '@example-engineering-team/ui'"})
    commit_all(project)
    git(project, "remote", "add", "origin", "https://example-engineering-team@example.invalid/r")
    run_commands(api, open_chat(), "cat a.js; git remote -v")
    assert "redacted" not in str(api.results())


def test_git_credentials_reach_the_model_through_no_tool(api, open_chat, project):
    commit_all(project)
    git(project, "remote", "add", "origin", f"https://user:{TOKEN}@example.invalid/r")
    git(project, "remote", "add", "short", "https://user:hunter2@example.invalid/r")
    api.reply(call("read_file", path=".git/config"))
    api.reply(call("bash", command="git remote -v", direct=True)).reply("Done")
    open_chat(APPROVE, APPROVE).send()
    results = str(api.results())
    assert results.count("example.invalid") == 6
    assert TOKEN not in results
    assert "hunter2" not in results


def test_without_a_sandbox_git_diff_asks_if_it_would_show_a_secret(
    api, open_chat, project, settings_file
):
    settings_file.write_text("[sandbox]\nenabled = false\n")
    write_files(project, {".env": "KEY=placeholder\n"})
    commit_all(project)
    chat = open_chat()
    assert run_commands(api, chat, "git diff") == []
    write_files(project, {".env": f"KEY={TOKEN}\n"})
    assert len(run_commands(api, chat, "git diff")) == 1
    assert TOKEN not in str(api.requests)
