import json
from pathlib import Path

import pytest

from handrail.agent.own_tools import all_tools
from handrail.agent.prompt import system_prompt
from handrail.agent.toolbox import Toolbox
from handrail.models.anthropic_api import _options
from handrail.models.api import ModelInfo
from handrail.models.messages import Request
from handrail_tools.builtin import builtin_tools
from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.tool import Effect, tool
from handrail_tools.errors import ToolError


@tool()
def repeat(context: ToolContext, text: str, times: int = 2) -> str:
    """Repeat some
    text.

    Args:
        text: What to repeat.
    """
    return text * times


def test_the_schema_comes_from_the_signature_and_docstring():
    assert repeat.effect is Effect.WRITE
    assert repeat.definition() == {
        "name": "repeat",
        "description": "Repeat some text.",
        "input_schema": {
            "type": "object",
            "required": ["text"],
            "properties": {
                "text": {"type": "string", "description": "What to repeat."},
                "times": {"type": "integer", "default": 2},
            },
        },
    }


def test_arguments_are_checked():
    assert repeat.validate({"text": "a", "times": None}) == {"text": "a", "times": 2}
    with pytest.raises(ToolError, match=r"text: Field required; txt: Extra.*It takes text, times"):
        repeat.validate({"txt": "a"})


def test_the_built_in_parameters_keep_their_public_names():
    signatures = {
        definition["name"]: " ".join(
            name + "*" * (name in definition["input_schema"].get("required", ()))
            for name in definition["input_schema"]["properties"]
        )
        for definition in builtin_tools().definitions()
    }
    assert signatures == {
        "read_file": "path* offset limit encoding",
        "list_dir": "path depth",
        "glob": "pattern* path",
        "grep": "pattern* path include case_insensitive context limit",
        "write_file": "path* content* encoding",
        "edit_file": "path* old_content* new_content* replace_all encoding",
        "bash": "command* cwd timeout network direct background",
        "process": "action* id wait",
        "docker_run": "command* image workdir timeout network direct",
        "docker_list": "all",
        "docker_images": "",
        "web_fetch": "url* offset",
    }


def test_the_prompt_and_tools_fit_in_12_kb():
    definitions = Toolbox(all_tools(), attached=object()).definitions
    request = _options(
        Request("model", system_prompt(None, Path("/p")), definitions, [], None, None),
        ModelInfo("m", thinks=True),
    )
    assert len(json.dumps(request)) < 11_850
