"""The `handrail` command. It imports only what the chosen command needs."""

import argparse
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from handrail.cli.parsers import PURPOSES, command_parser, window_parser
from handrail.deferred import defer_sdk_imports
lazy from handrail.agent.options import Options
lazy from handrail.cli.terminal import with_engine
lazy from handrail.cli.window import open_window


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    _set_up_logging()
    tune_process()
    if words and words[0] in PURPOSES:
        return _in_terminal(words[0], words[1:])
    arguments = window_parser().parse_args(words)
    folder = arguments.folder or ("." if arguments.prompt or arguments.trust else None)
    return open_window(folder, arguments.prompt, _options(arguments), tour=arguments.demo)


def _in_terminal(name: str, words: list[str]) -> int:
    arguments = command_parser(name).parse_args(words)
    module = {"redo": "undo", "log": "report"}.get(name, name)
    command = getattr(importlib.import_module(f"handrail.cli.{module}"), name)
    return with_engine(
        lambda engine: command(engine, arguments), _options(arguments), arguments.data_dir
    )


def tune_process() -> None:
    defer_sdk_imports()
    # The SDK makes so many lasting objects that a full collection stalls every thread.
    gc.set_threshold(10_000, 5, 1000)


def _options(arguments: argparse.Namespace) -> Options:
    return Options(
        arguments.mode,
        arguments.model,
        arguments.allow,
        arguments.deny,
        arguments.trust,
        arguments.effort,
    )


def _set_up_logging() -> None:
    """Say nothing unless HANDRAIL_LOG names a level. Libraries stay quiet: they log requests."""
    logging.getLogger().addHandler(logging.NullHandler())
    logging.captureWarnings(True)
    if level := logging.getLevelNamesMapping().get(os.environ.get("HANDRAIL_LOG", "").upper()):
        logging.getLogger().addHandler(logging.StreamHandler())
        for package in ("handrail", "handrail_tools"):
            logging.getLogger(package).setLevel(level)
