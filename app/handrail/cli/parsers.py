"""The commands' arguments."""

import argparse

import handrail

PURPOSES = {
    "run": "Run one turn in the terminal.",
    "undo": "Take back the changes of the last turn that made any.",
    "redo": "Reverse the last undo.",
    "log": "List a project's conversations, or print one in full.",
    "report": "Say what a conversation did: calls, decisions, changes, tokens and time.",
    "tools": "Start the MCP servers and Python tools, and say how each did.",
    "models": "List the providers, or connect to one and list its models.",
    "doctor": "Check the store, key, keyring, sandbox, Docker and servers, and give each fix.",
}


def window_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="handrail",
        description="Open Handrail's window.",
        epilog=f"In the terminal: handrail {', '.join(PURPOSES)}. Each takes --help.",
    )
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help="the project to open")
    parser.add_argument("--prompt", metavar="TEXT", help="send TEXT at once, in a new conversation")
    parser.add_argument("--demo", action="store_true", help="take a tour, which needs no key")
    parser.add_argument("--version", action="version", version=handrail.__version__)
    _add_options(parser)
    return parser


def command_parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"handrail {name}", description=PURPOSES[name])
    parser.set_defaults(
        mode=None, model=None, effort=None, allow=[], deny=[], trust=False, data_dir=None
    )
    if name == "models":
        parser.add_argument("provider", nargs="?", metavar="PROVIDER")
        return parser
    here = None if name == "run" else "."
    parser.add_argument(
        "-C", dest="folder", default=here, metavar="FOLDER", help="the project (default: here)"
    )
    if name == "run":
        _add_run(parser)
    if name == "tools":
        _add_trust(choice := parser.add_mutually_exclusive_group())
        choice.add_argument("--untrust", action="store_true", help="stop trusting the project")
        parser.add_argument("--sign-in", metavar="SERVER", help="sign in to SERVER in the browser")
    if name in ("undo", "redo"):
        parser.add_argument(
            "--keep-mine", action="store_true", help="leave files whose later edits would be lost"
        )
    if name == "undo":
        parser.add_argument(
            "--include-unattributed",
            action="store_true",
            help="with no terminal, also revert what changed while an unsandboxed command ran",
        )
    if name in ("log", "report"):
        parser.add_argument("id", nargs="?", metavar="ID", help="a conversation")
        parser.add_argument("--json", action="store_true", help="print JSON")
    if name in ("undo", "redo", "log", "report"):
        parser.add_argument("--data-dir", metavar="FOLDER", help="use a program's conversations")
    return parser


def _add_run(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit codes: 0 completed, 1 failed or paused, 2 bad usage or settings, 130 interrupted."
    )
    parser.add_argument("prompt", metavar="PROMPT", help="what to do; - reads it from stdin")
    parser.add_argument("--json", action="store_true", help="print one event a line")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument(
        "--continue", dest="latest", action="store_true", help="go on with the latest conversation"
    )
    earlier.add_argument("--resume", metavar="ID", help="go on with the conversation ID")
    _add_options(parser)


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mode",
        choices=["ask", "auto", "plan"],
        help="ask before each change (the default), let edits land, or only read",
    )
    parser.add_argument("--model", help="an Anthropic model's id, or PROVIDER:ID")
    parser.add_argument("--effort", choices=["low", "medium", "high", "xhigh", "max"])
    for name, example in (("allow", "bash(npm test*)"), ("deny", "edit_file(docs/**)")):
        parser.add_argument(
            f"--{name}",
            action="append",
            default=[],
            metavar="RULE",
            help=f"{name} calls that match RULE, such as '{example}'; may be repeated",
        )
    _add_trust(parser)


def _add_trust(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--trust",
        action="store_true",
        help="run the project's .mcp.json and .handrail/tools, now and until they change",
    )
