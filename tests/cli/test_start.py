import json
import subprocess
import sys

import pytest

from tests.support.fake_api import call

LISTS_MODULES = """
import atexit, json, sys
atexit.register(lambda: print(json.dumps(list(sys.modules)), file=sys.stderr))
from handrail.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


def launch(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", LISTS_MODULES, *arguments], capture_output=True, text=True
    )
    *said, modules = done.stderr.splitlines()
    return done.stdout + "\n".join(said), json.loads(modules)


def test_help_loads_no_heavy_library():
    said, modules = launch("--help")
    assert "handrail" in said
    assert not {"asyncio", "anthropic", "pydantic", "PySide6"} & {*modules}


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_a_turn_and_a_refusal_need_little_of_the_sdk(api, local, project, sdk):
    server, model = (api, "claude-sonnet-4-5") if sdk == "anthropic" else (local, "llamacpp:any")
    server.models["any"] = {"id": "any", "max_input_tokens": 100_000}
    server.reply(call("list_dir")).fail(400, "invalid_request_error", "Not today")
    said, modules = launch("run", "-C", project, "--model", model, "Go")
    assert "Not today" in said
    assert len(server.requests) == 2
    assert 10 < sum(name.startswith(f"{sdk}.") for name in modules) < 600
    assert not {"PySide6", "mcp", "docker"} & {*modules}


def test_every_name_of_a_deferred_sdk_can_still_be_used():
    code = (
        "from handrail.deferred import defer_sdk_imports; defer_sdk_imports()\n"
        "from anthropic import *\nfrom anthropic.types import *\nfrom openai import *\n"
        "print(Anthropic(api_key='k').messages.create.__name__, "
        "TextBlock(type='text', text='a').text)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "create a\n"


def test_what_a_tool_sets_on_a_deferred_sdk_stays_set():
    code = (
        "from handrail.deferred import defer_sdk_imports; defer_sdk_imports(); import openai\n"
        "openai.api_key, openai.base_url = 'mine', 'http://127.0.0.1:1/'\n"
        "print(openai.chat.completions._client.base_url)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"http://127.0.0.1:1/\n"
