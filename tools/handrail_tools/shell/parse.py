"""A shell line as the commands in it, for rules to match."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_LANGUAGE = Language(tree_sitter_bash.language())
_COMMANDS = {"command", "declaration_command", "unset_command", "test_command"}
# Syntax that does nothing but run the commands inside it.
_PLAIN = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("command", "command_name", "word", "number", "concatenation", "raw_string"),
    *("string", "string_content", "simple_expansion", "variable_name", "special_variable_name"),
    *("command_substitution", "redirected_statement", "file_descriptor"),
}
_HARMLESS_REDIRECT = re.compile(r"\d?[<>]&\s*[\d-]|(\d?>>?|&>>?|<)\s*/dev/null")
# Where the parser and bash are known to split a line differently.
_DOUBTFUL = re.compile(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f]|(^|\s)\\[^\n]|\S\\\n|\n\\\n")


@dataclass(frozen=True)
class ShellLine:
    commands: tuple[tuple[str, ...], ...]
    """The words of every command, as written, those in substitutions included."""
    plain: bool
    """Whether running those commands is all that the line does."""


def parse_shell(line: str) -> ShellLine:
    root = Parser(_LANGUAGE).parse(line.encode(errors="replace")).root_node
    nodes = list(_descend(root))
    commands = tuple(
        tuple(_text(word) for word in node.children if not word.type.endswith("redirect"))
        for node in nodes
        if node.type in _COMMANDS
    )
    plain = not root.has_error and not _DOUBTFUL.search(line) and all(map(_is_plain, nodes))
    return ShellLine(commands, plain and bool(commands))


def _descend(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.named_children)


def _is_plain(node: Node) -> bool:
    if node.type == "file_redirect":
        return _HARMLESS_REDIRECT.fullmatch(_text(node)) is not None
    if node.type == "variable_assignment":
        # Before a command it is one of that command's words. Alone, it could set PATH.
        return node.parent is not None and node.parent.type == "command"
    if node.type == "command_substitution":
        # Backticks nest by escapes, which the parser does not follow.
        return _text(node).startswith("$(")
    if node.type == "word":
        return not re.search(r"\n|`|\$\(", _text(node))
    if node.type == "string_content":
        return not re.search(r"`|\$\(", _text(node))
    return node.type in _PLAIN


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
