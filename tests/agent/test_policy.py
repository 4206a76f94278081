import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.agent.action import describe_action
from handrail.agent.policy import Policy
from handrail.agent.rules import parse_rule
from handrail.errors import SetupError
from handrail.store.home import Home
from handrail_tools.changes.changeset import ChangeSet, FileChange, FileState
from handrail_tools.changes.losses import Losses
from handrail_tools.changes.outputs import Outputs
from tests.support.helpers import commit_all, git, write_files


@pytest.fixture
def judge(tools):
    class Judge:
        def action(self, name, subject, cwd=".", no_sandbox="off", **flags):
            arguments = {"path": subject}
            tool, workspace = tools.registry.get(name), tools.workspace
            if name == "bash":
                arguments = tool.validate({"command": subject, "cwd": cwd, **flags})
            action = describe_action(
                tool, arguments, workspace, Home.find(), [tools.data], no_sandbox
            )
            if not tool.proposes:
                return action
            change = FileChange(action.paths[0], None, FileState("file"))
            return action.proposing(
                changes := ChangeSet((change,)), Outputs(workspace, changes), Losses(False, {}, ())
            )

        def policy(self, **lists):
            names = tools.registry.names
            return Policy(**{k: [parse_rule(r, names) for r in v] for k, v in lists.items()})

        def __call__(self, name, subject, mode="ask", **lists):
            return self.policy(**lists).decide(self.action(name, subject), mode).verdict

    return Judge()


@pytest.mark.parametrize(
    ("name", "subject", "verdicts"),
    [
        ("read_file", "a.py", "allow allow allow"),
        ("read_file", ".env.example", "allow allow allow"),
        ("read_file", ".git/config", "allow allow allow"),
        ("read_file", "../a.py", "ask ask ask"),
        ("grep", "~", "ask ask ask"),
        ("read_file", "sub/.ENV.local", "ask ask ask"),
        ("read_file", "keys/id_ed25519", "ask ask ask"),
        ("edit_file", "a.py", "ask allow deny"),
        ("write_file", ".github/config", "ask allow deny"),
        ("write_file", "../project2/a.py", "ask ask deny"),
        ("write_file", ".git/hooks/pre-commit", "ask ask deny"),
        ("write_file", "sub/.GIT/config", "ask ask deny"),
        ("write_file", ".git/modules/m/config", "ask ask deny"),
        ("write_file", ".handrail/tools/t.py", "ask ask deny"),
        ("write_file", ".mcp.json", "ask ask deny"),
        ("bash", "echo x > f", "ask ask deny"),
    ],
)
def test_what_each_mode_does(judge, name, subject, verdicts):
    assert " ".join(judge(name, subject, mode) for mode in ("ask", "auto", "plan")) == verdicts


def test_paths_are_judged_after_links(judge, project, home):
    (project / "out").symlink_to(home)
    (project / "notes").symlink_to(".env")
    (project / "docs").symlink_to(".git/hooks")
    assert judge("write_file", "out/f", "auto") == "ask"
    assert judge("read_file", "notes") == "ask"
    assert judge("write_file", "docs/f", allow=["write_file(docs/**)", "write_file"]) == "ask"


@pytest.mark.parametrize(
    ("rule", "name", "subject", "verdict"),
    [
        ("edit_file(docs/**)", "edit_file", "docs/a/b.md", "allow"),
        ("edit_file(docs/**)", "edit_file", "docs/../a.py", "ask"),
        ("edit_file(docs/**)", "write_file", "docs/a.md", "ask"),
        ("*_file(**)", "write_file", "/etc/a", "ask"),
        ("edit_file", "edit_file", ".mcp.json", "ask"),
        ("@write", "edit_file", "a", "allow"),
        ("@write", "bash", "make", "ask"),
        ("@destructive", "edit_file", ".mcp.json", "allow"),
        ("read_file", "read_file", "~/a", "ask"),
        ("read_file(~/notes/**)", "read_file", "~/notes/a", "allow"),
        ("read_file(**)", "read_file", ".env", "ask"),
        ("read_file(**/*.*)", "read_file", "config/.env", "ask"),
        ("read_file(!*.pem)", "read_file", ".env", "ask"),
        ("read_file(.env)", "read_file", ".env", "allow"),
        ("bash", "bash", "for x in a; do echo > f; done", "allow"),
        ("bash(npm test*)+network", "bash", "npm  test -- -u 2>&1", "allow"),
        ("bash(git status *)", "bash", "git status", "allow"),
        ("bash(git status *)", "bash", "git statusx", "ask"),
        (r"bash(rm \*.tmp)", "bash", "rm *.tmp", "allow"),
        (r"bash(rm \*.tmp)", "bash", "rm -rf src a.tmp", "ask"),
        ("bash(git add*)", "bash", "git add a && git add 'b; c' \\\n  d >/dev/null", "allow"),
    ],
)
def test_allow_rules(judge, rule, name, subject, verdict):
    assert judge(name, subject, allow=[rule]) == verdict


@pytest.mark.parametrize(
    "command",
    [
        *(f"git add a{joint}touch m" for joint in (" && ", "; ", "\n", " | ", " || ", " & ")),
        *("git add $(touch m)", "git add `touch m`", 'git add "$(touch m)"', "git add <(touch m)"),
        *("cd /tmp && git add a", "git add a > m", "PATH=. git add a", "PATH=.; git add a"),
        *(
            "git add 'a",
            "git add a\r#; touch m",
            "git add a\n\\touch m",
            "git add ${x:=$(touch m)}",
        ),
        *("git add a <<E\n`touch m`\nE", "git() { touch m; }; git add a", "# git add"),
    ],
)
def test_every_part_of_a_chain_must_be_allowed(judge, command):
    assert judge("bash", command, allow=["bash(git add*)"]) == "ask"


PIECES = [
    *" ;&|\n\\'\"`()#{}<>=!\t$",
    "$(",
    "&&",
    "2>&1",
    ">/dev/null",
    "ok",
    "bad",
    " ok ",
    " bad ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_bash_runs_nothing_else_in_a_line_that_a_rule_allows(judge, project, tail):
    line = f"ok {tail}"
    if judge("bash", line, allow=["bash(ok *)"]) == "allow":
        script = 'ok() { :; }; command_not_found_handle() { : > "ran $1"; }; eval "$1"; wait'
        subprocess.run(["bash", "-c", script, "bash", line], cwd=project, capture_output=True)
        assert not list(project.iterdir())


@pytest.mark.parametrize(
    "command",
    ["rm a", "ls && rm a", "echo $(rm a)", "X=1 /bin/rm a", "sudo -n 'rm' a", "if x; then rm; fi"],
)
def test_a_deny_rule_finds_its_command_anywhere(judge, command):
    assert judge("bash", command, allow=["@destructive"], deny=["bash(rm *)"]) == "deny"
    assert judge("bash", "echo rm a", allow=["@destructive"], deny=["bash(rm *)"]) == "allow"


def test_an_exact_command_is_allowed_only_in_the_project_folder(judge):
    policy = judge.policy(allow=["bash(rm -rf build)", "bash(cd src)", "bash(pytest *)"])
    for command, cwd, verdict in [
        ("rm -rf build", ".", "allow"),
        ("rm -rf build", "src", "ask"),
        ("cd src && rm -rf build", ".", "ask"),
        ("cd src && pytest", ".", "allow"),
    ]:
        assert policy.decide(judge.action("bash", command, cwd), "ask").verdict == verdict
    assert policy.suggest(judge.action("bash", "rm -rf *", "build"), "ask") == ()


def test_a_deny_rule_matches_however_it_is_spelt(judge, project):
    for pattern in ("docs", "docs/", "/docs/**", "./Docs/*", f"{project}/docs/**", "*.md"):
        deny = [f"edit_file({pattern})"]
        assert judge("edit_file", "docs/sub/a.md", "auto", deny=deny) == "deny"
        assert judge("edit_file", "src/a.py", "auto", deny=deny) == "allow"
    assert judge("bash", "git push a b --force", deny=["bash(git push * --force *)"]) == "deny"


def test_handrails_own_settings_are_protected_inside_a_project(judge, project, monkeypatch):
    monkeypatch.setenv("HANDRAIL_HOME", str(project / "own"))
    assert judge("write_file", "own/settings.toml", "auto", allow=["write_file"]) == "ask"


@pytest.mark.parametrize(
    ("rule", "allowed"),
    [
        ("bash", []),
        ("@write", []),
        ("bash(npm *)+network", ["network"]),
        ("bash+direct", ["network", "direct"]),
        ("bash(npm *)+background", ["background"]),
        ("bash(yarn *)+direct", []),
        ("@destructive", ["network", "direct", "background"]),
    ],
)
def test_leaving_the_sandbox_is_granted_only_by_name(judge, rule, allowed):
    for flag in ("network", "direct", "background"):
        action = judge.action("bash", "npm install", no_sandbox="", **{flag: True})
        verdict = judge.policy(allow=[rule]).decide(action, "auto").verdict
        assert verdict == ("allow" if flag in allowed else "ask")
        assert judge.policy().suggest(action, "ask") == (f"bash(npm install)+{flag}",)
        assert judge.policy(allow=[rule]).decide(action, "plan").verdict == "deny"


def test_without_a_sandbox_only_plain_reads_of_the_project_go_unasked(judge, project, home):
    commit_all(project)
    (project / "out").symlink_to(home)
    for command in (
        *("ls -la", "pwd && cat 'a b' | head -n 5", "grep -n x a", "find . -name '*.py'"),
        *("git status -sb", "git log --oneline -5", "git diff HEAD -- a 2>&1", "git branch -a"),
    ):
        assert judge("bash", command, "plan") == "allow", command
    for command in (
        *("cat .env", "cat ../a", "cat out/a", "cat ~/a", "cat $HOME/a", "cat .e*", "ls > f"),
        *("grep -r x .", "find . -delete", "git diff --output=f", "git branch new", "tail -f a"),
        *("git -c a=b log", "git show HEAD:.env", "./ls", "X=1 ls", "ls $(pwd)/..", "cat .e\\nv"),
    ):
        assert judge("bash", command) == "ask", command
    git(project, "config", "core.fsmonitor", "touch marker")
    assert judge("bash", "git status") == "ask"


RULES = ["@read-only", "@write", "@destructive", "bash", "bash(ls*)", "*_file", "*_file(docs/**)"]
CALLS = [
    *[
        (name, path)
        for name in ("read_file", "edit_file")
        for path in ("a", "docs/a", ".env", "/a")
    ],
    *[("bash", "lsof"), ("bash", "ls; rm a"), ("edit_file", ".mcp.json")],
]
rule_lists = st.lists(st.sampled_from(RULES), max_size=3)


@given(st.sampled_from(CALLS), st.sampled_from(["ask", "auto", "plan"]), *[rule_lists] * 3)
def test_the_strictest_rule_decides_and_nothing_overrides_plan(judge, call, mode, allow, ask, deny):
    verdict = judge(*call, mode, allow=allow, ask=ask, deny=deny)
    if (mode == "plan" and call[0] != "read_file") or judge(*call, deny=deny) == "deny":
        assert verdict == "deny"
    elif judge(*call, allow=["@destructive"], ask=ask) == "ask":
        assert verdict == "ask"
    else:
        assert verdict == judge(*call, mode, allow=allow) != "deny"


def test_restricting_writes_covers_destructive_calls(judge):
    assert judge("bash", "make", deny=["@write"]) == "deny"
    assert judge("edit_file", "a", "auto", ask=["@write"]) == "ask"
    assert judge("read_file", "a", deny=["@write"]) == "allow"


@pytest.mark.parametrize(
    ("name", "subject", "rules"),
    [
        ("bash", "python -m pytest -q a.py", ("bash(python -m pytest *)",)),
        ("bash", "npm test | tail -5", ("bash(npm test *)", "bash(tail -5)")),
        ("bash", "rm -f *.tmp", (r"bash(rm -f \*.tmp)",)),
        ("bash", "python -c 'print(1)'", ("bash(python -c 'print(1)')",)),
        ("bash", "ls > f", ()),
        ("edit_file", "app/[id]/a.ts", (r"edit_file(app/\[id\]/**)",)),
        ("bash", "npm run -s build", ("bash(npm run -s build)",)),
        ("edit_file", "README.md", ("edit_file(README.md)",)),
        ("edit_file", ".git/config", ()),
        ("read_file", "/etc/hosts", ("read_file(/etc/hosts)",)),
    ],
)
def test_always_allow_offers_narrow_rules_that_work(judge, project, name, subject, rules):
    write_files(project, {"README.md": ""})
    assert judge.policy().suggest(judge.action(name, subject), "ask") == rules


@pytest.mark.parametrize(
    "text", ["", "@all", "bash(", "bash()", "bash( )", "bash+fast", "Bash(rm*)"]
)
def test_a_rule_that_cannot_be_understood_is_an_error(judge, text):
    with pytest.raises(SetupError, match="rule"):
        judge.policy(deny=[text])
