"""The parsers that are Handrail's own, on input that nobody would write."""

import contextlib
import json
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from handrail.agent import events
from handrail.agent.action import Action
from handrail.agent.log import decode, encode
from handrail.agent.policy import Policy
from handrail.agent.rules import parse_rule
from handrail.agent.wording import as_displayed, literally, path_line, visible
from handrail.errors import SetupError
from handrail.models.openai_wire import ChunkReader
from handrail.models.stream import ReplyBuilder
from handrail.ui.blocks.tints import output_lines
from handrail_tools.contract.tool import Effect
from handrail_tools.errors import ToolError
from handrail_tools.mcp.config import entries_in, parse_entry, read_document
from handrail_tools.shell.parse import parse_shell


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=12).map("".join)


PATTERNS = soup(*"*?[]{},!\\/~.()+@ ", "**", "a", "[z-a]", "{1..9}", "\0")
TERMINAL = soup(*"\x1b[;m\r\n\b\x9b\u202e]\x07 ", "\x1b[", "38;5;", "48;2;", "31", "9" * 50)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)
ARGUMENTS = soup(*'{}[]":,\\', '"a"', "\\ud800", "1e999", "null", '{"a": ')


@given(st.sampled_from(["bash", "*", "edit_file", "web_fetch", "@", ""]), PATTERNS, PATTERNS)
def test_a_rule_is_refused_or_gives_a_verdict(tool, pattern, subject):
    try:
        rule = parse_rule(f"{tool}({pattern})")
    except SetupError:
        return
    facts = {"declared": Effect.DESTRUCTIVE, "root": "/p"}
    for action in (
        Action("edit_file", paths=(subject or ".",), **facts),
        Action("bash", paths=(".",), command=subject, shell=parse_shell(subject), **facts),
        Action("web_fetch", host="example.test", **facts),
    ):
        with contextlib.suppress(ToolError):  # The call then fails, and so does not run.
            assert Policy(deny=[rule]).decide(action, "auto").verdict != "allow"
            assert Policy(allow=[rule]).decide(action, "plan").verdict == "deny"
            assert Policy(allow=[rule]).decide(action, "ask").verdict != "deny"


@given(TERMINAL)
def test_output_reaches_the_screen_with_no_control_left(output):
    lines = output_lines(output)
    shown = as_displayed(output), visible(literally(output)), path_line(output)
    for text in (*shown, *(line.text for line in lines)):
        assert all(c in "\n\t" or unicodedata.category(c) != "Cc" for c in text)
        assert "\u202e" not in text
    assert all(start < len(line.text) for line in lines for start, _ in line.tints)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.none() | st.text(max_size=2), ARGUMENTS), max_size=6)
)
def test_any_pieces_of_calls_give_a_reply_that_can_be_stored_and_sent_back(pieces):
    reader = ChunkReader(builder := ReplyBuilder(lambda *_: None, {"call"}))
    for index, name, arguments in pieces:
        piece = {"index": index, "id": name, "function": {"name": name, "arguments": arguments}}
        reader.add({"choices": [{"delta": {"tool_calls": [piece]}, "finish_reason": "stop"}]})
    reader.end()
    blocks = decode(encode(events.ReplyReceived(builder.reply()))).reply.blocks
    assert len({"call", *(block["id"] for block in blocks)}) == len(blocks) + 1
    assert all(block["name"] and type(block["input"]) is dict for block in blocks)


@given(st.dictionaries(st.text(max_size=3), JSON), st.lists(st.integers(0, 60)))
def test_a_calls_input_is_the_same_wherever_the_stream_cuts_it(given_input, cuts):
    builder, text = ReplyBuilder(lambda *_: None, ()), json.dumps(given_input)
    start = {"type": "tool_use", "id": "a", "name": "b", "input": {}}
    builder.add({"type": "content_block_start", "index": 0, "content_block": start})
    for a, b in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        builder.add(
            {"type": "content_block_delta", "index": 0, "delta": {"partial_json": text[a:b]}}
        )
    assert not builder.reply().blocks
    builder.add({"type": "message_delta", "delta": {"stop_reason": "tool_use"}})
    builder.add({"type": "message_stop"})
    assert builder.reply().blocks[0]["input"] == given_input


@given(st.dictionaries(st.sampled_from(["command", "args", "env", "url", "type", "timeout"]), JSON))
def test_a_server_entry_is_refused_or_has_a_target(entry):
    with contextlib.suppress(ToolError):
        (found,) = entries_in(
            read_document(json.dumps({"mcpServers": {"a": entry}}).encode())
        ).values()
        assert parse_entry(found).target
