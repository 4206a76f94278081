"""The tools that Handrail brings."""

from handrail_tools.contract.groups import ToolGroup
from handrail_tools.contract.registry import ToolRegistry
from handrail_tools.docker.tools import docker_images, docker_list, docker_run
from handrail_tools.files.edit import edit_file, write_file
from handrail_tools.files.list_dir import list_dir
from handrail_tools.files.read import read_file
from handrail_tools.search.glob import glob
from handrail_tools.search.grep import grep
from handrail_tools.shell.bash import bash, process
from handrail_tools.web.fetch import web_fetch

_GROUPS = {
    **dict.fromkeys([read_file, list_dir, glob, grep], ToolGroup.READER),
    **dict.fromkeys([write_file, edit_file], ToolGroup.WRITER),
    **dict.fromkeys([bash, process, docker_run], ToolGroup.EXEC),
    **dict.fromkeys([docker_list, docker_images], ToolGroup.READER),
    web_fetch: ToolGroup.WEB,
}


def builtin_tools(groups: ToolGroup = ToolGroup.ALL) -> ToolRegistry:
    return ToolRegistry(tool for tool, group in _GROUPS.items() if group in groups)
