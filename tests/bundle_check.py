"""The parts that a bundle can lose. `bootstrap.py bundle` runs this once it has built one."""

from pathlib import Path

import pypdf
from PIL import Image

from tests.support.fake_api import call
from tests.support.helpers import write_files
from tests.support.servers import plain
from tests.support.terminal import handrail

BUNDLE = [Path(__file__).parents[1] / "dist" / "handrail" / "handrail"]
TOOL = """import fractions
import xml.dom.minidom
from handrail import tool

@tool("Halve it.", annotations={"read-only"})
def halve(number: int) -> list[str]:
    return [str(fractions.Fraction(number, 2))]
"""


def test_every_kind_of_tool_works(api, local, project, home, attach, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    write_files(home, {"handrail/tools/halve.py": TOOL})
    write_files(project, {"a.js": "let café = 1;\n".encode("cp1252")})
    Image.new("RGB", (8, 8)).save(project / "a.png")
    (pdf := pypdf.PdfWriter()).add_blank_page(10, 10)
    pdf.write(project / "a.pdf")
    attach(shop=plain(tools=["stock"]))
    assert "shop: ready" in handrail(project, "tools", command=BUNDLE).stdout
    steps = {
        "a.js:1: let": call("grep", pattern="let"),
        '["3/2"]': call("halve", number=3),
        "café": call("read_file", path="a.js"),
        "syntax error": call("edit_file", path="a.js", old_content="= 1", new_content="= ("),
        "8 x 8": call("read_file", path="a.png"),
        "Pages 1 to 1": call("read_file", path="a.pdf"),
        "Created é": call("write_file", path="é", content=""),
        "a.png": call("glob", pattern="*.png"),
        "clean": call("bash", command="env | grep _internal || echo clean", direct=True),
        "rehearsed": call("bash", command="echo rehearsed"),
        "stock": call("mcp_shop_stock"),
        "Docker": call("docker_list"),
    }
    for step in steps.values():
        api.reply(step)
    api.reply("Done")
    done = handrail(project, "run", "--allow", "@destructive", "Go", command=BUNDLE)
    assert (done.stdout, "$0." in done.stderr) == ("Done\n", True)
    for expected, result in zip(steps, api.results(), strict=True):
        assert expected in str(result["content"])
    local.reply("Hello")
    said = handrail(project, "run", "--model", "llamacpp:any", "Go", command=BUNDLE).stdout
    assert said == "Hello\n"
